"""Find what always holds between the columns of a table."""

from typing import Annotated, Unpack

from rulerank.declaration.command import NON_TABLE_OPTIONS, command, record_stage
from rulerank.declaration.options import RuleResult, Source
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.find_invariants.learning import learn_invariants
lazy from rulerank.invariants.file import InvariantsResult, build_invariants_table
lazy from rulerank.invariants.table import open_table
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata


@command(
    formats=("parquet", "toml"),
    is_scalable=True,
    rejects=(*NON_TABLE_OPTIONS, "entity_column", "bins", "case_sensitive"),
)
def find_invariants(
    data: Source,
    *,
    max_error: Annotated[
        float, Option("Maximum share of an invariant's rows that may be exceptions.", ge=0, le=0.05)
    ] = 0.005,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find what always holds between columns, for `check`.

    It finds formulas, lookups with up to two key columns, orders, and values that imply others.
    The TOML format is for editing by hand.

    Examples:
      rulerank find-invariants orders.csv -o invariants.parquet
      rulerank find-invariants orders.csv -o invariants.toml
    """
    (invariants, types, source), notes = learn_invariants(open_table(data, reading), max_error)
    tables = {str(invariant.statement): invariant.table for invariant in invariants if invariant.table}
    file = RuleFile.from_table(build_invariants_table(invariants), Metadata("invariants", source))
    if_empty = "No column follows from others. `check` can still verify the names and types of the columns."
    return record_stage(file, notes, if_empty, InvariantsResult(types, tables))
