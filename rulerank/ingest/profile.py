"""The distinct values of a column in the whole data, with their counts, and what they show of its type."""

from copy import replace
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.ingest import column_names
from rulerank.ingest.values import (
    CLOCK,
    FLAGS,
    PLACEHOLDER,
    PRESENT,
    NumberFormat,
    are_dates,
    infer_date_order,
    infer_number_format,
    parse_numbers,
)
from rulerank.model.ragged import Floats, Ints, Mask

_MAX_FLAG_SPELLINGS = 30
_MAX_VERSION_COUNT = 30
_ALWAYS_MISSING = r"(?i)^(\?|<na>|\\n|#(n/a|div/0!|name\?|[a-z]+!))$"
_USUALLY_MISSING = r"^(NA|[Nn]/[Aa]|NULL|null|NaN|nan)$"


class Profile(Struct, frozen=True, eq=False, dict=True):
    """Profiles of batches add up to that of the whole. `values` are in no particular order."""

    name: str
    values: pl.Series
    counts: Ints
    row_count: int
    location: str  # for messages
    default_decimal_mark: str | None

    def sample(self, max_count: int) -> Profile:
        """At most `max_count` values, chosen by their hashes, so that row order makes no difference."""
        if len(self.values) <= max_count:
            return self
        indices = np.argpartition(self.values.hash().to_numpy(), max_count)[:max_count]
        return replace(self, values=self.values.gather(indices), counts=self.counts[indices])

    @cached_property
    def filled_count(self) -> int:
        return int(self.counts.sum())

    @property
    def is_unique(self) -> bool:
        return len(self.values) == self.filled_count

    @cached_property
    def has_digits(self) -> bool:
        return bool(self.values.str.contains(r"\d").any())

    @cached_property
    def number_format(self) -> NumberFormat:
        return infer_number_format(self.values, self.default_decimal_mark, self.location)

    @cached_property
    def numbers(self) -> Floats:
        """Each value as a number, or NaN."""
        return parse_numbers(self.values, self.number_format)

    @cached_property
    def is_placeholder(self) -> Mask:
        """The values, such as NA, that mean no value if the rest are numbers, dates or flags."""
        return self.values.str.contains(PLACEHOLDER).to_numpy()

    @cached_property
    def is_stray(self) -> Mask:
        """The values that are neither numbers nor placeholders."""
        is_word = np.isnan(self.numbers)
        return is_word & ~self.is_placeholder if is_word.any() else is_word

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the values are numbers, except for a few strays. Codes are not, nor are versions."""
        if not self.has_digits or self.values.str.contains(r"^0\d|^\d{16,}$").any():
            return False
        number_count, stray_count = int((~np.isnan(self.numbers)).sum()), int(self.is_stray.sum())
        has_few_strays = not stray_count or (number_count > 5 and stray_count <= max(1, number_count // 20))
        return number_count > 0 and has_few_strays and not self.has_significant_spelling

    @cached_property
    def has_significant_spelling(self) -> bool:
        """Whether converting to numbers would merge or misspell values, as with versions 3.1, 3.9 and 3.10."""
        is_named = column_names.is_version_name(self.name)
        if len(self.values) > _MAX_VERSION_COUNT and not is_named:
            return False
        mark = self.number_format.decimal_mark
        spellings: dict[float, set[str]] = {}
        fractions = set()
        for text, number in zip(
            self.values.str.normalize("NFKC").to_list(), self.numbers.tolist(), strict=True
        ):
            if np.isfinite(number) and number:
                whole, _, fraction = "".join(c for c in text if c.isdigit() or c == mark).partition(mark)
                fraction = fraction if fraction.strip("0") else ""
                spellings.setdefault(number, set()).add(f"{whole.lstrip('0')}.{fraction}")
                fractions.add(fraction)
        fractions.discard("")
        is_padded = any(fraction[-1] == "0" for fraction in fractions)
        # A number formatter pads all fractions to one width, or none.
        return any(len(texts) > 1 for texts in spellings.values()) or (
            is_padded and (is_named or len({*map(len, fractions)}) > 1)
        )

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and not (np.floor(self.numbers) < self.numbers).any()

    @cached_property
    def is_flags(self) -> bool:
        return len(self.values) <= _MAX_FLAG_SPELLINGS and _are_flags(self.values)

    @cached_property
    def has_only_ticks(self) -> bool:
        """Whether no cell says no."""
        return self.is_flags and {text.lower() for text in self.values.to_list()} <= PRESENT | {"?"}

    @cached_property
    def marks_only_presence(self) -> bool:
        """Whether each cell is a tick or empty, and both occur."""
        return self.has_only_ticks and 0 < self.counts[(self.values != "?").to_numpy()].sum() < self.row_count

    @cached_property
    def is_text(self) -> bool:
        """Whether no value is a flag or a number."""
        if self.is_flags or not (self.is_stray | self.is_placeholder).all() or self.is_placeholder.all():
            return False
        return not self.values.str.to_lowercase().is_in(list(FLAGS - {"?"})).any()

    @cached_property
    def is_dates(self) -> bool:
        return self.has_digits and are_dates(self.values.filter(~self.is_placeholder))

    @cached_property
    def date_order(self) -> str:
        return infer_date_order(self.values.filter(~self.is_placeholder), self.location)

    @cached_property
    def is_clocks(self) -> bool:
        """Whether most values are times of day."""
        clock_count = self.values.str.contains(CLOCK).sum()
        return bool(clock_count and 2 * clock_count >= (~self.is_placeholder).sum())

    @property
    def is_coded(self) -> bool:
        """Whether every value is one word with a digit in it, and no fraction."""
        return bool(self.values.str.contains(r"^[^\s.,]*\d[^\s.,]*$").all())

    def find_missing(self, is_target: bool) -> Mask:
        """The values of a table column that plainly mean no value."""
        if not self.is_placeholder.any():
            return self.is_placeholder
        others = self.values.filter(~self.is_placeholder)
        if len(others) and (self.is_numeric or self.is_dates or _are_flags(others)):
            return self.is_placeholder
        # NA is also North America and Namibia, which stand among other codes.
        has_codes = others.str.contains(r"^[A-Z]{2,5}$").any() or column_names.is_region_name(self.name)
        is_outcome = not has_codes and (is_target or others.str.to_lowercase().n_unique() == 2)
        return self.values.str.contains(
            f"{_USUALLY_MISSING}|{_ALWAYS_MISSING}" if is_outcome else _ALWAYS_MISSING
        ).to_numpy()


def _are_flags(values: pl.Series) -> bool:
    texts = {text.lower() for text in values.head(_MAX_FLAG_SPELLINGS + 1).to_list()}
    return texts <= FLAGS and not ("x" in texts and texts & set("ytfn"))
