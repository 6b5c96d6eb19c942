"""`learn-interest` in a shell: JSON to a file or a pipe, and a view to a terminal."""

import sys
from dataclasses import replace

from rulerank.commands.learn_interest.command import learn_interest
from rulerank.console.invocation import Invocation
lazy from rulerank.commands.learn_interest.view import build_model_document
lazy from rulerank.inputs.rules import open_rules


def run(invocation: Invocation) -> None:
    file = open_rules(invocation.arguments[0], "rules")
    model = learn_interest.declaration.run(file, **invocation.options)
    if not invocation.is_terminal:
        invocation.write_text([model.to_json()], file)
    if sys.stdout.isatty():
        replace(invocation, output=None).write_view(build_model_document(model))
    invocation.print_summary(*model.notes, *(["-o FILE saves the model"] if invocation.is_terminal else []))
