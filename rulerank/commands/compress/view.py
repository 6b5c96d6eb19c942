"""The remark about a code table. Its rows are presented as plain itemsets."""

from rulerank.commands.compress.record import CompressResult
from rulerank.render.phrases import format_bit_saving
from rulerank.rulefile.file import RuleFile


def build_remarks(file: RuleFile) -> list[str]:
    if not file.meta.has_run(CompressResult):
        return []
    result = file.meta.get_result(CompressResult)
    return [format_bit_saving("data", result.standard_bits, result.bits)]
