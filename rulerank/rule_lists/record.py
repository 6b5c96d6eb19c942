"""What `learn-rules` records in a rule file."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct, field

from rulerank.rulefile.stage import CommandRecord, Count, PositiveCount


class RuleListOptions(CommandRecord, frozen=True):
    """The options that determine the held-out rows."""

    command: ClassVar = "learn-rules"
    holdout: Annotated[float, Meta(ge=0, lt=1)]
    seed: Count


class TheoryGaps(Struct, frozen=True):
    unexplained: Count  # rows of the class without a proof
    contrary: Count  # rows of other classes with a proof


class EditRecord(Struct, frozen=True):
    edit: str
    old: str | None
    new: str | None
    corrected_errors: Count = field(name="errors_mended")


class RuleListResult(CommandRecord, frozen=True, kw_only=True):
    command: ClassVar = "learn-rules"
    theory: dict[str, TheoryGaps] | None = None  # with --explain, by class
    edits: list[EditRecord] | None = None  # with --revise
    correct_count_before: Count | None = field(default=None, name="right_before")  # with --revise
    classes: list[str]
    length: PositiveCount  # including the default rule
    default: str
    held_out: bool
    tested_count: PositiveCount = field(name="tested")
    correct_count: Count = field(name="right")
    majority_class: str = field(name="commonest")
    majority_count: Count = field(name="commonest_right")
    violations: Count

    def __post_init__(self) -> None:
        if self.default not in self.classes:
            raise ValueError(f"default {self.default!r} is not in classes")
