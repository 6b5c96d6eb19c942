"""A result table that is computed one part at a time, and so may be larger than memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rulerank.model.ragged import Ints
from rulerank.rulefile.columns import to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata

_RESULT_COLUMNS = ("row", "rule", "holds", "prediction", "rank", "item", "score", "because")


@dataclass(frozen=True)
class ResultStream:
    template: RuleFile  # the columns, their types and the metadata, without rows
    tables: Iterable[pa.Table]  # iterated once
    get_notes: Callable[[], Sequence[str]]  # the summary; call it after the iteration

    def __iter__(self) -> Iterator[pa.Table]:
        """Yield the non-empty tables, or else one empty table."""
        tables = filter(len, self.tables)
        first = next(tables, None)
        yield self.template.table() if first is None else first
        yield from tables

    def collect(self, max_rows: int | None = None) -> RuleFile:
        """Consume the stream, and return its first `max_rows` rows (by default all) with the notes."""
        tables, row_count = [], 0
        for table in self:
            if max_rows is None or row_count < max_rows:
                tables.append(table if max_rows is None else table.slice(0, max_rows - row_count))
            row_count += len(table)
        parts = [table.select for table in tables]
        return replace(self.template, parts=parts, notes=tuple(self.get_notes()))


def create_template(command: str, options: Mapping[str, Any], schema: pa.Schema) -> RuleFile:
    """Return an empty file of results that records `command` and nothing about its inputs."""
    empty = pa.Table.from_batches([], schema)
    return RuleFile.from_table(empty, Metadata("results")).append_stage(command, options)


def get_key_fields(id_columns: Iterable[str]) -> dict[str, pa.DataType]:
    return {"row": pa.int64()} | dict.fromkeys(map(_format_key_name, id_columns), pa.string())


def repeat_keys(
    row_numbers: Ints, ids: Mapping[str, pa.Array], start: int, counts: Ints
) -> dict[str, pa.Array]:
    """Return the key columns of the transactions from index `start`, each repeated `counts` times."""
    stop = start + len(counts)
    columns = {"row": to_arrow(np.repeat(row_numbers[start:stop], counts))}
    indices = to_arrow(np.repeat(np.arange(len(counts), dtype=np.int32), counts)) if ids else None
    for name, column in ids.items():
        values = column[start:stop]
        values = values.dictionary_encode() if values.type == pa.large_string() else values
        columns[_format_key_name(name)] = values.take(indices)
    return columns


def _format_key_name(column: str) -> str:
    return f"data_{column}" if column in _RESULT_COLUMNS else column
