"""What `compress` records in a rule file."""

from typing import ClassVar

from rulerank.rulefile.stage import CommandRecord


class CompressResult(CommandRecord, frozen=True):
    command: ClassVar = "compress"
    bits: float
    standard_bits: float
