"""Where the data of a text file starts, and whether its lines are baskets or columns."""

import re
from collections import Counter
from copy import replace
from itertools import pairwise
from typing import NamedTuple
lazy import shlex

from rulerank.diagnostics import Diagnostic, HeaderSkipped, QuotedLinesSplit, TitleSkipped
from rulerank.errors import UsageError
from rulerank.ingest import column_names
from rulerank.ingest.formats.dialect import Dialect, LineSample, Row, infer_dialect
from rulerank.ingest.formats.header_evidence import HeaderEvidence, is_label
from rulerank.ingest.formats.text_format import TextFormat
from rulerank.ingest.request import ReadRequest
from rulerank.ingest.sources.content import Content
from rulerank.ingest.values import FLAGS
from rulerank.model.items import fold_name
from rulerank.model.read_options import ReadOptions, list_named_columns, list_option_values

_MAX_TITLE_ROWS = 20
_TITLE_MARK = r"(?i): |\b(report|export(ed)?|generated|baskets|transactions|orders|purchases|sales|data)\b"
_UNIT = (
    r"\(.{1,12}\)|\[.{1,12}\]|[-%$€£¥]|°\s?[cf]?|[kmcµμn]?(g|m|l|s|w|wh|j|pa|hz|b)([²³23]|/\w{1,3})?|"
    r"(year|yr|month|week|day|hour|hr|min|minute|sec|second|lb|unit|pc|mile)s?|h|t|ft|in|oz|usd|eur|gbp|kcal|bpm|mmhg|ppm"
)


class _Heading(NamedTuple):
    row_index: int  # in the head: the header or, without one, the first row of data
    has_header: bool
    has_columns: bool


def infer_text_format(
    content: Content, sample: LineSample, request: ReadRequest, reference: TextFormat | None
) -> TextFormat | None:
    """None for a file without rows. A file follows `reference`, the largest of its directory, where in doubt."""
    dialect = infer_dialect(content, sample, request, reference.separator if reference else ",")
    if not dialect.head:
        return None
    rows = dialect.sample_rows(0)
    if (
        max(map(len, rows)) == 1
        and "," in dialect.head[0].cells[0]
        and 2 * sum("," in row[0] for row in rows) > len(rows)
    ):
        cells = [row[0].split(",") for row in rows]
        return TextFormat(
            ",", dialect.head[0].start, strips_quotes=True, sample=cells, diagnostics=(QuotedLinesSplit(),)
        )
    if reference and "layout" not in request.options:
        is_table = reference.has_columns and reference.header is not None
        request = replace(request, options=request.options | {"layout": "table" if is_table else "basket"})
    index, has_header, has_columns = _infer_heading(dialect, _omit_absent_entity(dialect, request))
    first, header = dialect.head[index], dialect.head[index].cells if has_header else None
    diagnostics: list[Diagnostic] = (
        [TitleSkipped(first.start)] if index or dialect.has_leading_comments else []
    )
    diagnostics += [HeaderSkipped(first.start + 1)] if has_header and not has_columns else []
    has_units = has_header and has_columns and _is_units_row(dialect, index + 1)
    rows = dialect.sample_rows(index + has_header + has_units) if index or has_header else rows
    if header and has_columns and _has_row_names(header, rows):
        header = ["", *header]
    elif header and has_columns:  # trailing separators make no columns
        header = header[
            : max(n for cells in (header, *rows) for n, cell in enumerate(cells[: len(header)], 1) if cell)
        ]
    last = dialect.head[index + has_units]
    return TextFormat(
        dialect.separator,
        last.end if has_header else first.start,
        header,
        has_columns,
        len(header or first.cells),
        has_units,
        dialect.comment_pattern,
        decimal_mark=dialect.infer_decimal_mark(rows) if has_columns else ".",
        sample=rows,
        diagnostics=tuple(diagnostics),
    )


def _omit_absent_entity(dialect: Dialect, request: ReadRequest) -> ReadRequest:
    """New data may lack the entity column of an earlier reading, which then is no evidence of a header."""
    entity = request.options.get("entity_column") or ""
    cells = {fold_name(cell) for row in dialect.head[:_MAX_TITLE_ROWS] for cell in row.cells}
    if entity != request.earlier.options.get("entity_column") or fold_name(entity) in cells:
        return request
    return replace(request, options=request.options | {"entity_column": None})


def _infer_heading(dialect: Dialect, request: ReadRequest) -> _Heading:
    options, head = request.options, dialect.head
    layout = options.get("layout")
    if (
        dialect.is_numeric
        and dialect.separator == " "
        and layout in (None, "basket")
        and not list_named_columns(options)
    ):
        rows = dialect.sample_rows(0)
        if layout or len(rows[0]) > 3 or not HeaderEvidence(rows[0], rows[1:]).looks_like_columns():
            return _Heading(0, False, False)
    candidates = head[: 1 if "skip_lines" in options else _MAX_TITLE_ROWS]
    named = {fold_name(name) for name in list_named_columns(options)} - {"column1"} or set(
        map(fold_name, list_named_columns(options))
    )
    matches = [
        index for index, row in enumerate(candidates) if named and named <= set(map(fold_name, row.cells))
    ]
    index = matches[0] if matches else _find_likeliest_header(head, len(candidates))
    evidence = HeaderEvidence(head[index].cells, dialect.sample_rows(index + 1))
    if named and layout in (None, "basket") and not (matches and evidence.is_novel):
        _reject_items_as_columns(dialect, request, evidence)
    column = fold_name((request.target or "").partition("=")[0])
    is_target_here = is_label(column) and column in evidence.first and not evidence.uses[column]
    is_target_here = is_target_here and not evidence.has_shifting_values
    is_basket_header = evidence.is_basket_header()
    numbers_lines = (
        named == {"column1"} == set(map(fold_name, list_option_values(options.get("id_column"))))
        and not matches
    )
    numbers_lines = numbers_lines and (layout == "basket" or (layout is None and not evidence.is_rectangular))

    if layout in ("long", "onehot", "table") or (named and not matches and not numbers_lines):
        if not (matches or is_target_here) and evidence.is_data():
            return _Heading(_count_title_rows(head, request), False, True)
        return _Heading(index, True, True)
    if matches or is_basket_header:
        has_slots = any(map(column_names.is_slot_name, head[index].cells))
        is_ragged = not evidence.is_rectangular and (
            layout == "basket" or has_slots or not evidence.fits_columns()
        )
        return _Heading(index, True, bool(named - {evidence.first[0]}) or "where" in options or not is_ragged)
    if layout is None and (is_target_here or evidence.is_header()):
        is_certain = is_target_here or "bins" in options or "where" in options or evidence.is_above_numbers
        if evidence.fits_columns() and (
            evidence.is_rectangular or is_certain or not evidence.has_shifting_values
        ):
            if not is_certain and (evidence.has_shifting_values or evidence.may_be_basket()):
                alternatives: dict[str, ReadOptions] = {
                    "A basket on each line": {"layout": "basket"},
                    "A table with a header": {"layout": "table"},
                }
                raise request.ask("could hold baskets or a table", alternatives)
            return _Heading(index, True, True)
    if evidence.is_above_numbers and len(evidence.body) > 2 and "skip_lines" not in options:
        return _Heading(index, True, evidence.is_rectangular)
    index = _count_title_rows(head, request)
    first, *rest = dialect.sample_rows(index)
    if layout is None and not numbers_lines and HeaderEvidence(first, rest).looks_like_columns():
        alternatives = {
            "An id and an item on each line": {"id_column": "column1", "item_column": f"column{len(first)}"},
            "A table of attributes": {"layout": "table"},
            "A column of 0 and 1 for each item": {"layout": "onehot"},
            "A basket on each line": {"layout": "basket"},
        }
        if not FLAGS.issuperset(map(fold_name, first[1:])):
            del alternatives["A column of 0 and 1 for each item"]
        raise request.ask("has no header, yet its lines look like columns", alternatives)
    return _Heading(index, False, False)


def _reject_items_as_columns(dialect: Dialect, request: ReadRequest, evidence: HeaderEvidence) -> None:
    """A line of a basket file does not become a header by holding an item that an option names as a column."""
    if (
        evidence.is_header()
        or evidence.is_basket_header()
        or (evidence.is_rectangular and not evidence.has_shifting_values and "layout" not in request.options)
    ):
        return
    for name in list_named_columns(request.options):
        is_item = name in request.options.get("ignore_column", []) or evidence.uses[fold_name(name)]
        if is_item and not re.fullmatch(r"column\d+", fold_name(name)):
            raise UsageError(
                f"The data has a basket on each line, so {name!r} is an item and not a column. "
                f"To leave it out, use --missing {shlex.quote(name)} instead."
            )


def _get_head_evidence(head: list[Row], index: int) -> HeaderEvidence:
    return HeaderEvidence(head[index].cells, [row.cells for row in head[index + 1 :]])


def _find_likeliest_header(head: list[Row], candidate_count: int) -> int:
    """Titles and group names are narrower than the header, or are set off by a blank line."""
    width = Counter(len(row.cells) for row in head[len(head) // 3 :]).most_common(1)[0][0]
    scores: list[int] = []
    for index in range(candidate_count):
        evidence = _get_head_evidence(head, index)
        if index and not evidence.is_novel:
            break
        scores.append(sum(map(bool if evidence.is_above_numbers else is_label, evidence.first[1:width])))
        if scores == [width - 1] and width > 2 and evidence.is_above_numbers:
            break
    best = [index for index, score in enumerate(scores) if score == max(scores)]
    gap = _count_detached_rows(head)
    return gap if gap in best and best[:gap] != list(range(gap)) else best[0]


def _count_detached_rows(head: list[Row]) -> int:
    """The number of rows of prose, found nowhere else, above the first blank line."""
    gaps = [index for index, (row, below) in enumerate(pairwise(head), 1) if below.start > row.end]
    if not gaps or gaps[0] > _MAX_TITLE_ROWS or len(gaps) > max(3, len(head) // 10):
        return 0
    is_prose = any(re.search(r"[ :]", cell) for row in head[: gaps[0]] for cell in row.cells)
    return (
        gaps[0]
        if is_prose and all(_get_head_evidence(head, index).is_novel for index in range(gaps[0]))
        else 0
    )


def _count_title_rows(head: list[Row], request: ReadRequest) -> int:
    """Without a header to mark the start of the data, only its wording tells a title from a basket."""
    count = 0 if "skip_lines" in request.options else _count_detached_rows(head)
    cells = [cell for row in head[:count] for cell in row.cells if cell]
    if any(re.search(_TITLE_MARK, cell) for cell in cells):
        return count
    if len(cells) == count > 0 and request.options.get("layout") != "basket":
        alternatives: dict[str, ReadOptions] = {
            "It is a title": {"skip_lines": head[count].start},
            "It is data": {"skip_lines": 0},
        }
        raise request.ask(f"starts with {cells[0]!r}, which could be a title", alternatives)
    return 0


def _is_units_row(dialect: Dialect, index: int) -> bool:
    """Whether row `index` holds only known units or dashes, each above a column of numbers."""
    cells = dialect.head[index].cells if index < len(dialect.head) else []
    if not cells or not all(re.fullmatch(_UNIT, cell.lower()) for cell in cells if cell):
        return False
    evidence = HeaderEvidence(cells, dialect.sample_rows(index + 1))
    columns = [evidence.get_column(position) for position, cell in enumerate(cells) if cell]
    return all(len(column) > 2 and all(re.search(r"\d", cell) for cell in column) for column in columns)


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R leaves the column of its row names out of the header."""
    return (
        all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 2
    )
