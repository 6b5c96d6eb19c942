"""What `find-unexpected` records in a rule file."""

from typing import ClassVar, Literal

from msgspec import Struct

from rulerank.beliefs.settings import ViolationSettings
from rulerank.rulefile.stage import CommandRecord, Count

type Verdict = Literal["failed", "untested", "tendency", "held"]


class BeliefVerdict(Struct, frozen=True):
    name: str
    verdict: Verdict
    n_agreeing: Count
    n_cases: Count


class UnexpectedResult(CommandRecord, frozen=True):
    command: ClassVar = "find-unexpected"
    beliefs: list[BeliefVerdict]
    knowledge: str  # see `serialize_beliefs`
    settings: ViolationSettings
