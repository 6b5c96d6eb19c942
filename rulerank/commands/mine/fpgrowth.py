"""The pyfpgrowth engine.

The library miscounts and omits itemsets. But for sorted baskets, every frequent itemset is a subset of one
that it returns, so its result is closed under subsets and recounted.
"""

from contextlib import suppress

import numpy as np
import pyfpgrowth

from rulerank.errors import LimitError, UsageError
from rulerank.model.ragged import RaggedArray
from rulerank.search.counting import ItemsetIndex
from rulerank.search.itemsets import (
    DEFAULT_LIMIT,
    MAX_NODES,
    ItemsetKind,
    ItemsetTree,
    Miner,
    ResultLimitError,
)

MAX_ITEMSETS = 5_000_000  # pyfpgrowth allocates a tuple for each, regardless of max_length
MAX_TRANSACTIONS = 5_000_000
MAX_BASKET_SIZE = 500  # pyfpgrowth recurses once per item


class PyFpGrowth(Miner):
    def search(
        self,
        min_count: int,
        max_length: int | None = None,
        kind: ItemsetKind = "all",
        limit: int = DEFAULT_LIMIT,
        max_results: int = MAX_NODES,
    ) -> ItemsetTree:
        if kind != "all" or self.data.ancestors:
            raise UsageError(
                "--engine pyfpgrowth supports only rules and --itemsets all, without --taxonomy. "
                "Use --engine native."
            )
        self._validate_size(min_count)
        baskets = self.data.rows
        if self.data.weights is not None:
            baskets = baskets.take(np.repeat(np.arange(len(baskets)), self.data.weights))
        index = ItemsetIndex(self.data)
        index.add(RaggedArray.from_lists(pyfpgrowth.find_frequent_patterns(baskets.to_lists(), min_count)))
        index.trie.close(DEFAULT_LIMIT)
        counts, (parents, items) = index.count_nodes(), index.get_parents_and_items()

        lengths, ancestors = np.zeros(len(parents), np.int64), parents
        while (ancestors >= 0).any():
            lengths, ancestors = lengths + (ancestors >= 0), np.where(ancestors > 0, parents[ancestors], -1)
        max_length = len(parents) if max_length is None else max_length
        nodes = np.flatnonzero((counts >= min_count) & (lengths > 0) & (lengths <= max_length))
        if len(nodes) > limit:
            raise ResultLimitError(limit, "itemsets", min_count)
        ranks = self.ranks[items]
        nodes = nodes[np.lexsort((ranks[nodes], parents[nodes]))]
        new_nodes = np.full(len(parents), -1, np.int32)
        new_nodes[nodes] = np.arange(len(nodes))
        codes = self.codes[self.data.counts[self.codes] >= min_count]
        return ItemsetTree(ranks[nodes], new_nodes[parents[nodes]], counts[nodes], codes, self.data.total)

    def _validate_size(self, min_count: int) -> None:
        """Run the native search first, since pyfpgrowth cannot be interrupted or given a length limit."""
        with suppress(ResultLimitError):
            super().search(min_count, limit=MAX_ITEMSETS)
            if self.data.total <= MAX_TRANSACTIONS and self.rows.sizes.max(initial=0) <= MAX_BASKET_SIZE:
                return
        raise LimitError(
            f"--engine pyfpgrowth supports at most {MAX_TRANSACTIONS:,} transactions of {MAX_BASKET_SIZE} items, "
            f"and {MAX_ITEMSETS:,} itemsets of any length. Raise --min-support, or use --engine native."
        )
