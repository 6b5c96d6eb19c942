"""List the catalog of measures."""

from typing import Annotated

lazy import polars as pl

from rulerank.declaration.command import command
from rulerank.declaration.options import Names
from rulerank.option import Option
lazy from rulerank.commands.measures.selection import select_measures
lazy from rulerank.measures.vocabulary import CRITERIA

type MeasureFrame = pl.DataFrame  # evaluated on use, so that reading the signature does not import polars


@command("measures", formats=("table", "csv", "json", "markdown"))
def list_measures(
    *,
    measure: Annotated[Names, Option("Only these measures, separated by commas.", "NAMES")] = (),
    property: Annotated[Names, Option("Only measures with all these properties.", "NAMES")] = (),
    criterion: Annotated[
        Names, Option(f"Only measures that serve these criteria: {', '.join(CRITERIA)}.", "NAMES")
    ] = (),
) -> MeasureFrame:
    """List the measures, or show how their rankings of a rule file agree.

    In a shell, RULES is a rule file, or - for standard input. Without it the catalog is listed, and the
    name of a measure in its place explains that measure.

    Examples:
      rulerank measures --property O1,O5
      rulerank measures rules.parquet --measure lift,phi,leverage
    """
    measures = select_measures(measure or (), property or (), criterion or ())
    return pl.DataFrame([entry._asdict() for entry in measures])
