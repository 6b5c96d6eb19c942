"""Examine input rules: compare the antecedent's rows with the others, within each confounder's strata."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rulerank.commands.find_simpson.rates import ReversalCriteria, ReversalTables, collect_reversals
from rulerank.commands.find_simpson.specification import Role, SearchSpecification
from rulerank.errors import LimitError
from rulerank.model.items import format_value_item, get_negated_item, negate_item
from rulerank.model.ragged import Ints, Mask, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.runtime import parallel_map, report_progress
from rulerank.search.counting import ItemsetIndex

MAX_COMPARISONS = 200_000_000
_RULES_PER_BATCH = 1 << 17


def examine_rules(
    spec: SearchSpecification,
    sides: list[RaggedArray],
    names: list[str],
    causes: Role,
    outcomes: Role,
    criteria: ReversalCriteria,
) -> ReversalTables:
    """Column `rule` indexes the rules. A non-empty `causes` or `outcomes` skips rules that lack them."""
    dataset = spec.dataset
    # The absence of a value that no row has holds exactly where the column is not missing.
    known_items = {
        name: negate_item(format_value_item(name, ""))
        for name, column in dataset.columns.items()
        if column.codes.min() < 0
    }
    data = dataset.materialize_items([*names, *known_items.values()])
    variable_names = [data.attributes.get(name) or get_negated_item(name) or name for name in names]
    is_selected = np.ones(len(sides[0]), bool)
    for side, role in zip(sides, (causes, outcomes), strict=True):
        if role:
            is_selected &= _contains_marked_item(side, _mark_role_items(spec, role, names, variable_names))
    rules = np.flatnonzero(is_selected)
    if len(rules) * len(spec.confounders) > MAX_COMPARISONS:
        raise LimitError(
            f"{len(rules):,} rules by {len(spec.confounders):,} confounders is more than "
            f"{MAX_COMPARISONS:,} comparisons. Filter the rules, or set --confounder."
        )
    codes = np.array([data.codes[name] for name in names], np.int64)
    known_codes = np.array(
        [data.codes[known_items[name]] if name in known_items else -1 for name in variable_names], np.int64
    )
    roots = [spec.get_hierarchy_level(variable_name)[0] for variable_name in variable_names]
    related_names = [(frozenset([root]), frozenset(data.ancestors.get(root, ()))) for root in roots]

    def scan(index: ItemsetIndex, totals: Ints, items: RaggedArray, nodes: Ints, confounder: int) -> Any:
        variable, reversal_filter = spec.variables[confounder], criteria.create_filter()
        has_conflict = np.array([variable.overlaps(*related) for related in related_names], bool)
        is_eligible = ~_contains_marked_item(items, has_conflict)
        if is_eligible.any():
            largest = np.argmax(variable.sizes)
            counts = np.zeros((len(variable.sizes), len(totals)), np.int64)
            for level in np.flatnonzero(variable.sizes):
                if level != largest:
                    counts[level] = index.count_within(variable.codes == level)
            counts[largest] = totals - counts.sum(0)
            reversal_filter.scan_rules(counts[:-1], nodes[is_eligible], confounder)
        return reversal_filter

    def scan_batches() -> Iterator[Any]:
        for start in range(0, len(rules), _RULES_PER_BATCH):
            report_progress("Examining rules", start / len(rules))
            batch = rules[start : start + _RULES_PER_BATCH]
            antecedents, consequents = (side.take(batch) for side in sides)
            index = ItemsetIndex(data)
            cells = [
                index.add(x.union(y))
                for x in _list_item_and_known_codes(antecedents, codes, known_codes)
                for y in _list_item_and_known_codes(consequents, codes, known_codes)
            ]
            scan_confounder = partial(
                scan,
                index,
                index.count_nodes(),
                antecedents.union(consequents),
                np.column_stack([batch, *cells]),
            )
            yield from parallel_map(scan_confounder, spec.confounders)

    reversals, comparison_count = collect_reversals(scan_batches(), criteria)
    reversals = reversals.rename({"x": "rule"}).drop("y")
    antecedents, consequents = (side.take(reversals["rule"].to_numpy()) for side in sides)
    keys = _compute_ranking_keys(spec, data, antecedents, consequents, variable_names)
    return ReversalTables(reversals.with_columns(**keys), comparison_count)


def _list_item_and_known_codes(
    side: RaggedArray, codes: Ints, known_codes: Ints
) -> tuple[RaggedArray, RaggedArray]:
    """Return the items of `side`, and the items that mark the rows in which its columns are not missing."""
    return side.recode(codes), side.recode(known_codes)


def _contains_marked_item(sets: RaggedArray, is_marked: Mask) -> Mask:
    return np.bincount(sets.row_indices[is_marked[sets.codes]], minlength=len(sets)) > 0


def _mark_role_items(
    spec: SearchSpecification, role: Role, names: list[str], variable_names: list[str]
) -> Mask:
    variables = spec.variables
    role_columns = {variables[index].name for index, levels in role.items() if not levels}
    role_items = {variables[index].levels[level][0] for index, levels in role.items() for level in levels}
    pairs = zip(names, variable_names, strict=True)
    return np.array([variable in role_columns or name in role_items for name, variable in pairs], bool)


def _compute_ranking_keys(
    spec: SearchSpecification,
    data: Transactions,
    antecedents: RaggedArray,
    consequents: RaggedArray,
    variable_names: list[str],
) -> dict[str, Any]:
    """Return the keys that `rank_findings` groups and sorts by. Rules on the same columns form one group."""
    hierarchy_levels = [spec.get_hierarchy_level(variable_name) for variable_name in variable_names]
    root_ids = np.unique([root for root, _ in hierarchy_levels], return_inverse=True)[1]
    items, columns = antecedents.union(consequents), spec.dataset.columns
    depth = np.array([depth for _, depth in hierarchy_levels], np.int64)
    binary_columns = {
        name: index for index, (name, column) in enumerate(columns.items()) if len(column.names) == 2
    }
    order = np.array([binary_columns.get(variable_name, np.nan) for variable_name in variable_names])
    x, y = (order[side.codes[side.offsets[:-1]]] for side in (antecedents, consequents))
    itemset_index = ItemsetIndex(data)
    return {
        "pair": pl.Series(itemset_index.add(items.recode(root_ids))),
        "depth": np.bincount(items.row_indices, depth[items.codes], len(items)).astype(np.int64),
        "backward": (items.sizes == 2) & (x > y),
        "length": items.sizes,
    }
