"""Weka's ARFF, dense and sparse."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import polars as pl

from rulerank.errors import InputError, LimitError
from rulerank.ingest.formats.decoded import DecodedTable
from rulerank.ingest.formats.frames import check_column_names
from rulerank.ingest.formats.lines import reject_lines, split_lines
from rulerank.ingest.limits import MAX_SPARSE_ARFF_CELLS
from rulerank.model.read_options import ReadOptions, list_named_columns

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_UNCOMMENTED = rf"^(?:{_QUOTED}|[^\s%]%(?:[,}}]|$)|[^%])*"  # the % that ends a value such as 50% is kept
_CELL = rf",\s*(?:{_QUOTED})?[^,]*"
_TOKEN = rf"{_QUOTED}|[^\s,]+"
_WEIGHT = r"([^\s,])[\s,]*\{\s*([^\s{}'\"]+)\s*\}$"
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(numeric|real|integer|string|date|relational)\b\s*(.*))",
    re.I,
)
_ESCAPES = {"\\\\": "\\", "\\'": "'", '\\"': '"', "\\%": "%", "\\n": "\n", "\\r": "\r", "\\t": "\t"}
_DATE_FIELDS = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"} | dict(
    zip(
        "yMdDHhmsSaEZX",
        ["%Y", "%m", "%d", "%j", "%H", "%I", "%M", "%S", "%f", "%p", "%a", "%z", "%z"],
        strict=True,
    )
)
_PRESENT = ["1", "1.0", "t", "true", "y", "yes", "x"]
_ABSENT = ["0", "0.0", "f", "false", "n", "no", "?", ""]


class _Attribute(NamedTuple):
    name: str
    type: str  # nominal, numeric, string or date
    values: list[str]  # of a nominal attribute
    date_format: str


def decode_arff(text: str, label: str, options: ReadOptions) -> DecodedTable:
    header, *body = re.split(r"(?im)^[ \t]*@data\b", text, maxsplit=1)
    if not body:
        raise InputError(f"{label} has no @data line, which ARFF needs above its rows. Export it again.")
    attributes = _parse_attributes(header, label)
    lines = _split_uncommented_lines(body[0], header.count("\n") + 1)
    weights = None
    if "{" in body[0] and lines["text"].str.contains(_WEIGHT).any():
        weights = lines["text"].str.extract(_WEIGHT, 2).fill_null("1").cast(pl.Float64, strict=False)
        reason = "only instance weights that are integers >= 0 are supported"
        reject_lines(
            lines.filter(~((weights % 1 == 0) & weights.is_between(0, 2**53)).fill_null(False)), label, reason
        )
        lines = lines.with_columns(pl.col("text").str.replace(_WEIGHT, "$1"))
    if lines["text"].str.starts_with("{").any():
        data = _decode_sparse_rows(lines, attributes, label, options)
    else:
        cells = _split_dense_rows(lines, len(attributes), label)
        data = pl.DataFrame(
            _convert_values(_unquote_cells(cells.list.get(index)), attribute, lines, label)
            for index, attribute in enumerate(attributes)
        )
    declared: ReadOptions = {"layout": "basket"} if data.dtypes[0] == pl.List else {}
    if weights is not None:
        declared["weight_column"] = "instance weight"
        check_column_names([*data.columns, "instance weight"], label)
        data = data.with_columns(weights.cast(pl.Int64).alias("instance weight"))
    categories = frozenset(name for name, dtype in data.schema.items() if dtype == pl.Enum)
    return DecodedTable(data, categories, declared, line_numbers=lines["line"].to_numpy())


def _split_uncommented_lines(text: str, first_line: int) -> pl.DataFrame:
    column = pl.col("text")
    lines = split_lines(text, first_line).filter(~column.str.starts_with("%"))
    if lines["text"].str.contains("%", literal=True).any():
        return lines.with_columns(column.str.extract(_UNCOMMENTED, 0).str.strip_chars())
    return lines


def _parse_attributes(header: str, label: str) -> list[_Attribute]:
    attributes = []
    for line, text in _split_uncommented_lines(header, 1).iter_rows():
        if text.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(text)):
            raise InputError(
                f"{label}, line {line}: expected ARFF's `@attribute name type`. Correct that line."
            )
        name, members, keyword, date_format = match.groups("")
        keyword = keyword.lower().replace("real", "numeric").replace("integer", "numeric") or "nominal"
        if keyword == "relational":
            raise InputError(
                f"{label}, line {line}: relational attributes are not supported. Flatten them in Weka."
            )
        cells = [cell[1:].strip() for cell in re.findall(_CELL, "," + members)]
        tokens = re.findall(_TOKEN, members)
        values = map(_unquote_text, filter(None, cells + tokens if len(cells) > 1 else tokens))
        attributes.append(
            _Attribute(_unquote_text(name), keyword, list(dict.fromkeys(values)), _unquote_text(date_format))
        )
    if not attributes:
        raise InputError(f"{label} has no @attribute lines, which ARFF needs above @data. Export it again.")
    names = check_column_names([attribute.name for attribute in attributes], label)
    return [attribute._replace(name=name) for attribute, name in zip(attributes, names, strict=True)]


def _unquote_text(text: str) -> str:
    if re.fullmatch(_QUOTED, text):
        return re.sub(r"\\.", lambda match: _ESCAPES.get(match[0], match[0]), text[1:-1])
    return text


def _unquote_cells(cells: pl.Series) -> pl.Series:
    """Return the value of each cell; null for `?`."""
    distinct = cells.filter(cells.str.contains(r"""^$|^[\s'"?]|\s$""")).unique()
    values = [None if text in ("?", "") else _unquote_text(text) for text in distinct.str.strip_chars()]
    return cells.replace(distinct, pl.Series(values, dtype=pl.String)) if values else cells


def _split_dense_rows(lines: pl.DataFrame, width: int, label: str) -> pl.Series:
    """Split at commas, and at whitespace too in a row where commas do not give `width` cells."""
    text = lines["text"]
    if text.str.contains("['\"]").any():
        cells = ("," + text).str.extract_all(_CELL).list.eval(pl.element().str.slice(1))
    else:
        cells = text.str.split(",")
    if not (is_complete := cells.list.len() == width).all():
        cells = cells.zip_with(is_complete, text.str.extract_all(_TOKEN))
    reject_lines(
        lines.filter(cells.list.len() != width), label, f"expected {width} values, one per ARFF attribute"
    )
    return cells


def _decode_sparse_rows(
    lines: pl.DataFrame, attributes: list[_Attribute], label: str, options: ReadOptions
) -> pl.DataFrame:
    """Decode rows such as `{0 tea, 7 1}`. If they only mark presence, return a column of attribute names."""
    width, index, value = len(attributes), pl.col("index"), pl.col("value")
    lines = lines.with_row_index("row")
    sparse, dense = (lines.filter(pl.col("text").str.starts_with("{") == flag) for flag in (True, False))
    pair = rf"[0-9]{{1,9}}\s+(?:{_QUOTED}|[^\s,{{}}]+)"
    is_valid = sparse["text"].str.contains(rf"^\{{[\s,]*(?:{pair}(?:[\s,]+{pair})*[\s,]*)?\}}$")
    reject_lines(sparse.filter(~is_valid), label, "expected a sparse ARFF row, such as {0 tea, 7 1}")
    pairs = sparse.select("row", "line", pl.col("text").str.extract_all(pair)).explode("text").drop_nulls()
    cells = pairs.select(
        "row",
        "line",
        index=pl.col("text").str.extract("^([0-9]+)").cast(pl.Int64),
        value=pl.col("text").str.replace(r"^[0-9]+\s+", ""),
    )
    dense = dense.select(
        "row",
        "line",
        index=pl.int_ranges(pl.col("row") * 0, width),
        value=_split_dense_rows(dense, width, label),
    )
    cells = pl.concat([cells, dense.explode("index", "value")])
    cells = cells.with_columns(value=_unquote_cells(cells["value"])).unique(
        ["row", "index"], keep="last", maintain_order=True
    )
    reject_lines(cells.filter(index >= width), label, f"an ARFF attribute index must be below {width}")
    # An omitted value is the first declared one. But a file that writes the only value of `{t}` omits absence.
    is_unary = pl.Series([len(attribute.values) == 1 for attribute in attributes])
    omits_absence = (
        cells["value"].filter(is_unary.gather(cells["index"])).str.to_lowercase().is_in(_PRESENT).any()
    )
    defaults = [None if omits_absence and len(a.values) == 1 else [*a.values, "0"][0] for a in attributes]
    if (
        options.get("layout") not in ("table", "onehot")
        and not list_named_columns(options)
        and {(default or "").lower() for default in defaults} <= set(_ABSENT)
        and cells["value"].str.to_lowercase().is_in(_PRESENT + _ABSENT).all()
    ):
        for _, line, position, text in (
            cells.drop_nulls().unique(["index", "value"], keep="first", maintain_order=True).iter_rows()
        ):
            if text not in (attributes[position].values or ["0", "1"]):
                _convert_values(
                    pl.Series([text]), attributes[position], pl.DataFrame({"line": [line]}), label
                )
        present = cells.filter(value.str.to_lowercase().is_in(_PRESENT))
        names = pl.Series([attribute.name for attribute in attributes]).gather(present["index"])
        baskets = present.select("row", items=names).group_by("row").all()
        return lines.join(baskets, "row", "left", maintain_order="left").select(pl.col("items").fill_null([]))
    if lines.height * width > MAX_SPARSE_ARFF_CELLS:
        raise LimitError(
            f"{label} expands to {lines.height * width:,} cells, and the limit for sparse ARFF is "
            f"{MAX_SPARSE_ARFF_CELLS:,}. Export it with an id and an item on each row."
        )
    written, columns = cells.partition_by("index", as_dict=True), []
    for position, (attribute, default) in enumerate(zip(attributes, defaults, strict=True)):
        column_cells = written.get((position,), cells.clear())
        values = pl.repeat(default, lines.height, dtype=pl.String, eager=True).scatter(
            column_cells["row"], column_cells["value"]
        )
        columns.append(_convert_values(values, attribute, lines, label))
    return pl.DataFrame(columns)


def _convert_values(values: pl.Series, attribute: _Attribute, lines: pl.DataFrame, label: str) -> pl.Series:
    converted = values
    if attribute.type == "nominal":
        converted = values.cast(pl.Enum(attribute.values), strict=False)
    elif attribute.type == "numeric":
        converted = values.cast(pl.Int64, strict=False)
        if converted.null_count() > values.null_count():
            converted = values.cast(pl.Float64, strict=False)
    elif attribute.type == "date" and attribute.date_format:
        converted = _parse_dates(values, attribute.date_format)
    if converted.null_count() > values.null_count():
        is_invalid = converted.is_null() & values.is_not_null()
        reason = f"{values.filter(is_invalid)[0]!r} is not a value of the {attribute.type} attribute {attribute.name!r}"
        reject_lines(lines.filter(is_invalid), label, reason)
    return converted.alias(attribute.name)


def _parse_dates(values: pl.Series, java_format: str) -> pl.Series:
    """Parse with a SimpleDateFormat pattern. A pattern that strptime cannot express leaves the values as text."""
    pattern = ""
    for match in re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", java_format):
        if match[2] and match[2] not in _DATE_FIELDS:
            return values
        pattern += (
            _DATE_FIELDS.get(match[0], _DATE_FIELDS[match[2]])
            if match[2]
            else (match[1] or match[0]).replace("%", "%%")
        )
    if "%y" not in pattern.lower():
        return values
    dates = {}
    for text in values.drop_nulls().unique():
        with suppress(ValueError, re.PatternError):
            dates[text] = datetime.strptime(text, pattern).replace(tzinfo=None)
    parsed = values.replace_strict(dates, default=None, return_dtype=pl.Datetime)
    return parsed if re.search("%[HI]", pattern) else parsed.dt.date()
