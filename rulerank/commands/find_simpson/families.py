"""Run the searches, and group their reversals into families for multiple-testing correction."""

import polars as pl

from rulerank.commands.find_simpson.rates import ReversalCriteria, ReversalTables
from rulerank.commands.find_simpson.rules import examine_rules
from rulerank.commands.find_simpson.search import ITEM_LIST, RateSearch
from rulerank.commands.find_simpson.specification import MAX_NAMED_VALUES, SearchSpecification
from rulerank.commands.find_simpson.trends import TrendSearch
from rulerank.errors import LimitError
from rulerank.model.conditions import resolve_column
from rulerank.model.ragged import Mask
from rulerank.rulefile.file import RuleFile


def search_data(
    spec: SearchSpecification, within: str | None, criteria: ReversalCriteria
) -> list[list[ReversalTables]]:
    """Search all rows, then those of each value of the column `within`. Rates and trends are two families."""
    dataset = spec.dataset
    column = None if within is None else dataset.columns[resolve_column(within, dataset, "--within")]
    values = column.names if column else []
    if len(values) > MAX_NAMED_VALUES:
        raise LimitError(
            f"--within {within} has {len(values):,} values, and the limit is {MAX_NAMED_VALUES}. "
            "Name a coarser column."
        )
    data = dataset.transactions
    families: dict[RateSearch | TrendSearch, list[ReversalTables]] = {
        RateSearch(spec, 1 + len(values)): [],
        TrendSearch(spec): [],
    }
    for part, items in enumerate([[], *([value] for value in values)]):
        rows: Mask | slice = column.codes == part - 1 if column and part else slice(None)
        total = int(data.counts[data.codes[items[0]]]) if items else data.total
        for search, family in families.items():
            family += [_add_scope(result, total, part, items) for result in search.run(criteria, rows)]
    return [family for family in families.values() if family]


def search_rules(
    spec: SearchSpecification,
    rules: RuleFile,
    has_named_cause: bool,
    has_named_outcome: bool,
    criteria: ReversalCriteria,
) -> list[list[ReversalTables]]:
    """Return one family: the reversals of those `rules` that contain a named cause and outcome, if any."""
    causes = spec.causes if has_named_cause else {}
    outcomes = spec.outcomes if has_named_outcome else {}
    result = examine_rules(spec, *rules.item_sets(), causes, outcomes, criteria)
    return [[_add_scope(result, spec.dataset.transactions.total, 0, [])]]


def _add_scope(result: ReversalTables, total: int, part: int, within: list[str]) -> ReversalTables:
    """Record which rows were searched, and convert `retained` from a count to a fraction of their `total`."""
    fraction = result.reversals["retained"].to_numpy() / total
    frame = result.reversals.with_columns(retained=fraction, part=part, within=pl.lit(within, ITEM_LIST))
    return ReversalTables(frame, result.comparison_count)
