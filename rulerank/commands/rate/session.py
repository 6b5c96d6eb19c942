"""A sequence of questions about rules, in which each answer is saved immediately."""

import os

from rulerank.commands.rate.questions import Question, build_question, find_first_unrated, find_largest_family
from rulerank.inputs.ratings_file import RatingsFile, RatingsPath
from rulerank.inputs.rules import SourceRows
from rulerank.model.rule_syntax import Rule
from rulerank.preferences.families import RatingTally, RuleFamilies
from rulerank.preferences.ratings import Rating
from rulerank.wording import format_count


class RatingSession:
    """Alternate `get_next_question` and `record_answer`, until there is no question."""

    def __init__(self, source: SourceRows, path: RatingsPath, user: str, in_order: bool) -> None:
        self._source, self._path, self._user, self._in_order = source, os.fspath(path), user, in_order
        ratings_file = RatingsFile.open_or_create(self._path)
        self.source_record = source.file.meta.source
        self._families = RuleFamilies(source.file, lambda: source.dataset)
        saved_ratings, self._notes = self._families.match_ratings(ratings_file.get_user_ratings(user))
        self._tally = RatingTally(self._families, saved_ratings)
        self._asked_rules = {rating.rule for rating in saved_ratings}
        self._history: list[tuple[Rule, str | None]] = []
        self._initial_count = len(saved_ratings)
        if not os.path.exists(self._path):
            ratings_file.save()  # an unwritable path must fail before the first question

    def get_next_question(self) -> Question | None:
        """Ask about the largest families first, then about the remaining rules in the file's order."""
        state = self._families, self._tally, self._asked_rules
        rule = (
            None if self._in_order else find_largest_family(*state, allow_unmined=self._source.is_available)
        )
        rule = rule or find_first_unrated(*state)
        return rule and build_question(self._families, self._tally, rule)

    def record_answer(self, rule: Rule, label: str | None) -> None:
        """`label` is a key of ANSWERS, or None to skip `rule` until the next run."""
        if label:
            self._save_rating(rule, label)
            self._tally.add_rating(Rating(rule, label))
        self._asked_rules.add(rule)
        self._history.append((rule, label))

    def undo_answer(self) -> bool:
        """Revert the latest answer or skip of this run. Return whether there was one."""
        if not self._history:
            return False
        rule, label = self._history.pop()
        if label:
            self._save_rating(rule, "")
            self._tally.add_rating(Rating(rule, label), -1)
        self._asked_rules.remove(rule)
        return True

    @property
    def progress(self) -> str:
        rating_count = self._initial_count + sum(label is not None for _, label in self._history)
        dismissed = f"{int(self._tally.is_dismissed.sum()):,} of {format_count(len(self._families), 'rules')}"
        return f"{format_count(rating_count, 'ratings')}, dropping {dismissed}"

    @property
    def notes(self) -> list[str]:
        return [*self._source.notes, *self._notes, f"{self._path} holds {self.progress}"]

    def _save_rating(self, rule: Rule, label: str) -> None:
        ratings_file = RatingsFile.open_or_create(self._path)  # reread, to preserve concurrent edits
        ratings_file.set_rating(rule, label, self._user)
        ratings_file.save()
