"""`score` in a shell, whose help lists the measures."""

from rulerank.commands.score.command import score
from rulerank.console.invocation import Invocation
from rulerank.measures.catalog import MEASURES

EPILOG = f"Measures, which `rulerank measures` explains: {', '.join(MEASURES)}."


def run(invocation: Invocation) -> None:
    invocation.protect_inputs(may_replace_rules=True)
    invocation.write_rules(score.declaration.run(*invocation.arguments, **invocation.options))
