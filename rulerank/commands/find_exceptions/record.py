"""What `find-exceptions` records in a rule file."""

from typing import ClassVar

from rulerank.rulefile.stage import CommandRecord, Count


class ExceptionsResult(CommandRecord, frozen=True):
    command: ClassVar = "find-exceptions"
    common_rules: Count
    tests: Count
    max_length: Count | None = None  # absent in format 1
