"""The result of decoding a self-describing format."""

import polars as pl
from msgspec import Struct, field

from rulerank.model.ragged import Ints
from rulerank.model.read_options import ReadOptions


class DecodedTable(Struct, frozen=True, eq=False):
    """Flat columns with unique names: scalars, or lists of scalars. Cells need no further unquoting."""

    data: pl.DataFrame
    categories: frozenset[str] = frozenset()  # columns that the file declares categorical
    # Declared by the file, such as its layout or weight column. The caller's options take precedence.
    options: ReadOptions = field(default_factory=ReadOptions)
    value_column: str | None = None  # of a utility file: the default for `--value`
    line_numbers: Ints | None = None  # of each row, from 1; None if rows are not lines
    excluded_columns: tuple[str, ...] = ()  # absent from `data`, as the file declares them ignored or meta


def build_transactions(entries: pl.DataFrame, options: ReadOptions) -> DecodedTable:
    """Convert the columns `line`, `item` and an optional value to a table with a transaction per line."""
    if entries.width == 2 or options.get("layout") == "basket":
        baskets = entries.group_by("line", maintain_order=True).agg(items="item")
        line_numbers = baskets["line"].to_numpy()
        return DecodedTable(baskets.select("items"), options={"layout": "basket"}, line_numbers=line_numbers)
    return DecodedTable(
        entries.rename({"line": "transaction"}),
        options={"layout": "long", "id_column": "transaction", "item_column": "item"},
        value_column=entries.columns[2],
        line_numbers=entries["line"].to_numpy(),
    )
