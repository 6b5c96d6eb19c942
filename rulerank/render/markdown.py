"""The Markdown writer."""

from collections.abc import Iterable, Sequence

from rulerank.render.blocks import (
    Block,
    BulletList,
    FindingList,
    Heading,
    Lines,
    Panel,
    Paragraph,
    Table,
    split_lines,
)
from rulerank.render.document import Document
from rulerank.render.escaping import escape_markdown


def format_markdown(document: Document) -> str:
    return "\n".join(filter(None, map(_format_block, document.blocks)))


def format_markdown_table(titles: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a table whose `titles` and cells are Markdown already."""
    return "".join(f"| {' | '.join(row)} |\n" for row in (titles, ["---"] * len(titles), *rows))


def _format_block(block: Block) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {escape_markdown(block.text)}\n"
        case Paragraph():
            return _format_text(block.text) + "\n"
        case BulletList():
            return "".join(f"- {escape_markdown(item)}\n" for item in block.items)
        case FindingList():
            return _format_block(BulletList([finding.sentence for finding in block.findings]))
        case Panel():
            rows = (map(escape_markdown, (bar.label, bar.counts, bar.value)) for bar in block.bars)
            return format_markdown_table([escape_markdown(block.title), "", ""], rows)
        case Table():
            cells = zip(*(map(_format_text, column.cells) for column in block.columns), strict=True)
            table = format_markdown_table([escape_markdown(column.title) for column in block.columns], cells)
            return f"{table}\n{_format_text(block.caption)}\n" if block.caption else table


def _format_text(text: Lines) -> str:
    return " ".join(map(escape_markdown, split_lines(text)))
