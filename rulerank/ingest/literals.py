"""The literals that SQL compares with columns: rewritten to mean what the user meant, and sealed for storage."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import polars as pl

from rulerank.errors import InputError, UsageError
from rulerank.ingest.frame import Frame
from rulerank.ingest.normalization import is_case_significant
from rulerank.ingest.values import CLOCK, PLACEHOLDER, NumberFormat, are_dates, normalize_clocks
from rulerank.model.items import fold_name, fold_names
from rulerank.model.sealing import SEALED, seal_text, unseal_text

_TEXT = r"'(?:[^']|'')*'"
_NAME = r'"(?:[^"]|"")*"|\b[^\W\d]\w*'
_VALUE = rf"(?:{_TEXT}|\d[\d/.:-]*)"
_OPERATOR = r"<>|[<>=!]=|[<>=]"
# Each pattern also matches quoted text by itself, so that nothing is found inside quotes.
_REVERSED = (
    rf"(?i)(?P<before>(?:^|\(|\b(?:and|or|not)\b)\s*)"
    rf"(?P<value>{_TEXT})\s*(?P<operator>{_OPERATOR})\s*(?P<name>{_NAME})(?=\s*(?:$|\)|and\b|or\b))"
    rf"|{_TEXT}|{_NAME}"
)
_COMPARISON = (
    rf"(?i)(?P<name>{_NAME})\s*(?P<operator>{_OPERATOR}|\b(?:not\s+)?(?:in|i?like|(?P<range>between))\b)\s*"
    rf"(?P<values>(?>{_VALUE})(?(range)\s*and\s*{_VALUE})|\(\s*{_VALUE}(?:\s*,\s*{_VALUE})*\s*\))"
    rf"(?!\s*(?:\|\||::))|{_TEXT}|{_NAME}"
)
_ISO = r"\d{4}(-\d\d(-\d\d([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?)?)?)?"
_MEMBERSHIP = {"=": "IN", "==": "IN", "IN": "IN", "!=": "NOT IN", "<>": "NOT IN", "NOT IN": "NOT IN"}
_MIN_SEALED_DIGITS = 6  # shorter numbers are thresholds or years, and a digest would not hide them


class ColumnType(NamedTuple):
    column: str
    kind: Literal["text", "number", "date", "clock", "boolean", "list"]
    converts_to_number: bool = False  # for text, such as codes with leading zeros
    number_format: NumberFormat = NumberFormat()
    integer_type: Any = None
    date_order: str = "year"
    value_counts: Mapping[str, int] = {}


class _Comparison(NamedTuple):
    sql: str
    name: str  # as written
    column_type: ColumnType
    operator: str
    values: list[str]  # as written

    @property
    def texts(self) -> list[str]:
        return [value[1:-1].replace("''", "'") if value[0] == "'" else value for value in self.values]

    def format(self, values: list[str], name: str | None = None) -> str:
        if self.operator in _MEMBERSHIP and (len(values) > 1 or "IN" in self.operator):
            return f"{name or self.name} {_MEMBERSHIP[self.operator]} ({', '.join(values)})"
        return f"{name or self.name} {self.operator} {' AND '.join(values)}"


def rewrite_literals(sql: str, types: Mapping[str, ColumnType], frame: Frame, is_case_sensitive: bool) -> str:
    """Write dates and times as the cells are converted, and text in each of the batch's spellings."""
    return _replace_comparisons(sql, types, lambda comparison: _rewrite(comparison, frame, is_case_sensitive))


def seal_literals(sql: str, types: Mapping[str, ColumnType], min_count: int, is_case_sensitive: bool) -> str:
    """Seal the values in equality tests and patterns that fewer than `min_count` rows hold."""

    def seal(comparison: _Comparison) -> str:
        column_type, is_pattern = comparison.column_type, "LIKE" in comparison.operator
        if column_type.kind not in ("text", "number") or not (
            is_pattern or comparison.operator in _MEMBERSHIP
        ):
            return comparison.sql
        normalize = str if is_case_sensitive else fold_name

        def seal_if_rare(text: str) -> str:
            key = normalize(text)
            counts = (
                n
                for value, n in column_type.value_counts.items()
                if (key in normalize(value) if is_pattern else key == normalize(value))
            )
            is_short = len(text) < (_MIN_SEALED_DIGITS if re.fullmatch(r"[\d.-]+", text) else 3)
            return text if is_short or min_count <= 1 or sum(counts) >= min_count else seal_text(text)

        texts = [
            re.sub(r"[^%_]+", lambda m: seal_if_rare(m[0]), t) if is_pattern else seal_if_rare(t)
            for t in comparison.texts
        ]
        if texts == comparison.texts:
            return comparison.sql
        pairs = zip(texts, comparison.texts, comparison.values, strict=True)
        return comparison.format([value if new == old else _quote(new) for new, old, value in pairs])

    sealed = _replace_comparisons(sql, types, seal)
    return sql if sealed == re.sub(_REVERSED, _put_column_first, sql) else sealed


def _replace_comparisons(
    sql: str, types: Mapping[str, ColumnType], replace: Callable[[_Comparison], str]
) -> str:
    def substitute(match: re.Match[str]) -> str:
        column_type = match["name"] and types.get(re.sub(r'^"|"$', "", match["name"]).replace('""', '"'))
        if not column_type or column_type.kind == "list":
            return match[0]
        operator = " ".join(match["operator"].upper().split())
        return replace(
            _Comparison(match[0], match["name"], column_type, operator, re.findall(_VALUE, match["values"]))
        )

    return re.sub(_COMPARISON, substitute, re.sub(_REVERSED, _put_column_first, sql))


def _put_column_first(match: re.Match[str]) -> str:
    if not (operator := match["operator"]):
        return match[0]
    mirrored = operator if operator == "<>" else operator.translate(str.maketrans("<>", "><"))
    return f"{match['before']} {match['name']} {mirrored} {match['value']}"


def _rewrite(comparison: _Comparison, frame: Frame, is_case_sensitive: bool) -> str:
    kind, operator, texts = comparison.column_type.kind, comparison.operator, comparison.texts
    is_quoted = [value[0] == "'" for value in comparison.values]
    if kind in ("date", "clock"):
        # 2024-03-01 without quotes is a subtraction.
        if not all(is_quoted) or ("LIKE" in operator and re.search(r"(?i)/|\.\d+\.|^\d:|[ap]m", texts[0])):
            raise _create_iso_error(comparison)
        return (
            comparison.sql
            if "LIKE" in operator
            else comparison.format([_quote(_convert_time(t, comparison)) for t in texts])
        )
    if "LIKE" in operator:
        values = frame[comparison.column_type.column].values
        pattern = unseal_text(texts[0], values, ignore_case="ILIKE" in operator, in_substrings=True)
        return comparison.format([_quote(pattern)], f"CAST({comparison.name} AS TEXT)")
    if not any(is_quoted) and (
        kind != "text" or operator not in _MEMBERSHIP or not _are_versions(comparison)
    ):
        return comparison.sql
    values = frame[comparison.column_type.column].values
    texts = [unseal_text(text, values, ignore_case=not is_case_sensitive) for text in texts]
    if kind != "text":
        # A sealed number that no row holds equals nothing.
        texts = [text for text in texts if not re.fullmatch(SEALED, text)]
        if not texts:
            return f"{comparison.name} {'=' if 'NOT' in _MEMBERSHIP[operator] else '!='} {comparison.name}"
        is_plain = all(re.fullmatch(r"(?i)-?\d+(\.\d+)?(e-?\d+)?|true|false", text) for text in texts)
        return comparison.format(texts) if is_plain else comparison.sql
    if operator not in _MEMBERSHIP:
        _check_order(comparison, frame)
    elif not is_case_sensitive and any(text.lower() != text.upper() for text in texts):
        keys, names = set(map(fold_name, texts)), values.to_list()
        variants = [(name, key) for name, key in zip(names, fold_names(names), strict=True) if key in keys]
        known = [*texts, *comparison.column_type.value_counts]
        exact = {
            key for key in keys if is_case_significant({name for name in known if fold_name(name) == key})
        }
        texts += [name for name, key in variants if key not in exact]
    return comparison.format(list(map(_quote, dict.fromkeys(texts))))


def _are_versions(comparison: _Comparison) -> bool:
    """Whether unquoted numbers, such as 3.10, must match the text of a column that is not numeric."""
    return all("." in text for text in comparison.texts) and comparison.column_type.converts_to_number


def _convert_time(text: str, comparison: _Comparison) -> str:
    """A date or time as text that sorts."""
    is_ordering = comparison.operator not in _MEMBERSHIP
    if comparison.column_type.kind == "clock":
        if is_ordering and not re.search(CLOCK, text):
            raise _create_iso_error(comparison)
        return str(normalize_clocks(pl.Series([text]))[0])
    if not re.fullmatch(_ISO, text) or (len(text) < 10 and not is_ordering):
        raise _create_iso_error(comparison)
    clock, _, fraction = str(normalize_clocks(pl.Series([text[11:]]))[0]).partition(".")
    fraction = fraction.rstrip("0")
    clock += "." + fraction.ljust(3 if len(fraction) <= 3 else 6, "0") if fraction else ""
    return f"{text[:10]} {clock}".removesuffix(" 00:00:00").strip()


def _check_order(comparison: _Comparison, frame: Frame) -> None:
    """Text that is ordered against a date or time must be one."""
    is_clock = any(re.search(CLOCK, text) for text in comparison.texts)
    if is_clock or are_dates(pl.Series(comparison.texts)):
        column = frame[comparison.column_type.column]
        is_valid = column.values.str.contains(CLOCK if is_clock else f"^{_ISO}") | column.values.str.contains(
            PLACEHOLDER
        )
        if not is_valid.all():
            row, value = column.find_first_row(~is_valid.to_numpy())
            raise InputError(
                f"{frame.locate(row)}: {comparison.sql} needs a {'time' if is_clock else 'date'}, not {value!r}. "
                "Correct it, or declare it with --missing."
            )


def _create_iso_error(comparison: _Comparison) -> UsageError:
    example = "'09:30:00'" if comparison.column_type.kind == "clock" else "'2024-03-31' or '2024-03-31 09:30'"
    return UsageError(
        f"Cannot evaluate {comparison.sql}. However the file writes them, dates and times are compared in ISO form. "
        f"Write {example}, with the quotes."
    )


def _quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
