"""The small files that accompany data: a taxonomy, labels and profits. They may have any format that data may."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection
from itertools import groupby

import numpy as np
lazy import polars as pl

from rulerank.errors import InputError, UsageError
from rulerank.ingest.column_names import is_item_name
from rulerank.ingest.formats.dialect import LineSample, infer_dialect
from rulerank.ingest.formats.registry import decode_content
from rulerank.ingest.normalization import normalize_text
from rulerank.ingest.request import ReadRequest
from rulerank.ingest.sources.content import Content
from rulerank.ingest.sources.files import locate_file
from rulerank.ingest.values import infer_number_format, parse_numbers
from rulerank.model.items import escape_item, fold_name
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.model.taxonomy import Taxonomy
lazy from rulerank.ingest.column import Column
lazy from rulerank.ingest.formats.parquet import read_parquet

type PathLike = str | os.PathLike[str]

_CLASS_HEADER = r"(?i)level|class|categor|parent|group|aisle|department|family|section|type"
_NAME_HEADER = r"(?i)name|label|title|descr"


class _SideTable:
    """Rows of at least two cells, with the header, if there is one, as the first."""

    def __init__(self, path: PathLike, option: str, example: str, options: ReadOptions) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(
                f"{option} cannot be a {type(path).__name__}. Give the path of a file with lines such as: {example}"
            )
        file = locate_file(path)
        decoded = decode_content(file.read_content(), options)
        self.label, self.decimal_mark = file.label, options.get("decimal_mark", ".")
        self.rows: dict[int, list[str]] = {}  # by line number
        if isinstance(decoded, Content) and not decoded.is_parquet:
            self._read_text(decoded.normalize_lines(), options)
        else:
            data = (
                read_parquet(decoded, file.label, None, None)
                if isinstance(decoded, Content)
                else decoded.data
            )
            columns = [Column.encode(cells, (), file.label) for cells in data]
            cells = (column.gather_rows(column.values).fill_null("") for column in columns)
            self.rows = dict(enumerate([data.columns, *map(list, zip(*cells, strict=True))]))
        self.rows = {line: row for line, row in self.rows.items() if len(row) > 1 and any(row)}
        while self.rows and sum(map(bool, self.rows[first := min(self.rows)])) < 2:
            del self.rows[first]  # a title
        if not self.rows:
            raise InputError(f"{file.label} has no rows for {option}. Write lines such as: {example}")
        self.header = next(iter(self.rows.values()))

    def _read_text(self, content: Content, options: ReadOptions) -> None:
        request = ReadRequest.create(content.label, {})
        (sample := LineSample(request)).add(content)
        dialect = infer_dialect(content, sample, request, ",")
        self.decimal_mark = options.get("decimal_mark") or dialect.infer_decimal_mark(dialect.sample_rows(0))
        separator = "," if dialect.separator == " " and content.data.find(b",") >= 0 else dialect.separator
        line = dialect.head[0].start if dialect.head else 0
        text = io.StringIO(content.with_data(content.data[content.skip_lines(line) :]).decode(), newline=None)
        reader, first_line = csv.reader(text, delimiter=separator, skipinitialspace=True), line
        for cells in reader:
            if reader.line_num + first_line > line + 1 and "".join(cells).endswith("\n"):
                raise content.create_quote_error(content.skip_lines(line))
            self.rows[line + 1], line = list(map(str.strip, cells)), first_line + reader.line_num

    def get_column(self, index: int) -> list[str]:
        return [row[index] if index < len(row) else "" for row in self.rows.values()]

    def count_matches(self, items: Collection[str]) -> list[int]:
        """For each column, the number of `items` that it holds."""
        keys = set(map(fold_name, items))
        return [
            len(keys.intersection(fold_name(escape_item(cell)) for cell in self.get_column(index)))
            for index in range(len(self.header))
        ]


def read_taxonomy(path: PathLike, *, case_sensitive: bool = False) -> Taxonomy:
    table = _SideTable(path, "--taxonomy", "milk,dairy,food", {})
    spellings: dict[str, str] = {}
    rows = []
    for item, *cells in table.rows.values():
        classes = [spellings.setdefault(fold_name(cell), escape_item(cell)) for cell in cells if cell]
        if item and classes:  # a class that is repeated on several levels is one class
            name = (
                escape_item(item)
                if case_sensitive
                else spellings.setdefault(fold_name(item), escape_item(item))
            )
            rows.append([name, *(name for name, _ in groupby(classes))])
    if (
        len(rows) > 1
        and re.search(_CLASS_HEADER, rows[0][1])
        and {*rows[0]}.isdisjoint(name for row in rows[1:] for name in row)
    ):
        del rows[0]
    return Taxonomy.from_rows(rows or [[""]], table.label, case_sensitive=case_sensitive)


def read_labels(path: PathLike, items: list[str], data_options: ReadOptions) -> dict[str, str]:
    """The name of each of `items` that the file lists. A name that several codes share is followed by the code."""
    table = _SideTable(
        path, "--labels", "11,Tahini", normalize_options({"encoding": data_options.get("encoding")})
    )
    matches = table.count_matches(items)
    code_index = matches.index(max(matches))
    if not max(matches):
        raise InputError(
            f"{table.label} lists none of the items, such as {items[:3]}. Write a code and its name on each line."
        )
    others = [index for index in range(len(matches)) if index != code_index]
    name_index = next((index for index in others if re.search(_NAME_HEADER, table.header[index])), others[0])
    normalize = str if data_options.get("case_sensitive") else fold_name
    names: dict[str, str] = {}
    for line, code, name in zip(
        table.rows, table.get_column(code_index), table.get_column(name_index), strict=True
    ):
        if (
            code
            and name
            and fold_name(names.setdefault(normalize(escape_item(code)), name)) != fold_name(name)
        ):
            raise InputError(
                f"{table.label}, line {line}: the code {code!r} has two different names. Keep one."
            )
    name_counts = Counter(
        map(normalize, [*names.values(), *(item for item in items if normalize(item) not in names)])
    )
    labels = {item: normalize_text(names[normalize(item)]) for item in items if normalize(item) in names}
    return {
        item: escape_item(name if name_counts[normalize(name)] == 1 else f"{name} ({item})")
        for item, name in labels.items()
    }


def read_profits(path: PathLike, items: list[str], data_options: ReadOptions) -> list[tuple[str, float]]:
    """Each row's item and profit per unit."""
    options = normalize_options({name: data_options.get(name) for name in ("encoding", "decimal_mark")})
    table = _SideTable(path, "--profits", "milk,0.35", options)
    numbers = []
    for index in range(len(table.header)):
        cells = pl.Series(table.get_column(index), dtype=pl.String)
        numbers.append(parse_numbers(cells, infer_number_format(cells, table.decimal_mark, table.label)))
    is_numeric = [bool(np.isfinite(column).any()) for column in numbers]
    item_index = _find_item_column(table, table.count_matches(items), is_numeric)
    others = [index for index in range(len(numbers)) if index != item_index and is_numeric[index]]
    named = [index for index in others if "profit" in fold_name(table.header[index])]
    exact = [index for index in named if fold_name(table.header[index]) == "profit"]
    if not others:
        raise InputError(
            f"{table.label} has no column of numbers, so it gives no profits. Write an item and its profit: milk,0.35"
        )
    profit_index = _choose_column(table, [exact, others, named], others, "profit")
    rows = list(zip(table.rows, table.get_column(item_index), numbers[profit_index].tolist(), strict=True))
    rows = [row for row in rows[not np.isfinite(rows[0][2]) :] if row[1]]  # a number is no header
    for line, item, profit in rows:
        if not np.isfinite(profit):
            raise InputError(
                f"{table.label}, line {line}: the profit of {item!r} is not a number. Correct it, or remove the row."
            )
    return [(item, profit) for _, item, profit in rows]


def _find_item_column(table: _SideTable, matches: list[int], is_numeric: list[bool]) -> int:
    """The column that names the most items. If those are numbers, profits can look like them."""
    best = matches.index(max(matches))
    if not (matches[best] and is_numeric[best]):
        return best
    possible = [
        index
        for index, count in enumerate(matches)
        if count and "profit" not in fold_name(table.header[index])
    ]
    named = [index for index in possible if is_item_name(table.header[index])]
    likely = [index for index in possible if 2 * matches[index] >= matches[best]]
    fallback = [min(range(len(matches)), key=lambda index: "profit" in fold_name(table.header[index]))]
    return _choose_column(
        table, [named, likely, possible, fallback * (len(matches) == 2 or not possible)], possible, "item"
    )


def _choose_column(table: _SideTable, preferences: list[list[int]], candidates: list[int], role: str) -> int:
    for indices in preferences:
        if len(indices) == 1:
            return indices[0]
    names = ", ".join(repr(table.header[index]) for index in candidates)
    raise InputError(
        f"{table.label} could have its {role}s in any of {names}. Name the right column {role!r}."
    )
