"""What `find-simpson` records in a rule file."""

from typing import ClassVar

from rulerank.rulefile.stage import CommandRecord, Count


class SimpsonResult(CommandRecord, frozen=True):
    command: ClassVar = "find-simpson"
    examined: Count
