"""A rule file's columns in polars."""

import polars as pl
import pyarrow as pa

from rulerank.rulefile.columns import decode_item_lists, is_item_list_type, to_arrow


def to_series(column: pa.ChunkedArray, name: str = "") -> pl.Series:
    """Items become lists of plain strings that share their text, and so do other coded columns."""
    if is_item_list_type(column.type) and not column.null_count:
        sets, names = decode_item_lists(column)
        items = pl.Series(names).gather(sets.codes).to_arrow(compat_level=pl.CompatLevel.newest())
        return pl.Series(name, pa.LargeListArray.from_arrays(to_arrow(sets.offsets), items))
    series = pl.Series(name, column)
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def to_frame(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame([to_series(table[name], name) for name in table.column_names])


def encode_json(values: pl.Expr) -> pl.Expr:
    """Each value as JSON."""
    return pl.struct(values.alias("v")).struct.json_encode().str.slice(len('{"v":')).str.head(-1)
