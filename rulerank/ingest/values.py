"""Numbers, dates and lists as people write them.

An `infer_` function sees a whole column's distinct values. A `parse_` function treats each value by itself.
"""

import re
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from rulerank.errors import InputError
from rulerank.model.ragged import Floats

PRESENT = frozenset({"1", "1.0", "true", "t", "yes", "y", "x", "✓", "✔"})
ABSENT = frozenset({"0", "0.0", "false", "f", "no", "n", "?", ""})
FLAGS = PRESENT | ABSENT
# These mean "no value" among numbers, dates or flags.
PLACEHOLDER = r"(?i)^(n/?a|n\.a\.|nan|nat|null|none|nil|missing|unknown|<na>|\\n|[-–—?.]+|#[a-z/0]+[!?]?)$"
CLOCK = r"(?i)^(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?(?:([ap])m)?$"

_NUMBER = {
    ".": r"^[-+]?(\d+|[1-9]\d{0,2}((,\d{2,3})*,\d{3}|([ '’]\d{3})+))?(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d+|[1-9]\d{0,2}([. '’]\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
_SYMBOL = r"\s*([\p{Sc}%])\s*"
_SUFFIX = r"(\d)( \pL[\pL/²³.]{0,7}| ?°[CF]?|[kmc]?[gm]|ml)$"
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_NAMED_MONTH = ("%d/%b/%y", "%d/%b/%Y", "%d %B %Y", "%B %d, %Y")
_DAY_ORDERS = {
    "year": ("%Y/%m/%d", *_NAMED_MONTH),
    "day": ("%d/%m/%y", "%d/%m/%Y", *_NAMED_MONTH),
    "month": ("%m/%d/%y", "%m/%d/%Y", *_NAMED_MONTH),
}
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ]\pL{3,9}[- ]\d\d(\d\d)?|\pL{3,9} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?$|^\d\d?:\d\d:\d\d(\.\d+)?$"
)
_LIST_ELEMENT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,\s][^,]*"""


def get_shape(text: str) -> str:
    """What codes such as `sku-17` and `sku-203` share."""
    return re.sub(r"\d+", "0", text)


class NumberFormat(NamedTuple):
    decimal_mark: str = "."
    unit: str = ""  # a currency, % or a suffix; a value with another unit is not a number


def infer_number_format(values: pl.Series, default_mark: str | None, location: str) -> NumberFormat:
    """`default_mark` applies only where `values` fit both marks."""
    if not values.cast(pl.Float64, strict=False).has_nulls():
        if default_mark == "." or not values.str.contains(r"\.\d{3}$").any():
            return NumberFormat()
    elif not _may_hold_numbers(values):
        return NumberFormat()
    digits, units = _split_units(values)
    point, comma = (_parse_digits(digits, mark) for mark in ".,")
    units = units.filter(~(np.isnan(point) & np.isnan(comma)))
    # A bare number takes the unit of the others, but 5 is not 5%.
    units = units if (units == "%").any() else units.filter(units != "")
    unit = str(units.mode().min() or "")
    if surplus := np.isnan(comma).sum() - np.isnan(point).sum():
        return NumberFormat("." if surplus > 0 else ",", unit)
    differing = np.flatnonzero((point < comma) | (point > comma))
    if len(differing) and default_mark is None and 2 * np.isnan(point).sum() < len(values):
        raise InputError(
            f"{location}: the mark in {values.gather(differing).min()!r} could be a decimal mark or separate "
            "thousands. Say which this file uses for decimals: --decimal-mark . or --decimal-mark ,"
        )
    return NumberFormat(default_mark or ".", unit)


def parse_numbers(values: pl.Series, number_format: NumberFormat) -> Floats:
    """NaN for a value that is not a number in `number_format`."""
    plain = values.cast(pl.Float64, strict=False)
    if number_format == NumberFormat() and not (plain.has_nulls() and _may_hold_numbers(values)):
        return plain.to_numpy()
    digits, units = _split_units(values)
    numbers = np.where(np.isinf(plain.to_numpy()), plain.to_numpy(), _parse_digits(digits, number_format[0]))
    is_bare = (units == "").to_numpy() & ((number_format.unit != "%") | (numbers == 0))
    return np.where((units == number_format.unit).to_numpy() | is_bare, numbers, np.nan)


def _may_hold_numbers(values: pl.Series) -> bool:
    """A quick test that spares words and codes, such as `10th` or `sku-7`, the slow patterns for units."""
    candidates = values.filter(values.str.contains(r"\d"))
    return not candidates.str.contains(r"^[A-Za-z]|[0-9][abdfhijln-zA-DF-Z]").all()


def _split_units(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    text = values.str.normalize("NFKC")
    symbols, text = text.str.extract(_SYMBOL).fill_null(""), text.str.replace(_SYMBOL, "")
    suffixes, text = text.str.extract(_SUFFIX, 2).fill_null(""), text.str.replace(_SUFFIX, "$1")
    text = text.str.replace(r"^[−–]", "-").str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^([^-]+)-$", "-$1")
    return text, symbols + suffixes.str.strip_chars()


def _parse_digits(text: pl.Series, mark: str) -> Floats:
    digits = text.str.replace_all(rf"[^-+\deE{mark}]", "").str.replace(",", ".", literal=True)
    numbers = digits.cast(pl.Float64, strict=False).to_numpy()
    return np.where(text.str.contains(_NUMBER[mark]).to_numpy(), numbers, np.nan)


def are_dates(values: pl.Series) -> bool:
    return len(values) > 0 and 10 * values.str.contains(_DATE).sum() >= 9 * len(values)


def infer_date_order(values: pl.Series, location: str) -> str:
    """Which part of the dates comes first: "year", "day" or "month"."""
    orders = ["day"] if values.str.contains(r"^\d\d?\.").any() else ["day", "month"]
    orders = ["year"] if values.str.contains(r"^\d{4}").any() else orders
    dates = {order: parse_dates(values, order) for order in orders}
    order, *others = sorted(orders, key=lambda order: dates[order].null_count())
    if (invalid := values.filter(dates[order].is_null()).min()) is not None:
        raise InputError(f"{location}: {invalid!r} is not a date. Write it as 2024-03-31.")
    for other in others:
        if not dates[other].has_nulls() and not dates[other].equals(dates[order]):
            raise InputError(
                f"{location}: {values.filter(dates[other] != dates[order]).min()!r} could have the day or the "
                "month first. Export the dates as 2024-03-31."
            )
    return order


def parse_dates(values: pl.Series, order: str) -> pl.Series:
    """The dates and times as written, whatever their time zone; null for any other value."""
    text = values.str.replace(r"(:\d\d(\.\d+)?) ?(Z|UTC|[-+]\d\d:?\d\d)$", "$1")
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"^(\d+)[-.](\w+)[-.]", "$1/$2/")
    text = text.str.replace(r"^(\d\d?:)", "01/Jan/1970 $1").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1/$2/$3")
    formats = [day + time for day in _DAY_ORDERS[order] for time in _TIMES]
    parsed = (pl.first().str.to_datetime(pattern, time_unit="us", strict=False) for pattern in formats)
    return text.to_frame().select(pl.coalesce(parsed)).to_series()


def normalize_clocks(values: pl.Series) -> pl.Series:
    """Rewrite times of day such as `9:30 PM` as `21:30:00`, which sorts. Other values are unchanged."""
    hour, minute, second, half = (pl.first().str.extract(CLOCK, group) for group in range(1, 5))
    hour = hour.cast(pl.Int32)
    hour = (hour % 12 + 12 * (half.str.to_lowercase() == "p").cast(pl.Int32)).fill_null(hour)
    clock = pl.concat_str(hour.cast(pl.String).str.zfill(2), pl.lit(":"), minute, second.fill_null(":00"))
    return values.to_frame().select(clock.fill_null(pl.first())).to_series()


def infer_list_separator(values: pl.Series) -> str | None:
    """The separator inside cells that hold lists; "[" for `['a', 'b']` or `{a,b}`; None if there is none."""
    if len(values) and values.str.contains(r"(?s)^(\[.*\]|\{.*\})$").all():
        return "["
    counts = {mark: values.str.contains(mark, literal=True).sum() for mark in "|;,"}
    if counts[separator := max(counts, key=counts.__getitem__)]:
        return separator
    return " " if values.str.contains(r"^[\d ]*$").all() and values.str.contains(" ").any() else None


def parse_lists(cells: pl.Series, separator: str | None) -> pl.Series:
    text, element = cells.cast(pl.String).str.strip_chars(), pl.element().str.strip_chars()
    if separator != "[":
        return text.str.split(separator or "\0").list.eval(element)
    elements = text.str.slice(1).str.head(-1).str.extract_all(_LIST_ELEMENT)
    unquoted = pl.when(element.str.starts_with('"')).then(element.str.json_path_match("$"))
    return elements.list.eval(
        unquoted.fill_null(element.str.replace(r"^'(.*)'$", "$1").str.replace_all(r"\\'", "'"))
    )
