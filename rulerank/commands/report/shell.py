"""The output of `report` in a shell."""

from rulerank.commands.report.command import report
from rulerank.console.invocation import Invocation
from rulerank.errors import UsageError


def run(invocation: Invocation) -> None:
    if invocation.is_terminal:
        raise UsageError("HTML is not written to a terminal. Name an output file, as in -o report.html.")
    result = report.declaration.run(*invocation.arguments, **invocation.options)
    invocation.write_text([result.html], *result.files)
    invocation.print_summary(*result.notes)
    for warning in result.warnings:
        invocation.print_warning(warning)
