"""What `find-actions` records in a rule file."""

from typing import Any, ClassVar

from rulerank.rulefile.stage import CommandRecord, Count


class ActionsOptions(CommandRecord, frozen=True):
    command: ClassVar = "find-actions"
    knowledge: str | dict[str, Any] | None = None


class ActionsResult(CommandRecord, frozen=True):
    command: ClassVar = "find-actions"
    min_count: Count
