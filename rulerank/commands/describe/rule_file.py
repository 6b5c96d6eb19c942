"""The description of a rule file."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from rulerank.model.provenance import encode_record
from rulerank.rulefile.columns import decode_item_lists
from rulerank.rulefile.file import RuleFile


def describe_rule_file(file: RuleFile) -> dict[str, Any]:
    meta = file.meta
    return {
        "kind": meta.kind,
        "rows": len(file),
        "columns": list(file.columns),
        "ranges": _compute_ranges(file),
        **(_count_sizes_and_items(file) if file.sides else {}),
        "source": encode_record(meta.source),
        "search_space": meta.search_space,
        "ranking": meta.ranking and meta.ranking._asdict(),
        "stages": [stage.encode() for stage in meta.stages],
    }


def _compute_ranges(file: RuleFile) -> dict[str, dict[str, float]]:
    """Return the minimum, median and maximum finite value of each numeric column."""
    ranges = {}
    for field in file.parts[0](file.columns).schema:
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
            values = file.column(field.name)
            if len(values := values[np.isfinite(values)]):
                median = float(np.median(values))
                ranges[field.name] = {
                    "min": values.min().item(),
                    "median": median,
                    "max": values.max().item(),
                }
    return ranges


def _count_sizes_and_items(file: RuleFile) -> dict[str, Any]:
    """Count the rows by their number of items, and by each item of their consequent or itemset."""

    def count_row_group(table: pa.Table) -> tuple[Counter[int], Counter[str]]:
        sides = [decode_item_lists(table[side]) for side in file.sides]
        itemsets, names = sides[-1]
        sizes = np.bincount(sum(side.sizes for side, _ in sides)).tolist()
        counts = zip(names.to_pylist(), itemsets.count_codes(len(names)).tolist(), strict=True)
        return Counter(dict(enumerate(sizes))), Counter(dict(counts))

    size_counts: Counter[int] = Counter()
    item_counts: Counter[str] = Counter()
    for group_size_counts, group_item_counts in file.map(count_row_group, file.sides):
        size_counts += group_size_counts
        item_counts += group_item_counts
    by_descending_count = sorted(item_counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return {
        "sizes": dict(sorted(size_counts.items())),
        "consequents" if len(file.sides) == 2 else "items": dict(by_descending_count),
    }
