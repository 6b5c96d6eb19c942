"""The measure catalogue and the agreement between measures, as records and as documents."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import isnan
from typing import Any

from rulerank.measures.catalog import MEASURES
from rulerank.measures.declarations import EXTRA_MEASURES
from rulerank.measures.measure import Measure
from rulerank.measures.vocabulary import CRITERIA, DIRECTIONS, NOTATION, PROPERTIES
from rulerank.render.blocks import Block, Column, Heading, Lines, Paragraph, Table
from rulerank.render.document import Document
from rulerank.render.escaping import escape_formula
from rulerank.render.markdown import format_markdown
lazy from rulerank.commands.measures.agreement import MIN_FAMILY_CORRELATION, Agreement

type Record = dict[str, Any]

MEASURE_FIELDS = (
    *("name", "summary", "formula", "range", "at_independence", "direction", "criteria", "properties"),
    *("aliases", "ranks_like", "needs"),
)
PAIR_FIELDS = ("measure", "other", "spearman")
_MAX_DETAILED_MEASURES = 5
_MAX_MATRIX_SIZE = 10
_REQUIREMENTS = {"table": "", "data": "The rows of the data.", "rules": "The other rules."}


def build_measure_record(measure: Measure) -> Record:
    equivalents = (
        name for name, other in MEASURES.items() if other.group == measure.group and other != measure
    )
    fields = measure._asdict() | {"ranks_like": tuple(equivalents)}
    return {name: fields[name] for name in MEASURE_FIELDS}


def build_pair_records(agreement: Agreement) -> list[Record]:
    names, values = agreement.names, agreement.correlations.round(6).tolist()
    rows = [(names[i], names[j], values[i][j]) for i, j in combinations(range(len(names)), 2)]
    return [
        dict(zip(PAIR_FIELDS, (*row[:2], None if isnan(row[2]) else row[2]), strict=True)) for row in rows
    ]


def format_records(records: Sequence[Record], fields: Sequence[str], output_format: str) -> str:
    """Format `records` as "json", "markdown" or "csv"."""
    if output_format == "json":
        return json.dumps(records, indent=2) + "\n"
    if output_format == "markdown":
        columns = [Column(name, [_format_value(entry[name]) for entry in records]) for name in fields]
        return format_markdown(Document([Table(columns)]))
    buffer = io.StringIO()
    rows = [[_format_csv_value(entry[name]) for name in fields] for entry in records]
    csv.writer(buffer, lineterminator="\n").writerows([fields, *rows])
    return buffer.getvalue()


def build_catalog_document(measures: Sequence[Measure]) -> Document:
    """Describe a few measures in detail, or many in three lines each."""
    terms = "; ".join(map(": ".join, NOTATION.items()))
    legend = f"For a rule A => B. {terms}. `--format markdown` explains the rest."
    if len(measures) <= _MAX_DETAILED_MEASURES:
        blocks = [block for measure in measures for block in _build_detail_blocks(measure)]
        return Document([*blocks, Paragraph(legend, "muted")])
    columns = [
        Column("", [measure.name for measure in measures], style="strong"),
        Column("", list(map(_list_summary_lines, measures))),
    ]
    further_names = ", ".join(measure.name for measure in EXTRA_MEASURES)
    hint = f"`rulerank measures NAME` explains one of these, or one of {further_names}."
    return Document([Table(columns), Paragraph([legend, hint], "muted")])


def build_agreement_document(agreement: Agreement) -> Document:
    """Show the correlation matrix. Many measures are first clustered, and one represents each cluster."""
    names, correlations = agreement.names, agreement.correlations
    if len(names) <= _MAX_MATRIX_SIZE:
        return Document([_build_matrix(names, correlations)])
    families = agreement.find_families()
    minima = [
        f"{correlations[family][:, family].min():.2f}" if len(family) > 1 else "" for family in families
    ]
    columns = [
        Column("family", [names[family[0]] for family in families], style="strong"),
        Column("measures", [", ".join(names[index] for index in family) for family in families]),
        Column("least correlation", minima),
    ]
    blocks: list[Block] = [
        Paragraph(
            f"A family ranks this file alike (Spearman {MIN_FAMILY_CORRELATION} or more), so one of each will do."
        ),
        Table(columns),
    ]
    if constant_names := [name for index, name in enumerate(names) if isnan(correlations[index, index])]:
        blocks.append(Paragraph(f"The same for every rule: {', '.join(constant_names)}."))
    indices = [family[0] for family in families[:_MAX_MATRIX_SIZE]]
    matrix = _build_matrix([names[index] for index in indices], correlations[indices][:, indices])
    return Document([*blocks, matrix])


def _build_matrix(names: Sequence[str], correlations: Any) -> Table:
    """Return the lower triangle of `correlations`, with numbered rows and columns."""
    columns = [
        Column("Spearman correlation", [f"{number:>2} {name}" for number, name in enumerate(names, 1)])
    ]
    for number in range(1, len(names)):
        cells = ["tied" if isnan(value) else f"{value:.2f}" for value in correlations[number:, number - 1]]
        columns.append(Column(str(number), [""] * number + cells, is_numeric=True))
    return Table(columns, export_hint="`--format csv` prints every pair.")


def _list_summary_lines(measure: Measure) -> list[str]:
    return [
        measure.summary,
        f"{measure.formula}; range: {measure.range}; at independence: {measure.at_independence}; "
        f"best: {measure.direction}",
        f"{_format_value(measure.criteria)}  {' '.join(measure.properties)}",
    ]


def _build_detail_blocks(measure: Measure) -> Iterator[Block]:
    fields: dict[str, Lines] = {
        name: _format_value(value) for name, value in build_measure_record(measure).items()
    }
    fields |= {
        "direction": DIRECTIONS[measure.direction],
        "criteria": [f"{name}: {CRITERIA[name]}" for name in measure.criteria],
        "properties": [f"{name}: {PROPERTIES[name]}" for name in measure.properties],
        "needs": _REQUIREMENTS[measure.needs],
    }
    shown = {name.replace("_", " "): fields[name] for name in MEASURE_FIELDS[2:] if fields[name]}
    yield Heading(f"{measure.name}: {measure.summary}")
    yield Table([Column("", list(shown), style="muted"), Column("", list(shown.values()))])


def _format_value(value: Any) -> str:
    return ", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)


def _format_csv_value(value: Any) -> str:
    return escape_formula(value) if isinstance(value, str) else _format_value(value)
