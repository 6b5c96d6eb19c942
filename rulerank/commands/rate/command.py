"""Rate rules interactively."""

from typing import Annotated

from rulerank.declaration.command import command
from rulerank.declaration.options import FilePath, Source, SourceData, SourceWhere, User
from rulerank.option import Option
lazy from rulerank.commands.rate.session import RatingSession
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.inputs.rules import SourceRows, open_rules

# Evaluated on use, so that reading the signature does not import numpy.
type SessionResult = RatingSession


@command(formats=())
def rate(
    rules: Source,
    *,
    ratings: Annotated[FilePath, Option("The CSV file to save to, and to resume from.", is_path=True)],
    in_order: Annotated[bool, Option("Ask in the file's order, not the largest families first.")] = False,
    user: User = None,
    data: SourceData = None,
    where: SourceWhere = None,
) -> SessionResult:
    """Rate rules in the terminal, one key for each.

    Every answer is saved immediately, and the next run resumes from there. `filter --ratings` drops the
    dismissed rules, and `learn-interest` learns from the ratings.

    Example: rulerank mine titanic.csv --target survived | rulerank rate --ratings ratings.csv
    """
    source = SourceRows(open_rules(rules, "rules"), select_rows(data, where))
    return RatingSession(source, ratings, (user or "").strip(), in_order)
