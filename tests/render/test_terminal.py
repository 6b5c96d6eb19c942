import pytest
from rich.console import Console

from rulerank.commands.rate.questions import CountedRule, Question
from rulerank.commands.rate.view import build_question_document
from rulerank.model.provenance import ColumnEncoding, SourceRecord
from rulerank.model.rule_syntax import Rule
from rulerank.render.blocks import (
    BulletList,
    Column,
    Finding,
    FindingList,
    Heading,
    Paragraph,
    Priority,
    Table,
)
from rulerank.render.document import Document, build_rate_panel
from rulerank.render.escaping import escape_formula, unescape_formula
from rulerank.render.markdown import format_markdown
from rulerank.render.phrases import format_number


def render_text(view, width=80):
    console = Console(width=width)
    with console.capture() as capture:
        console.print(view)
    return capture.get()


@pytest.mark.parametrize(
    ("number", "text"),
    [(2226 / 2227, "0.9996"), (1 - 3e-7, "0.9999997"), (1.0, "1.00"), (0.9994, "0.999"), (2e-9, "2.00e-09")],
)
def test_numbers_never_round_to_zero_or_one(number, text):
    assert format_number(number) == text


def test_a_wrapped_cell_is_indented_and_numbers_stay_on_the_right():
    table = Document(
        [Table([Column("if", ["colour=red, size=large", "tea"]), Column("rows", ["1", "22"], True)])]
    )
    lines = [line.rstrip() for line in render_text(table, 20).splitlines()[2:]]
    assert lines == ["colour=red,        1", "  size=large", "tea               22"]


@pytest.mark.parametrize(("columns", "words"), [([], "when e=mc2"), (["e"], "when e is mc2")])
def test_a_question_reads_an_equals_sign_only_in_tables(columns, words):
    question = Question(CountedRule(Rule(("e=mc2",), ("tea",)), 1, 2, 3, 4), 0, 0, [])
    source = SourceRecord(bins=dict.fromkeys(columns, ColumnEncoding("category")))
    assert words in render_text(build_question_document(question, "", source))


@pytest.mark.parametrize("width", [30, 60, 100, 400])
def test_wide_table_is_one_table_and_names_omitted_columns(width):
    titles = [f"score{letter}" for letter in "ABCDEFGH"]
    columns = [
        Column("if", ["bread, tea"]),
        *(Column(title, ["0.123"], is_numeric=True) for title in titles),
        Column("rank", ["1"], is_numeric=True, priority=Priority.REQUIRED),
    ]
    lines = render_text(Document([Table(columns)]), width).splitlines()
    assert sum(line.startswith("─") for line in lines) == 1
    assert max(map(len, lines)) <= width
    assert lines[0].split()[-1] == "rank"
    assert all("".join(lines).count(title) == 1 for title in titles)
    assert ("omitted" in "".join(lines)) == (width < 100)


def test_titles_wrap_before_a_column_is_omitted():
    table = Table([Column("if", ["tea"]), Column("fisher_p_layered", ["0.01"], is_numeric=True)])
    assert render_text(Document([table]), 15).split()[:3] == ["fisher_p_", "if", "layered"]


def test_writers_escape_user_text_in_every_block():
    text = "[red]<b>|\x1b\n"
    panel = build_rate_panel(text, [(text, 1, 2)])
    table = Table([Column(text, [text])], text)
    findings = FindingList([Finding(text, [panel], text, [[text]])])
    document = Document([Heading(text), Paragraph(text), BulletList([text]), table, panel, findings])
    assert render_text(document).count(r"[red]<b>|\x1b\n") == 13
    assert format_markdown(document).count(r"\[red\]\<b\>\|\x1b\n") == 9


@pytest.mark.parametrize("text", ["=1+1", " @x", "\tx", "'=1", "''-1", "'tea", "tea", ""])
def test_formula_escaping_is_reversible(text):
    escaped = escape_formula(text)
    assert not escaped.lstrip(" ").startswith(tuple("=+-@\t"))
    assert unescape_formula(escaped) == text
