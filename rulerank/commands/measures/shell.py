"""`measures` in a shell, where it also correlates the rankings of a rule file."""

import os
from typing import Annotated, Any

from rulerank.console.invocation import Invocation
from rulerank.declaration.options import SourceData, SourceWhere
from rulerank.errors import UsageError
from rulerank.measures.vocabulary import CRITERIA, PROPERTIES
from rulerank.option import Option
from rulerank.wording import format_count
lazy from rulerank.commands.measures import view
lazy from rulerank.commands.measures.agreement import compute_agreement
lazy from rulerank.commands.measures.manual_page import format_manual_page
lazy from rulerank.commands.measures.selection import select_measures
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.measures.catalog import get_measure, split_names

EPILOG = "\b\nProperties:\n" + "\n".join(f"  {name:<11} {text}" for name, text in PROPERTIES.items())


def run(
    invocation: Invocation,
    rules: Annotated[str | None, Option(is_path=True)] = None,
    *,
    data: SourceData = None,
    where: SourceWhere = None,
) -> None:
    filters = dict(invocation.options)
    if rules and get_measure(rules) and not os.path.exists(rules):
        rules, filters["measure"] = None, (rules, *filters.get("measure", ()))
    if rules is not None:
        _write_agreement(invocation, rules, select_rows(data, where), filters)
    elif data is not None or where is not None:
        raise UsageError("--data and --where require a rule file. Name one, or - for standard input.")
    else:
        _write_catalog(invocation, filters)


def _write_agreement(invocation: Invocation, rules: str, data: Any, filters: dict[str, Any]) -> None:
    agreement = compute_agreement(rules, data=data, **filters)
    file = agreement.file
    if invocation.output_format == "table":
        invocation.write_view(view.build_agreement_document(agreement), file)
    else:
        text = view.format_records(
            view.build_pair_records(agreement), view.PAIR_FIELDS, invocation.output_format
        )
        invocation.write_text([text], file)
    sample = f"a sample of {agreement.sample_size:,} of " if agreement.sample_size < len(file) else ""
    summary = f"compared {len(agreement.names)} rankings of {sample}{format_count(len(file), file.meta.kind)}"
    invocation.print_summary(*agreement.notes, summary)


def _write_catalog(invocation: Invocation, filters: dict[str, Any]) -> None:
    measures = select_measures(**filters)
    if invocation.output_format == "markdown":
        invocation.write_text([format_manual_page(measures)])
    elif invocation.output_format != "table":
        records = list(map(view.build_measure_record, measures))
        invocation.write_text([view.format_records(records, view.MEASURE_FIELDS, invocation.output_format)])
    elif measures:
        invocation.write_view(view.build_catalog_document(measures))
    criteria = map(str.lower, split_names(filters.get("criterion", ())))
    descriptions = [f"{name}: {CRITERIA[name]}" for name in criteria]
    invocation.print_summary(format_count(len(measures), "measures"), *descriptions)
