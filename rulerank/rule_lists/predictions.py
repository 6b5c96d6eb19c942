"""Application of a stored rule list to other rows."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from rulerank.errors import InputError, UsageError
from rulerank.ingest.request import NoTransactionsError
from rulerank.ingest.stream import DataStream, RowBatch
from rulerank.model.conditions import match_name
from rulerank.model.dataset import Dataset
from rulerank.model.items import format_value_item, get_negated_item, split_item
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.render.phrases import format_accuracy
from rulerank.rule_lists.labeled_data import LabeledData
from rulerank.rule_lists.stored import StoredList
from rulerank.rulefile.columns import to_arrow, to_string_array, to_table
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.result_stream import ResultStream, create_template, get_key_fields, repeat_keys
from rulerank.wording import format_count

_MAX_REPORTED_VALUES = 3


def stream_predictions(
    data: Any, rules: RuleFile, reading: ReadOptions, *, has_ids: bool = False
) -> ResultStream:
    """Return `row` (from 1), `prediction` and `rule` (its position); the last two are null for a row without data.

    With `has_ids`, the data's ids follow `row`, and so long data and --where are accepted.
    """
    stored = StoredList.from_file(rules)
    has_condition = bool(normalize_options(reading).get("where"))
    if has_condition and not has_ids:
        raise UsageError(
            "--where is not supported here: the output has one line per row. Use `rulerank apply`."
        )
    options = normalize_options({**stored.read_options, "where": None, "weight_column": None})
    like = structs.replace(stored.source, options=options, bins=stored.condition_encodings, target=None)
    stream = DataStream(data, reading, like=like)
    if stream.joins_rows and not has_ids:
        raise InputError(
            "A list predicts row by row, but long data has several rows per transaction. "
            "Use `rulerank apply`, or pivot it so that each id has one row."
        )
    id_columns = stream.id_columns if has_ids else []
    notes: list[str] = []

    def predict_batches() -> Iterator[pa.Table]:
        next_row, row_count, has_target = 1, 0, False
        absent: dict[str, str] | None = None
        for table, batch_absent, batch_has_target in stream.map_batches(
            partial(_predict, stored, id_columns)
        ):
            table = table if has_condition or stream.joins_rows else _fill_gaps(table, next_row)
            next_row, row_count = table["row"][-1].as_py() + 1, row_count + len(table)
            absent = {item: note for item, note in batch_absent.items() if absent is None or item in absent}
            has_target |= batch_has_target
            yield table
        notes.append(f"predicted {format_count(stream.transaction_count, 'rows')}")
        if skipped_count := row_count - stream.transaction_count:
            notes.append(f"gave no prediction for {format_count(skipped_count, 'rows')} without data")
        notes.extend([*stream.notes, *_limit_notes(list((absent or {}).values()))])
        notes.extend([_describe_accuracy(data, reading, stored, stream)] if has_target else [])

    fields = get_key_fields(id_columns) | {"prediction": pa.string(), "rule": pa.int64()}
    return ResultStream(create_template("apply", {}, pa.schema(fields)), predict_batches(), lambda: notes)


def _predict(
    stored: StoredList, id_columns: list[str], batch: RowBatch
) -> Iterator[tuple[pa.Table, dict[str, str], bool]]:
    """Yield the batch's predictions, its notes on absent values, and whether it has the target."""
    data = stored.bind_data(batch.dataset)
    rule_indices = data.find_deciding_rules(stored.rules)
    ids = {name: batch.cells[name] for name in id_columns}
    columns = repeat_keys(batch.row_numbers, ids, 0, np.ones(len(rule_indices), np.int64))
    columns["prediction"] = to_string_array(stored.labels).take(to_arrow(rule_indices))
    table = to_table(columns | {"rule": np.array(stored.positions)[rule_indices]})
    yield table, _describe_absent_values(stored, data), _has_target(batch.dataset, stored)


def _fill_gaps(table: pa.Table, first_row: int) -> pa.Table:
    """Insert a row of nulls for each row number from `first_row` that `table` skips."""
    row_numbers = table["row"].to_numpy()
    indices = np.full(row_numbers[-1] + 1 - first_row, np.nan)
    indices[row_numbers - first_row] = np.arange(len(table))
    filled = table.take(to_arrow(indices).cast(pa.int64()))
    return filled.set_column(0, "row", to_arrow(np.arange(first_row, row_numbers[-1] + 1)))


def _describe_absent_values(stored: StoredList, data: LabeledData) -> dict[str, str]:
    """Report categorical values that no row has, as after a renaming. An empty numeric range is normal."""
    numeric = [name for name, encoding in stored.condition_encodings.items() if encoding.is_numeric]
    items = {get_negated_item(condition) or condition for condition in stored.conditions}
    data.load_items(categorical := {item for item in items if not split_item(item, numeric)})
    absent = sorted(item for item in categorical if not data.item_bits[item].any())
    transactions, notes = data.dataset.transactions, {}
    for item in absent:
        prefix = format_value_item(column, "") if (column := data.get_column(item)) != item else ""
        present = [
            name.removeprefix(prefix)
            for name, count in zip(transactions.names, transactions.counts, strict=True)
            if count and name.startswith(prefix)
        ]
        matches = get_close_matches(item.removeprefix(prefix), present, 1, cutoff=0 if prefix else 0.6)
        suggestion = f" (nearest: {prefix + matches[0]!r})" if matches else ""
        notes[item] = f"the list tests {item!r}, which never occurs here{suggestion}"
    return notes


def _limit_notes(notes: list[str]) -> list[str]:
    if len(notes) <= _MAX_REPORTED_VALUES:
        return notes
    remainder = format_count(len(notes) - _MAX_REPORTED_VALUES, "more values")
    return [*notes[:_MAX_REPORTED_VALUES], f"{remainder} also absent"]


def _has_target(dataset: Dataset, stored: StoredList) -> bool:
    name = next(iter(stored.target_encodings or stored.result.classes))
    present = [*dataset.columns, *dataset.source.left_out, *dataset.transactions.names]
    return match_name(name, present) is not None


def _describe_accuracy(data: Any, reading: ReadOptions, stored: StoredList, stream: DataStream) -> str:
    """Read `data` again, with its weights and without unlabeled rows, and format the accuracy."""
    if isinstance(data, str | os.PathLike) and not stream.is_repeatable:
        return "for the accuracy, name a file instead of a pipe"
    options = {**stored.read_options, "where": None}
    if match_name(str(options.get("weight_column") or ""), stream.column_names) is None:
        options["weight_column"] = None
    encodings = stored.condition_encodings | stored.target_encodings
    like = structs.replace(stored.source, options=normalize_options(options), bins=encodings)
    correct_count, total, sha256 = 0, 0, None
    try:
        for batch in DataStream(data, reading, like=like):
            labeled, sha256 = stored.bind_data(batch.dataset), batch.dataset.source.sha256
            correct_count += labeled.full_sample.count_rows(labeled.find_correct_rows(stored.rules))
            total += labeled.full_sample.size
    except NoTransactionsError as error:  # new data often has an empty target column
        return f"accuracy unknown ({error.label} has no transactions left)"
    except InputError as error:
        return f"accuracy unknown ({error})"
    is_training_data = sha256 and sha256 == stored.source.sha256
    return f"accuracy {format_accuracy(correct_count, total)}" + (
        ", on the rows that trained the list" if is_training_data else ""
    )
