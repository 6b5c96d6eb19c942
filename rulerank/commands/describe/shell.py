"""`describe` in a shell."""

lazy import json

from rulerank.commands.describe.command import describe
from rulerank.console.invocation import Invocation
lazy from rulerank.commands.describe import data_view, view


def run(invocation: Invocation) -> None:
    description = describe.declaration.run(*invocation.arguments, **invocation.options)
    if invocation.output_format == "json":
        invocation.write_text([json.dumps(description, indent=2, ensure_ascii=False), "\n"])
    elif "stages" in description:
        invocation.write_view(view.build_description_document(description))
    else:
        invocation.write_view(data_view.build_data_document(description))
