"""The searchable, sortable table of a section."""

from collections.abc import Sequence
from typing import Any

from rulerank.render.blocks import Column, Table
from rulerank.render.cells import format_cell
from rulerank.render.column_types import Row
from rulerank.render.phrases import truncate_text
from rulerank.render.view import SIDE_TITLES
from rulerank.wording import format_count

MAX_TABLE_ROWS = 500
_MAX_CELLS = 12_000
_MAX_CELL_LENGTH = 300


def build_table(
    rows: Sequence[Row], total: int, unit: str, order: str, first_columns: Sequence[str] = ()
) -> Table:
    """Tabulate as many `rows` as the limits on rows and cells allow. The file has `total` rows."""
    names = [name for name in dict.fromkeys([*first_columns, *rows[0]]) if name in rows[0]]
    rows = rows[: min(MAX_TABLE_ROWS, max(_MAX_CELLS // len(names), 1))]
    caption = f"All {format_count(total, unit)}." if total > 1 else ""
    if len(rows) < total:
        caption = (
            f"{len(rows):,} of {format_count(total, unit)}: {order}. The other {total - len(rows):,} are left out, "
            "and the search does not see them."
        )
    return Table(
        [_build_column(SIDE_TITLES.get(name, name), [row[name] for row in rows]) for name in names], caption
    )


def _build_column(title: str, values: list[Any]) -> Column:
    """The browser sorts numbers by rank, so rounding and infinities cannot affect the order."""
    if not all(type(value) in (int, float) for value in values if value is not None):
        return Column(title, [truncate_text(format_cell(value), _MAX_CELL_LENGTH) for value in values])
    distinct_values = sorted({value for value in values if value is not None and value == value})
    ranks = {value: rank for rank, value in enumerate(distinct_values)}
    cells = [format_cell(value) if value in ranks else "" for value in values]
    return Column(title, cells, is_numeric=True, sort_ranks=list(map(ranks.get, values)))
