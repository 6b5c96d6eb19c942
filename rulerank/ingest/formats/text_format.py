"""The part of a plan that turns a text file into lines of items, or into columns."""

from msgspec import Struct, field

from rulerank.diagnostics import Diagnostic


class TextFormat(Struct, frozen=True):
    separator: str
    skipped_line_count: int  # title, header and units
    header: list[str] | None = None  # as written; empty strings for unnamed columns
    has_columns: bool = False  # otherwise each line is a basket
    column_count: int = 0
    has_units_row: bool = False
    comment_pattern: str | None = None  # for the start of a line of baskets
    strips_quotes: bool = False  # each line is one quoted cell that holds a basket
    decimal_mark: str | None = "."
    sample: list[list[str]] = field(default_factory=list)  # of data rows, independent of their order
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def column_names(self) -> list[str]:
        """A column without a name is called by its position."""
        names = self.header or [""] * self.column_count
        return [" ".join(name.split()) or f"column{index}" for index, name in enumerate(names, 1)]
