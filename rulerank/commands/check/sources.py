"""Open the argument of `check`, and apply it to the data."""

import os
from collections.abc import Mapping
from typing import Any

from rulerank.commands.check.table_scan import open_streamed_table, scan_table
from rulerank.commands.check.violations import Scan
from rulerank.errors import InputError
from rulerank.inputs.rules import open_rules
from rulerank.invariants.file import InvariantSet, decode_document, decode_file
from rulerank.model.read_options import ReadOptions
from rulerank.rulefile.read import NotRulesError
lazy from rulerank.commands.check.belief_scan import scan_beliefs
lazy from rulerank.commands.check.rule_scan import scan_rules
lazy from rulerank.inputs.knowledge_file import read_toml
lazy from rulerank.knowledge.document import parse_knowledge


def scan_data(source: Any, data: Any, options: ReadOptions) -> tuple[Scan, bool]:
    """Return the scan, and whether `source` is a file of rules."""

    def scan_invariants(invariant_set: InvariantSet) -> Scan:
        return scan_table(open_streamed_table(data, options, invariant_set.source), invariant_set)

    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if isinstance(source, Mapping) or path.lower().endswith(".toml"):
        document = read_toml(path) if path else source
        if "invariants" in document:
            return scan_invariants(decode_document(document, path or "The invariants")), False
        return scan_beliefs(parse_knowledge(document, path or "The knowledge"), data, options), False
    try:
        file = open_rules(source, "invariants", "rules")
    except NotRulesError as error:
        raise InputError(
            f"{path or 'The frame'} holds neither invariants nor rules. Give the data as --data, and as the "
            "argument a file that `rulerank find-invariants` wrote, or a .toml file."
        ) from error
    if file.meta.kind == "rules":
        return scan_rules(file, data, options), True
    return scan_invariants(decode_file(file)), False
