"""What `find-redescriptions` records in a rule file."""

from typing import ClassVar

from rulerank.rulefile.stage import CommandRecord, Count


class RedescriptionsResult(CommandRecord, frozen=True):
    command: ClassVar = "find-redescriptions"
    min_count: Count
    bits_before: float | None = None  # with --by compression
    bits_after: float | None = None
