"""The counts of both files' rules in one period: from its file, from its data, or bounded by its thresholds."""

import math
from collections import Counter

import numpy as np
from msgspec import structs

from rulerank.commands.compare.period import DataLoader, PeriodCounts, PeriodRows
from rulerank.model.items import fold_name
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Ints, Mask, RaggedArray
from rulerank.model.transactions import MAX_TOTAL
from rulerank.ranking.lookup import RuleLookup
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import STORED_ITEMS
from rulerank.search.counting import count_itemsets, count_rules, create_empty_sets
from rulerank.search.record import MineOptions, MineResult
from rulerank.search.recount import includes_unknown_outcomes
from rulerank.stats.contingency import ContingencyTables

_ITEM_DEFINITIONS = ("bins", "left_out", "taxonomy")
# These exclude no item.
_ROW_OPTIONS = ("where", "sheet", "table", "query", "encoding", "separator", "skip_lines")


def count_period(
    file: RuleFile,
    other: RuleFile,
    rows: Ints,
    sides: list[RaggedArray],
    names: list[str],
    load_data: DataLoader | None,
) -> PeriodCounts:
    """Count the rules `sides` in the period of `file`. `rows` has each rule's row in `file`, or -1.

    Stored counts are kept, except those of format 1 that include unknown outcomes.
    """
    listed, unlisted = rows >= 0, np.flatnonzero(rows < 0)
    counts = np.zeros((4, len(rows)), np.int64)
    counts[3] = 1
    counts[:, listed] = np.array(get_rule_counts(file).columns)[:, rows[listed]]
    known, exact = listed.copy(), np.tile(listed, (3, 1))
    recounted = np.arange(len(rows)) if includes_unknown_outcomes(file) else unlisted
    period_rows = PeriodRows(load_data, names) if load_data else None
    if len(recounted) and period_rows:
        data = period_rows.data
        antecedents, consequents = (period_rows.encode_sets(side.take(recounted)) for side in sides)
        if file.meta.kind == "rules":
            data_counts = np.array(count_rules(data, antecedents, consequents))
        else:
            data_counts = np.array(count_itemsets(data, consequents, antecedents))[[0, 1, 0, 1]]
        # The data is encoded with the other file's items, so it may lack those of a listed rule.
        is_usable = ~listed[recounted] | (data_counts[0] == counts[0, recounted])
        counts[:, recounted[is_usable]] = data_counts[:, is_usable]
        known[:], exact[:] = True, True
    elif len(unlisted) and len(file) and (thresholds := _get_thresholds(file, other)):
        min_count, min_confidence = thresholds
        total, is_complete = get_transaction_count(file), _is_complete(file, other)
        item_counts, is_stored = _bound_item_counts(file, other, names, min_count, total)
        # n_antecedent and n_total carry over only between rules whose consequents are known in the same rows.
        markers = sides[1].recode(_mark_incomplete_columns(file, names, total))
        keys = [sides[0].union(sides[1]), sides[0].concatenate_rows(markers), sides[1], markers]
        singletons = RaggedArray.singletons(np.flatnonzero(is_stored).astype(np.int32))
        lookup = RuleLookup(
            RaggedArray.concatenate([*(key.take(listed) for key in keys), singletons, create_empty_sets(1)])
        )
        key_counts = np.concatenate([*counts[:, listed], item_counts[is_stored], [total]])
        joint_matches, *side_matches, total_matches = (lookup.find_rows(key.take(unlisted)) for key in keys)
        counts[3, unlisted] = np.where(total_matches >= 0, key_counts[total_matches], total)
        is_item = (sides[0].sizes[unlisted] == 0) & (file.meta.kind == "rules")
        for index, (side, matches) in enumerate(zip(sides, side_matches, strict=True), 1):
            bound = np.minimum(
                _bound_itemset_counts(side.take(unlisted), item_counts, total), counts[3, unlisted]
            )
            counts[index, unlisted] = np.where(matches >= 0, key_counts[matches], bound)
            exact[index, unlisted] = (matches >= 0) & (is_complete | is_item)
        n_antecedent, n_consequent = counts[1:3, unlisted]
        counts[0, unlisted] = np.minimum(n_antecedent, n_consequent)
        if is_complete:
            below_thresholds = np.maximum(
                min_count - 1, np.floor(min_confidence * n_antecedent).astype(np.int64)
            )
            counts[0, unlisted] = np.minimum(counts[0, unlisted], np.where(is_item, total, below_thresholds))
        # The itemset may be that of another rule, or its antecedent.
        has_joint = (joint_matches >= 0) & exact[2, unlisted] & (is_item | exact[1, unlisted])
        counts[0, unlisted[has_joint]], exact[0, unlisted] = key_counts[joint_matches[has_joint]], has_joint
        known[unlisted] = (n_antecedent >= 0) & (n_consequent >= 0) & (total_matches >= 0)
        counts[:3, ~known] = 0
    return PeriodCounts(
        ContingencyTables(*counts), listed, known, exact & known, _bound_family_size(file, sides), period_rows
    )


def get_transaction_count(file: RuleFile) -> int:
    """Format 1 does not record the count, and has it as the n_total of every row."""
    return file.source.transaction_count or int(file.column("n_total").max())


def _mark_incomplete_columns(file: RuleFile, names: list[str], total: int) -> Ints:
    """Return for each of `names` a code >= len(names) for its column, or -1 if that provably has no nulls."""
    columns = file.source.map_columns(names)
    if file.meta.kind != "rules" or not columns or includes_unknown_outcomes(file):
        return np.full(len(names), -1)
    (consequents,), items = file.where(file.column("n_total") == total).item_sets(["consequent"])
    predicted = [items[code] for code in np.unique(consequents.codes)]
    complete = set(file.source.map_columns(predicted).values())
    stored, known_counts = _get_stored_counts(file, total) or {}, Counter[str]()
    for item, column in file.source.map_columns(stored).items():
        known_counts[column] += stored[item]
    complete.update(column for column, count in known_counts.items() if count == total)
    markers = {column: code for code, column in enumerate(sorted({*columns.values()} - complete), len(names))}
    return np.array([markers.get(columns.get(name, ""), -1) for name in names])


def get_mine_result(file: RuleFile) -> MineResult:
    """Return the record of `mine`; an empty one if `mine` did not write `file`."""
    return file.meta.get_result(MineResult) if file.meta.has_run(MineResult) else MineResult()


def _get_stored_counts(file: RuleFile, total: int) -> dict[str, int] | None:
    """Return the item counts that `mine` recorded, or None if they are absent or exceed `total`."""
    stored = get_mine_result(file).item_counts
    return None if stored and max(stored.values()) > total else stored


def get_rule_counts(file: RuleFile) -> ContingencyTables:
    """An itemset is treated as a rule with an empty antecedent, whose confidence is its support."""
    if file.meta.kind == "rules":
        return ContingencyTables(*file.counts())
    count, total = file.column("count"), file.column("n_total")
    return ContingencyTables(count, total, count, total)


def merge_sources(file: RuleFile, other: RuleFile) -> SourceRecord:
    """Return the source of `file` with the item definitions of `other`, for counting the rules of `other`."""
    source, other_source = file.meta.source or other.source, other.meta.source or file.source
    definitions = {name: getattr(other_source, name) for name in _ITEM_DEFINITIONS}
    return structs.replace(source, labels=source.labels | other_source.labels, **definitions)


def _bound_family_size(file: RuleFile, sides: list[RaggedArray]) -> int:
    """Bound the number of frequent rules, from which `file` was selected by the confidence now tested."""
    itemset_count = get_mine_result(file).itemsets
    max_length = int((sides[0].sizes + sides[1].sizes).max(initial=0))
    return itemset_count * max_length if itemset_count and file.meta.kind == "rules" else 0


def _bound_item_counts(
    file: RuleFile, other: RuleFile, names: list[str], min_count: int, total: int
) -> tuple[Ints, Mask]:
    """Return an upper bound on each item's count, and whether it is the stored count.

    An item that `file` spells differently gets -1: its rules may be in `file` under that spelling.
    """
    if (stored := _get_stored_counts(file, total)) is None:
        return np.full(len(names), total), np.zeros(len(names), bool)
    options, other_options = (
        {name: value for name, value in source.options.items() if name not in _ROW_OPTIONS}
        for source in (file.source, other.source)
    )
    default_bound = total
    if options == other_options:
        default_bound = min(stored.values()) if len(stored) >= STORED_ITEMS else min(min_count - 1, total)
    folded = set() if options.get("case_sensitive") else set(map(fold_name, stored))
    counts = [stored.get(name, -1 if fold_name(name) in folded else default_bound) for name in names]
    return np.array(counts, np.int64), np.array([name in stored for name in names], bool)


def _bound_itemset_counts(itemsets: RaggedArray, item_counts: Ints, total: int) -> Ints:
    """Return the minimum item count of each itemset."""
    bounds = np.full(len(itemsets), total)
    np.minimum.at(bounds, itemsets.row_indices, item_counts[itemsets.codes])
    return bounds


def _is_complete(file: RuleFile, other: RuleFile) -> bool:
    """Return whether a rule of `other` that `file` lacks must be below the thresholds of `file`.

    That holds only for an unfiltered result of the same search.
    """
    if not other.meta.has_run(MineOptions) or get_mine_result(file).rows != len(file):
        return False
    options, other_options = file.meta.get_options(MineOptions), other.meta.get_options(MineOptions)
    return (
        options.itemsets in (None, "all")
        and options.max_length == other_options.max_length
        and options.max_consequent == other_options.max_consequent
    )


def _get_thresholds(file: RuleFile, other: RuleFile) -> tuple[int, float] | None:
    """Return min_count and min_confidence; None if `file` was recounted or defines items unlike `other`."""
    if not (min_count := get_mine_result(file).min_count):
        return None
    has_same_items = all(
        getattr(file.source, name) == getattr(other.source, name) for name in (*_ITEM_DEFINITIONS, "target")
    )
    min_confidence = file.meta.get_options(MineOptions).min_confidence or 0
    return (math.ceil(min(min_count, MAX_TOTAL)), min_confidence) if has_same_items else None
