"""The one reader behind every command that takes data."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from functools import cache, partial
from typing import Any

import numpy as np

from rulerank.diagnostics import (
    ColumnsExcluded,
    DataRead,
    Diagnostic,
    EntitiesRead,
    FilesSkipped,
    RowsDropped,
    RowsJoined,
    ShortRowsPadded,
)
from rulerank.errors import InputError, UsageError
from rulerank.execution.resources import Resources
from rulerank.ingest.annotation import Annotations
from rulerank.ingest.batch_set import BatchSet, open_batches
from rulerank.ingest.fragments import ColumnVariesError
from rulerank.ingest.inference.lines import plan_lines
from rulerank.ingest.merge import MergedData, apply_plan
from rulerank.ingest.normalization import ItemNormalizer
from rulerank.ingest.plan import IngestPlan, PlanNotes
from rulerank.ingest.record import complete_record
from rulerank.ingest.request import NoTransactionsError, ReadRequest
from rulerank.ingest.row_access import RowAccess
from rulerank.ingest.schema import merge_schemas
from rulerank.ingest.survey import Survey
from rulerank.ingest.verification import has_spurious_entities, verify_plan
from rulerank.model.dataset import Attribute, Dataset
from rulerank.model.provenance import Exclusion, ExclusionReason, SourceRecord
from rulerank.model.read_options import (
    ReadOptions,
    get_entity_column,
    get_id_column_name,
    list_named_columns,
    normalize_options,
)
from rulerank.wording import redact_url
lazy from rulerank.execution.shards import ShardedDataset, UnavailableArray
lazy from rulerank.ingest.date_parts import create_date_readers
lazy from rulerank.ingest.inference.planner import plan_columns
lazy from rulerank.ingest.lagging import lag_dataset
lazy from rulerank.ingest.sharded_columns import ColumnLoader
lazy from rulerank.ingest.table_sample import sample_table_rows
lazy from rulerank.model.sequences import Horizon
lazy from rulerank.model.target import resolve_target

_TABLE_REQUIRED = "This command needs a table with a column for each attribute"


def load_dataset(
    data: Any,
    options: ReadOptions,
    *,
    target: str | None = None,
    taxonomy: str | os.PathLike[str] | None = None,
    like: SourceRecord | None = None,
    table_columns: Iterable[str] | None = None,
    resources: Resources | None = None,
    holds_rows: bool = False,
    allows_time: bool = False,
) -> Dataset:
    """Read a path, "-" for standard input, a database or a frame.

    `like` is the record of an earlier reading. A command that needs a table passes `table_columns`, those that its
    options name. With `resources` the data is read in batches, which gives the same result; the
    encoded rows then stay in shards, unless `holds_rows`.
    Only with `allows_time` or `like` may the transactions be lagged.
    """
    if isinstance(data, Dataset):  # one command passes it to another
        return data
    request = create_request(data, options, target, like, table_columns)
    if table_columns is not None and (
        request.options.get("layout", "table") != "table" or "item_column" in request.options
    ):
        raise UsageError(f"{_TABLE_REQUIRED}. Drop --layout and --item-column.")
    with ThreadPoolExecutor(1) as hasher:  # it reads mapped files, so it must not outlive an error
        batches = replace(open_batches(data, request, resources, hasher), holds_rows=holds_rows)
        survey = open_survey(batches, request)
        has_time = allows_time or (like is not None and "time_column" in like.options)
        return _read(survey if has_time else remove_time(survey), taxonomy)


def remove_time(survey: Survey) -> Survey:
    """Read plain transactions, although a file or an earlier reading declares their times."""
    request = survey.request
    if (request.explicit_options - request.earlier.options.keys()) & {"time_column", "within"}:
        raise UsageError("--time-column and --within apply only to `mine` and `describe`. Remove them.")
    options = normalize_options({**request.options, "time_column": None, "within": None})
    return replace(survey, request=replace(request, options=options))


def create_request(
    data: Any,
    options: ReadOptions,
    target: str | None = None,
    like: SourceRecord | None = None,
    table_columns: Iterable[str] | None = None,
) -> ReadRequest:
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else "the frame"
    label = "standard input" if path == "-" else redact_url(path) or path
    if isinstance(data, list | tuple) and like and not options.get("layout"):
        options = options | {"layout": "basket"}  # whatever the layout of the earlier data
    return ReadRequest.create(label, options, target, like, table_columns)


def _read(survey: Survey, taxonomy: Any) -> Dataset:
    if survey.request.table_columns is not None and not survey.names:
        raise InputError(
            f"{_TABLE_REQUIRED}, and {survey.request.label} looks like baskets. If it is a table, give --layout table."
        )
    plan, notes, merged = resolve_plan(survey)
    dataset = build_dataset(survey, plan, notes, merged, taxonomy)
    if plan.times is None:
        return dataset
    return lag_dataset(dataset, Horizon(plan.times.window_length, max(s.end_time for s in merged.summaries)))


def resolve_plan(survey: Survey) -> tuple[IngestPlan, PlanNotes, MergedData]:
    """Infer a plan and apply it, until the data agrees with it."""
    rejected_entities: list[str] = []
    while True:
        try:
            plan, notes, merged = _apply_verified_plan(survey, rejected_entities)
        except ColumnVariesError as error:
            attributes = map(survey.match_column, survey.request.options.get("attribute_column", []))
            if "entity_column" in survey.request.explicit_options or error.column in attributes:
                raise
            rejected_entities.append(error.column)
            continue
        if not has_spurious_entities(plan, merged, survey.request):
            return plan, notes, merged
        rejected_entities.append(plan.entity_column or "")


def _apply_verified_plan(
    survey: Survey, rejected_entities: list[str]
) -> tuple[IngestPlan, PlanNotes, MergedData]:
    plan, notes = infer_plan(survey, {}, rejected_entities)
    merged = apply_plan(survey.batches, plan, notes.normalizer)
    while correction := verify_plan(plan, merged, survey, notes.options):
        if isinstance(correction, IngestPlan):
            plan = correction
        else:
            plan, notes = infer_plan(survey, correction, rejected_entities)
        merged = apply_plan(survey.batches, plan, notes.normalizer)
    return plan, notes, merged


def open_survey(batches: BatchSet, request: ReadRequest) -> Survey:
    if batches.reference is None:
        raise NoTransactionsError(request.label, {})
    schemas = list({batch.file.path: batch.schema for batch in batches.batches}.values())
    schema = merge_schemas(
        schemas, batches.reference, list_named_columns({**request.options, "ignore_column": []})
    )
    declared = normalize_options({**schema.options, "decimal_mark": None})
    if request.options.get("layout", declared.get("layout")) != declared.get(
        "layout", request.options.get("layout")
    ):
        declared = normalize_options({**declared, "id_column": None, "item_column": None})
    options = normalize_options({**request.options, "table": None, "query": None, **batches.database_options})
    return Survey(batches, schema, replace(request, options=declared | options))


def infer_plan(
    survey: Survey, corrections: ReadOptions, rejected_entities: list[str]
) -> tuple[IngestPlan, PlanNotes]:
    options, schema = survey.request.options | corrections, survey.schema
    notes = PlanNotes(options, ItemNormalizer(options, survey.request.earlier.spellings))
    notes.exclusions |= dict.fromkeys(schema.excluded_columns, Exclusion(ExclusionReason.DECLARED))
    notes.diagnostics += schema.text_format.diagnostics if schema.text_format else ()
    if schema.names is None and schema.text_format:
        return plan_lines(survey, schema.text_format, notes), notes
    return plan_columns(survey, notes, rejected_entities), notes


def build_dataset(
    survey: Survey, plan: IngestPlan, notes: PlanNotes, merged: MergedData, taxonomy: Any
) -> Dataset:
    request, options, is_table = survey.request, notes.options, notes.options["layout"] == "table"
    attributes = (
        {name: notes.attributes[name] for name in merged.transactions.names if name in notes.attributes}
        if notes.attributes
        else {}
    )
    items = replace(merged.transactions, attributes=attributes)
    annotations = Annotations(items.names, request, taxonomy, is_table)
    transactions, sha256 = annotations.apply(items), survey.batches.compute_hash()
    record = SourceRecord(
        request.label if sha256 else None,
        sha256,
        normalize_options({**options, "bins": None, "labels": None}),
        notes.encodings,
        notes.exclusions,
        target=request.target,
        taxonomy=annotations.taxonomy,
        labels=annotations.labels,
        inferred_options=sorted(options.keys() - request.explicit_options),
        keeps_returns=request.earlier.keeps_returns,
        transaction_count=transactions.total,
        dropped_rows={str(cause): count for cause, count in merged.dropped.items()},
    )
    restrict_source = partial(complete_record, record, notes, items, request.like)
    summary = DataRead(
        transactions.total,
        len(transactions.names),
        options["layout"] or "",
        get_id_column_name(options) or None,
        options.get("item_column"),
    )
    diagnostics = (summary, *_collect_diagnostics(survey, notes, merged), *annotations.diagnostics)
    dataset = (ShardedDataset if transactions.is_sharded else Dataset)(
        transactions,
        restrict_source(None),
        diagnostics,
        rows_read=merged.row_count + sum(merged.dropped.values()),
        restrict_source=restrict_source,
        value_column=survey.schema.value_column,
    )
    columns: list[Any] = getattr(plan.layout, "columns", []) if is_table else []
    if transactions.is_sharded:
        elsewhere: Any = UnavailableArray()
        sharded: Any = transactions
        row_counts = [summary.row_count for summary in merged.summaries]
        if columns:
            loader = ColumnLoader(survey, plan, notes, sharded.resources, row_counts, len(sharded.shards))
            dataset = replace(
                dataset,
                columns={column.label: Attribute(elsewhere, column.names) for column in columns},
                sample_table=partial(sample_table_rows, survey.batches, plan, notes.numbers, row_counts),
                load_columns=cache(loader.load_columns),
            )
    else:
        # The encoded batches are a second copy of the rows, which only `sum_amounts` of long data needs.
        rows = RowAccess(survey, plan, replace(merged, encoded=[]) if is_table else merged, annotations)
        codes = zip(*(batch.items.column_codes for batch in merged.encoded), strict=True)
        dataset = replace(
            dataset,
            columns={
                c.label: Attribute(parts[0] if len(parts) == 1 else np.concatenate(parts), c.names)
                for c, parts in zip(columns, codes, strict=True)
            },
            number_readers={
                name: partial(rows.map_values, value_map) for name, value_map in notes.numbers.items()
            },
            date_parts={
                name: reader
                for profile in notes.dates
                for name, reader in create_date_readers(profile, rows.map_values).items()
            },
            amount_reader=rows.sum_amounts
            if options["layout"] == "long" and not survey.schema.list_columns & {options.get("item_column")}
            else None,
            evaluate=rows.evaluate,
            find_row_indices=rows.find_row_indices,
        )
    if request.target is None:
        return dataset
    target = resolve_target(dataset, request.target, is_required=request.target != request.earlier.target)
    return replace(dataset, transactions=dataset.materialize_items(target), target=target)


def _collect_diagnostics(survey: Survey, notes: PlanNotes, merged: MergedData) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = [RowsDropped(cause, count) for cause, count in merged.dropped.items()]
    if column := get_entity_column(notes.options):
        is_inferred = (
            "entity_column" not in survey.request.explicit_options and "time_column" not in notes.options
        )
        diagnostics.append(EntitiesRead(column, merged.entity_count, is_inferred))
    if notes.exclusions:
        diagnostics.append(
            ColumnsExcluded({name: str(exclusion) for name, exclusion in notes.exclusions.items()})
        )
    if survey.batches.skipped_files:
        diagnostics.append(FilesSkipped(survey.batches.skipped_files))
    if padded_row_count := sum(summary.padded_row_count for summary in merged.summaries):
        diagnostics.append(ShortRowsPadded(padded_row_count))
    if merged.transaction_count < merged.row_count and notes.options["layout"] != "long":
        diagnostics.append(RowsJoined(get_id_column_name(notes.options)))
    return [*diagnostics, *notes.diagnostics, *notes.normalizer.diagnostics]
