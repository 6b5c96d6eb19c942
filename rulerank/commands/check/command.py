"""Name the rows of new data that violate invariants, rules or beliefs."""

from contextlib import nullcontext
from typing import Annotated, Any, Unpack

lazy import numpy as np

from rulerank.declaration.command import command, record_stage
from rulerank.declaration.options import RuleResult, Source
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.check.record import CheckResult
lazy from rulerank.commands.check.sources import scan_data
lazy from rulerank.commands.check.verdicts import build_verdicts, find_failures
lazy from rulerank.commands.check.view import format_outcome, list_caveats
lazy from rulerank.execution.resources import current_resources, using_resources
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata


@command(formats=("parquet", "csv", "json", "markdown"), is_scalable=True)
def check(
    invariants: Source,
    *,
    data: Annotated[Any, Option("The data to check.", is_path=True, is_recorded=False)],
    max_violations: Annotated[
        int | None,
        Option("Fail every invariant that has more violations than this, and list all violations.", ge=0),
    ] = None,
    alpha: Annotated[
        float | None,
        Option(
            "Risk of a false failure, for invariants that may have exceptions.", default="0.04", gt=0, le=1
        ),
    ] = None,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Name the rows of new data that violate invariants, and exit with status 3 if the gate fails.

    INVARIANTS is the output of find-invariants, any file of rules, or a knowledge file with exact beliefs.
    A strict invariant fails on one violation, and any other if its violations became significantly more
    frequent, so a few rows can be listed with exit status 0. A missing or retyped column also fails.
    Markdown is a summary.

    The last stage in the result's metadata has "passed", and "verdicts" with one entry for each invariant.

    Examples:
      rulerank check invariants.parquet --data new.csv -o violations.csv
      rulerank check beliefs.toml --data new.csv --format markdown
    """
    if max_violations is not None and alpha is not None:
        raise UsageError("--alpha cannot be combined with --max-violations, which replaces the test.")
    if isinstance(invariants, str) and isinstance(data, str) and invariants == data == "-":
        raise UsageError("Only one of the invariants and --data can be standard input.")
    with nullcontext() if current_resources.get() else using_resources():
        scan, is_rule_file = scan_data(invariants, data, reading)
    has_failed = find_failures(scan, alpha or 0.04, max_violations)
    # Exceptions at an invariant's known rate would hide the broken rows.
    has_no_exceptions = np.array([not e.exception_count for e in scan.expectations], bool)
    is_listed = has_failed | has_no_exceptions | (is_rule_file or max_violations is not None)
    verdicts = build_verdicts(scan, has_failed, is_listed)
    has_passed = not (scan.column_failures or has_failed.any())
    result = CheckResult(has_passed, scan.row_count, scan.id_columns, verdicts)
    file = RuleFile(scan.build_parts(is_listed), scan.columns, Metadata("violations"))
    return record_stage(file, [format_outcome(result), *scan.notes, *list_caveats(result)], result=result)
