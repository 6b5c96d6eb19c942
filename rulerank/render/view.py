"""The document for any rule file."""

import numpy as np
import pyarrow as pa

from rulerank.render.blocks import Block, Column, FindingList, Paragraph, Priority, Table
from rulerank.render.cells import format_cell
from rulerank.render.document import Document
from rulerank.render.finders import FinderView, find_view, get_display_rows, validate_view_columns
from rulerank.render.printable import to_printable
from rulerank.rulefile.file import RuleFile
from rulerank.wording import format_count

DEFAULT_ROW_LIMIT = 40
SIDE_TITLES = {"antecedent": "if", "consequent": "then"}
EXPORT_HINT = "`show --format csv` prints every column."
_HIDDEN_RULE_COLUMNS = {"n_antecedent", "n_consequent", "n_total", "support"}


def build_document(file: RuleFile, limit: int = DEFAULT_ROW_LIMIT) -> Document:
    """Return the first `limit` rows in the view of their finder, or else as a table."""
    if not len(file):
        return Document([Paragraph(f"No {file.meta.kind}.")])
    shown = file.take(np.arange(limit)) if len(file) > limit else file
    finder_view = find_view(file)
    blocks: list[Block] = _build_finder_blocks(shown, finder_view) if finder_view else [_build_table(shown)]
    if shown is not file:
        hint = "" if file.meta.ranking else " `select-top-k` picks the best;"
        row_count = format_count(len(file), file.meta.kind)
        blocks.append(
            Paragraph(f"The first {limit} of {row_count}.{hint} `show --limit N` prints more.", "muted")
        )
    return Document(blocks)


def _build_finder_blocks(file: RuleFile, finder_view: FinderView) -> list[Block]:
    validate_view_columns(file)
    blocks: list[Block] = [*finder_view.build_overview(file)]
    if finder_view.build_tables:
        blocks += finder_view.build_tables(file)
    else:
        blocks.append(
            FindingList([finder_view.build_finding(row, file.meta) for row in get_display_rows(file)])
        )
    if remarks := finder_view.build_remarks(file):
        blocks.append(Paragraph(remarks))
    return blocks


def _build_table(file: RuleFile) -> Table:
    """Of the four counts of a rule, show only those of its confidence, as in "45 of 60"."""
    meta, table = file.meta, to_printable(file.table())
    ranking_columns = {meta.ranking.column} if meta.ranking else set()
    hidden_columns = (_HIDDEN_RULE_COLUMNS if meta.kind == "rules" else {"n_total"}) - ranking_columns
    priorities = dict.fromkeys(["n_both", *(meta.stages[-1].columns if meta.stages else ())], Priority.HIGH)
    priorities |= dict.fromkeys([*file.sides, *ranking_columns], Priority.REQUIRED)
    cells = {name: list(map(format_cell, table[name].to_pylist())) for name in file.columns}
    if meta.kind == "rules":
        cells["n_both"] = list(map("{} of {}".format, cells["n_both"], cells["n_antecedent"], strict=True))
    titles = SIDE_TITLES | {"n_both": "rows"}
    columns = [
        Column(
            titles.get(field.name, field.name),
            cells[field.name],
            is_numeric=pa.types.is_integer(field.type) or pa.types.is_floating(field.type),
            priority=priorities.get(field.name, Priority.NORMAL),
        )
        for field in table.schema
        if field.name not in hidden_columns
    ]
    return Table(columns, export_hint=EXPORT_HINT)
