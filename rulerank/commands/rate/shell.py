"""The terminal dialogue of `rate`."""

from collections.abc import Iterator
from typing import TextIO

lazy from rich.console import Console

from rulerank.commands.rate.command import rate
from rulerank.console.invocation import Invocation
lazy from rulerank.commands.rate.session import RatingSession
lazy from rulerank.commands.rate.view import QUIT, SKIP, UNDO, build_question_document
lazy from rulerank.console.keyboard import open_terminal, read_keys
lazy from rulerank.console.progress import hide_progress
lazy from rulerank.preferences.ratings import ANSWERS


def run(invocation: Invocation) -> None:
    hint = "Add a rating column to the output of `rulerank show --format csv` instead."
    with open_terminal(hint) as terminal:
        session = rate.declaration.run(*invocation.arguments, **invocation.options)
        with read_keys(terminal) as keys:
            is_complete = _run_dialogue(session, terminal, keys)
    status = "nothing is left to ask" if is_complete else "run this again to go on"
    invocation.print_summary(*session.notes, status)


def _run_dialogue(session: RatingSession, terminal: TextIO, keys: Iterator[str]) -> bool:
    """Return True if no question is left, and False if the user quit."""
    labels = {answer.key: label for label, answer in ANSWERS.items()}
    console = Console(file=terminal, markup=False, emoji=False, highlight=False)
    while question := session.get_next_question():
        hide_progress()
        console.print(build_question_document(question, session.progress, session.source_record))
        console.print("> ", end="")
        key = next((key for key in keys if key in (*labels, SKIP, UNDO, QUIT)), QUIT)
        if key == QUIT:
            console.print("quit")
            return False
        if key == UNDO:
            console.print("undone" if session.undo_answer() else "nothing to undo")
        else:
            session.record_answer(question.subject.rule, labels.get(key))
            console.print(labels.get(key, "skipped"))
    return True
