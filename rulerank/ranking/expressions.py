"""User-defined SQL expressions over the columns of a rule file."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from rulerank.errors import UsageError
from rulerank.rulefile.frames import to_frame
from rulerank.rulefile.schema import SIDES
from rulerank.sql import SQL_HINT, format_error_cause, parse_sql, replace_nan_with_null

_ITEM_FILTER_HINT = (
    "To choose rules by their items, use `rulerank filter-by-templates --include 'ANY+ => pasta'`."
)


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self._parsed = parse_sql(text)
        self.names = list(dict.fromkeys(self._parsed.meta.root_names()))

    def is_rowwise(self, sample: pa.Table) -> bool:
        """Whether a row's value depends on that row only, unlike `lift / max(lift)`."""
        with self._wrap_polars_errors():
            return self._parsed.meta.is_row_separable(schema=_to_float_frame(sample).schema)

    def evaluate(self, table: pa.Table) -> pa.Array:
        """Return a value for each row of `table`, which has the columns in `names`. NaN becomes null."""
        with self._wrap_polars_errors():
            frame = _to_float_frame(table)
            values = frame.with_columns(replace_nan_with_null(self._parsed, frame.schema).alias(""))[""]
        return values.rechunk().to_arrow()

    @contextmanager
    def _wrap_polars_errors(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            uses_items = any(name in (*SIDES, "items") for name in self.names)
            hint = _ITEM_FILTER_HINT if uses_items else SQL_HINT
            raise UsageError(
                f"Cannot evaluate {self.text!r} ({format_error_cause(error)}). {hint}"
            ) from error


def _to_float_frame(table: pa.Table) -> pl.DataFrame:
    """Cast integer columns to floats, so that products of counts cannot overflow."""
    return to_frame(table).cast({pl.selectors.integer(): pl.Float64})
