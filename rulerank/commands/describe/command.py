"""Describe data or a rule file."""

from typing import Annotated, Any, Unpack

from rulerank.declaration.command import command
from rulerank.declaration.options import KnowledgeFile, Source, Target, Taxonomy
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.describe.data import describe_data
lazy from rulerank.commands.describe.rule_file import describe_rule_file
lazy from rulerank.inputs.rules import open_rules_or_data
lazy from rulerank.rulefile.file import RuleFile


@command(formats=("table", "json"), rejects=())
def describe(
    rules_or_data: Source,
    *,
    target: Annotated[
        Target, Option("Read data as `mine --target` would, and rank the columns for it.", "NAME")
    ] = None,
    taxonomy: Taxonomy = None,
    knowledge: KnowledgeFile = None,
    **reading: Unpack[ReadOptions],
) -> dict[str, Any]:
    """Describe the contents of data or a rule file, and how it was read or made.

    The description is JSON-serializable. Only that of a rule file has the key "stages".

    Example:
      rulerank describe sales.csv --id-column invoice --item-column product
    """
    if knowledge is not None and not target:
        raise UsageError("--knowledge applies to the ranking of columns. Give --target.")
    opened = open_rules_or_data(rules_or_data)
    if not isinstance(opened, RuleFile):
        return describe_data(opened, target=target, taxonomy=taxonomy, knowledge=knowledge, **reading)
    if target or taxonomy or any(reading.values()):
        raise UsageError("The input is a rule file, and reading options apply only to data. Remove them.")
    return describe_rule_file(opened)
