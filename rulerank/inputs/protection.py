"""Prevents an output from overwriting an input, or the source data of an input."""

import os
from collections.abc import Container, Iterable

from rulerank.errors import InputError, UsageError
from rulerank.inputs.rules import find_intact_source, open_rules
from rulerank.inputs.source_paths import list_source_paths
from rulerank.rulefile.file import RuleFile

FilePath = str | os.PathLike[str]


def protect_inputs(
    output: FilePath, inputs: Iterable[FilePath | RuleFile], replaceable: Container[FilePath] = ()
) -> None:
    """Reject an output that would overwrite one of these files, a rule file's source, or a data directory.

    Only rule files that are named as `replaceable` may be written over.
    """
    exists = os.path.isfile(output)
    is_rule_file = exists and _try_open_rules(output) is not None
    paths: list[FilePath] = []
    for source in inputs:
        file = source if isinstance(source, RuleFile) else _try_open_rules(source) if exists else None
        if file is not None and not is_rule_file:
            paths += list_source_paths(file.source, file.directories)
            if exists and os.path.basename(output) == os.path.basename(file.source.path or ""):
                paths += filter(None, [find_intact_source(file)])  # which also searches ancestor directories
        paths += [] if isinstance(source, RuleFile) else [source]
    for path in paths:
        if os.path.isdir(path) and os.path.realpath(output).startswith(os.path.realpath(path) + os.sep):
            raise UsageError(f"{output} is inside {path}, which is read as data. Write it somewhere else.")
        is_same_file = exists and os.path.isfile(path) and os.path.samefile(path, output)
        if is_same_file and not (is_rule_file and path in replaceable):
            raise UsageError(f"{output} is an input, and would be lost. Write to another name.")


def _try_open_rules(path: FilePath) -> RuleFile | None:
    try:
        return open_rules(path) if os.path.isfile(path) else None
    except InputError:
        return None
