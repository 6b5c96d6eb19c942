"""The number of frequent itemsets at a range of supports."""

from rulerank.model.transactions import Transactions
from rulerank.search import budget
from rulerank.search.itemsets import Miner, ResultLimitError
from rulerank.search.threshold import compute_min_count

_SUPPORTS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0001)


def count_itemsets_by_support(data: Transactions, max_length: int = 4) -> list[tuple[float, int, int | None]]:
    """Return (support, min_count, itemset count) by descending support.

    The list ends at the first support that exceeds the itemset budget, whose itemset count is None.
    """
    support_by_count = {compute_min_count(support, data.total): support for support in reversed(_SUPPORTS)}
    min_counts = sorted((count for count in support_by_count if count > 1), reverse=True)
    miner = Miner(data, min(min_counts, default=1))
    rows: list[tuple[float, int, int | None]] = []
    for min_count in min_counts:
        try:
            tree = miner.search(min_count, max_length, limit=budget.ITEMSET_BUDGET)
        except ResultLimitError:
            return [*rows, (support_by_count[min_count], min_count, None)]
        rows.append((support_by_count[min_count], min_count, len(tree)))
    return rows
