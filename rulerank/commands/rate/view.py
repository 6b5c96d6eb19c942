"""The view of one question of `rate`."""

from rulerank.commands.rate.questions import Question
from rulerank.model.provenance import SourceRecord
from rulerank.preferences.ratings import ANSWERS
from rulerank.render.blocks import Block, Column, Heading, Paragraph, Table
from rulerank.render.document import Document, build_rate_panel
from rulerank.render.phrases import format_conditions, format_percent, mark_basket_items
from rulerank.wording import format_count

SKIP, UNDO, QUIT = "s", "u", "q"


def build_question_document(question: Question, progress: str, source: SourceRecord | None) -> Document:
    candidate = question.subject
    has_unknown_outcomes = source and candidate.n_total < (source.transaction_count or 0)
    baseline_label = "where the outcome is known" if has_unknown_outcomes else "in all rows"
    antecedent = mark_basket_items(list(candidate.rule.antecedent), source)
    rates = [
        (f"when {format_conditions(antecedent)}", candidate.n_both, candidate.n_antecedent),
        (baseline_label, candidate.n_consequent, candidate.n_total),
    ]
    blocks: list[Block] = [
        Paragraph(["", progress], "muted"),
        Heading(str(candidate.rule)),
        build_rate_panel("", rates),
    ]
    if question.unrated_member_count:
        summary = (
            f"Its family has {format_count(question.unrated_member_count, 'longer rules')} still open, "
            f"{question.similar_member_count:,} with about the same confidence. The commonest:"
        )
        examples = [
            f"  {format_percent(example.n_both, example.n_antecedent):>5}  {example.rule}"
            for example in question.examples
        ]
        blocks.append(Paragraph([summary, *examples]))
    key_columns = [
        Column("", [answer.key for answer in ANSWERS.values()], style="strong"),
        Column("", list(ANSWERS)),
        Column("", [answer.description for answer in ANSWERS.values()], style="muted"),
    ]
    return Document([*blocks, Table(key_columns, f"{SKIP}  skip    {UNDO}  undo    {QUIT}  quit")])
