"""The number of rules that a search could have returned: the family size for p-value corrections."""

from collections import Counter
from collections.abc import Sequence
from math import comb

from rulerank.model.transactions import Transactions

# A longer rule cannot be mined: its itemset alone has more subsets than the node limit.
MAX_RULE_LENGTH = 31


def count_search_space(
    data: Transactions, max_length: int, max_consequent: int = 1, targets: Sequence[str] = ()
) -> list[int]:
    """Return the number of possible rules with 2, 3, ... items. A rule has at most one value of a column."""
    excluded = set(targets)
    value_counts = Counter(column for item, column in data.attributes.items() if item not in excluded)
    columns_by_size = Counter(value_counts.values())
    columns_by_size[1] += len(data.names) - len(excluded) - value_counts.total()  # items without a column
    max_size = min(max_length, MAX_RULE_LENGTH, columns_by_size.total() + bool(targets))
    itemset_counts = [1] + [0] * max_size  # by size: coefficients of the product of (1 + size * x)
    for size, column_count in columns_by_size.items():
        coefficients = [comb(column_count, k) * size**k for k in range(max_size + 1)]
        itemset_counts = [
            sum(itemset_counts[n - k] * coefficients[k] for k in range(n + 1)) for n in range(max_size + 1)
        ]
    if targets:
        return [len(targets) * itemset_counts[n - 1] for n in range(2, max_size + 1)]
    return [
        itemset_counts[n] * sum(comb(n, j) for j in range(1, min(max_consequent, n - 1) + 1))
        for n in range(2, max_size + 1)
    ]
