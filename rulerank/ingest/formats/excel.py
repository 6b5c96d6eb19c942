"""Conversion of a worksheet to CSV, so that its title, header and layout are inferred as for any text."""

import io
import re
import zipfile
import zlib
from copy import replace
from datetime import date, datetime, timedelta
from typing import Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CellError, SheetVisibleEnum, load_workbook

from rulerank.errors import AmbiguousInputError, InputError, LimitError, format_choices_hint
from rulerank.ingest.formats.compression import check_expansion
from rulerank.ingest.limits import MAX_CELLS_PER_SHEET_VALUE, MAX_EXPANSION_RATIOS, MAX_SPARSE_CELLS
from rulerank.ingest.sources.content import Content
from rulerank.model.items import fold_name
from rulerank.model.read_options import ReadOptions

type Formula = tuple[str, str, str]  # column letters, row number, text

_POPULATED_CELL = r"""\sr=["'][A-Z]+[0-9]+["'][^<>/]*>\s*<[^/]"""
_FORMULA_CELL = re.compile(
    r' r="([A-Z]+)(\d+)"([^<>/]*)>\s*<(?:\w+:)?f\b[^<>]*>([^<]*)(?:</(?:\w+:)?f>\s*)?(?:<(?:\w+:)?v\b[^<>]*>([^<]*))?'
)


def convert_workbook(content: Content, options: ReadOptions) -> Content:
    """Return the sheet as CSV. Each record is the sheet's row of that number."""
    label = content.label
    try:
        sheet, formulas = _load_sheet(content.data[:], label, options.get("sheet"))
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        KeyError,
        RuntimeError,
    ) as error:
        if "limit exceeded" in str(error):
            raise LimitError(f"{label} exceeds the cell range limit: {error}. Delete stray cells.") from error
        raise InputError(
            f"Cannot read {label} as a workbook: {error}. If it is a zip archive, extract it; otherwise save it again."
        ) from error
    if sheet is None or sheet.start is None:
        return content.with_data(b"")
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True, empty_as_none=True)
    _check_formulas(formulas, rows, sheet.start, f"{label}, sheet {sheet.name!r}", options)
    if _supports_merged_cells(content.data[:38]):
        _fill_merged_cells(rows, sheet.merged_cell_ranges, sheet.start)
    output = io.BytesIO()
    output.write(b"\n" * sheet.start[0])
    pl.DataFrame([_format_column(cells) for cells in zip(*rows, strict=True)]).write_csv(
        output, include_header=False
    )
    return replace(content.with_data(output.getvalue()), separator=",")


def _supports_merged_cells(data: bytes) -> bool:
    return data[30:38] != b"mimetype"  # the library reads none from OpenDocument


def _load_sheet(data: bytes, label: str, requested: str | None) -> tuple[CalamineSheet | None, list[Formula]]:
    """Return the requested sheet or the only visible one with data, and its formulas that have no stored result."""
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    members = _check_archive(archive, label) if archive else {}
    workbook = load_workbook(io.BytesIO(data))
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if requested and not (
        names := [name for name in workbook.sheet_names if fold_name(name) == fold_name(requested)]
    ):
        raise InputError(
            f"{label} has no sheet {requested!r}. {format_choices_hint(requested, workbook.sheet_names)}"
        )
    populated = []
    for name in names:
        xml = archive.read(members[name]).decode(errors="replace") if archive and name in members else ""
        _check_cell_range(xml, f"{label}, sheet {name!r}")
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=_supports_merged_cells(data))
        if sheet.height:
            populated.append((sheet, _find_unevaluated_formulas(xml, archive) if archive and xml else []))
    if len(populated) > 1:
        alternatives = {f"Sheet {sheet.name!r}": {"sheet": sheet.name} for sheet, _ in populated}
        raise AmbiguousInputError(f"{label} has several sheets with data. Select one.", alternatives)
    return populated[0] if populated else (None, [])


def _check_archive(archive: zipfile.ZipFile, label: str) -> dict[str, str]:
    """Check the decompressed size, and return the member name of each xlsx sheet."""
    inflated = [m for m in archive.infolist() if m.file_size > MAX_EXPANSION_RATIOS["zip"] * m.compress_size]
    check_expansion(sum(m.file_size for m in inflated), sum(m.compress_size for m in inflated), "zip", label)
    if member := archive.testzip():  # also detects a member that is larger than it declares
        raise zipfile.BadZipFile(f"{member} is damaged")
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {node.get("Id"): "xl/" + re.sub("^/?xl/", "", node.get("Target", "")) for node in relationships}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        node.attrib["name"]: targets[value]
        for node in sheets
        for key, value in node.items()
        if key.endswith("}id") and value
    }


def _check_cell_range(xml: str, label: str) -> None:
    """Reject a sparse range before the library allocates all of it. The declared dimension is not reliable."""
    cells = pl.Series([xml]).str.extract_all(_POPULATED_CELL).explode().drop_nulls()
    if cells.is_empty():
        return
    rows = cells.str.extract("([0-9]+)").cast(pl.Float64).to_numpy()
    columns = [_parse_column_index(letters) for letters in cells.str.extract("([A-Z]+)").unique()]
    height, width = int(rows.max() - rows.min()) + 1, max(columns) - min(columns) + 1
    if height * width > (max_cells := max(MAX_SPARSE_CELLS, MAX_CELLS_PER_SHEET_VALUE * len(cells))):
        raise LimitError(
            f"{label}: the cell range has {height:,} rows and {width:,} columns, and the limit for {len(cells):,} "
            f"values is {max_cells:,} cells. Delete the stray cells far from the data."
        )


def _parse_column_index(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _find_unevaluated_formulas(xml: str, archive: zipfile.ZipFile) -> list[Formula]:
    cells = _FORMULA_CELL.findall(xml) if "f>" in xml else []
    # XlsxWriter stores 0 for every result, and requests recalculation.
    has_placeholders = all(cell[4] == "0" for cell in cells) and b'fullCalcOnLoad="1"' in archive.read(
        "xl/workbook.xml"
    )
    return [
        (letters, number, formula)
        for letters, number, attributes, formula, value in cells
        if has_placeholders or not (value or 't="str"' in attributes)
    ]


def _check_formulas(
    formulas: list[Formula], rows: list[list[Any]], start: tuple[int, int], label: str, options: ReadOptions
) -> None:
    """Reject formulas with no stored result, except in an ignored column or as the last row's totals."""
    ignored = set(map(fold_name, options.get("ignore_column", [])))
    ignored_indices = {
        index for row in rows[:20] for index, cell in enumerate(row) if fold_name(str(cell)) in ignored
    }
    for letters, number, formula in formulas:
        is_total = int(number) - start[0] >= len(rows) and re.match(
            r"SUBTOTAL|SUM\(([$A-Z]+)\d+:\1\d", formula
        )
        if not is_total and _parse_column_index(letters) - start[1] not in ignored_indices:
            raise InputError(
                f"{label}: the formula in {letters}{number} has no stored result. Recalculate and save the "
                "workbook in a spreadsheet program, or pass --ignore-column for that column."
            )


def _fill_merged_cells(
    rows: list[list[Any]], ranges: list[tuple[tuple[int, int], tuple[int, int]]], start: tuple[int, int]
) -> None:
    """Copy each merged value to its range. Titles and headers are not copied across columns."""
    value_counts = [len(row) - row.count(None) for row in rows] if ranges else []
    spanning_rows = {first[0] - start[0] for first, last in ranges if last[1] > first[1]}
    header_index = next(
        (i for i, count in enumerate(value_counts) if count > 1 and i not in spanning_rows), len(rows)
    )
    for first, last in ranges:
        top, left = first[0] - start[0], first[1] - start[1]
        if not (0 <= top < len(rows) and 0 <= left < len(rows[0])) or (
            last[1] > first[1] and value_counts[top] < 2
        ):
            continue
        width = min(last[1] - first[1] + 1, len(rows[0]) - left) if top > header_index else 1
        for row in rows[top : last[0] - start[0] + 1]:
            row[left : left + width] = [rows[top][left]] * width


def _format_column(cells: tuple[Any, ...]) -> pl.Series:
    if datetime in set(map(type, cells)):  # the library returns a datetime at midnight as a date
        cells = tuple(f"{cell} 00:00:00" if type(cell) is date else cell for cell in cells)
    return pl.Series(
        [cell or None if cell is None or type(cell) is str else _format_cell(cell) for cell in cells],
        dtype=pl.String,
    )


def _format_cell(cell: Any) -> str:
    match cell:
        case float():
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15g}"
        case timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return cell.value
    return str(cell).lower()
