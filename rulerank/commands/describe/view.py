"""The view of a rule file's description."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from rulerank.render.blocks import Block, Paragraph, Table
from rulerank.render.cells import build_number_column, build_text_column, format_command_line
from rulerank.render.document import Document
from rulerank.wording import format_count

_MAX_HISTOGRAM_ROWS = 10


def build_description_document(description: dict[str, Any]) -> Document:
    blocks: list[Block] = [Paragraph(list(_list_provenance_lines(description)))]
    if ranges := description["ranges"]:
        statistics = zip(*(points.values() for points in ranges.values()), strict=True)
        columns = map(build_number_column, ("least", "median", "greatest"), statistics, strict=True)
        blocks.append(Table([build_text_column("column", ranges), *columns]))
    for key, title in (("sizes", "items"), ("consequents", "consequent"), ("items", "item")):
        if counts := description.get(key):
            blocks.append(_build_histogram(title, description["kind"], counts))
    return Document(blocks)


def _list_provenance_lines(description: dict[str, Any]) -> Iterator[str]:
    source = description["source"]
    origin = "an unknown source" if source is None else source.get("path") or "standard input"
    yield f"{format_count(description['rows'], description['kind'])} from {origin}"
    if source and source.get("sha256"):
        yield f"Source SHA-256: {source['sha256']}"
    if description["search_space"]:
        yield f"Possible rules searched: {sum(description['search_space']):,}"
    if ranking := description["ranking"]:
        yield f"Ranked by {ranking['column']}, {'highest' if ranking['descending'] else 'lowest'} first"
    if source and isinstance(source.get("options"), dict) and source["options"]:
        yield f"Read with {format_command_line('', source['options'])}"
    for number, stage in enumerate(description["stages"], 1):
        yield f"{number}. {format_command_line(stage['command'], stage['options'])}"


def _build_histogram(title: str, unit: str, counts: Mapping[Any, int]) -> Table:
    shown, max_count = dict(islice(counts.items(), _MAX_HISTOGRAM_ROWS)), max(counts.values())
    bar_lengths = [count / max_count for count in shown.values()]
    columns = [
        build_text_column(title, shown),
        build_number_column(unit, shown.values())._replace(bar_lengths=bar_lengths),
    ]
    return Table(columns, f"{len(counts) - len(shown):,} more" if len(shown) < len(counts) else "")
