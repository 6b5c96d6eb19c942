"""The itemsets that each row contains. `counting` answers the converse: how many rows contain each itemset."""

import numpy as np

from rulerank.kernels.matching import find_subsets
from rulerank.model.ragged import RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.search.counting import ItemsetIndex

_BUFFER_SIZE = 1 << 22  # matches for each call of the kernel


class ItemsetMatcher:
    """`itemsets`, and the rows to match, have distinct codes below `item_count`."""

    def __init__(self, itemsets: RaggedArray, item_count: int) -> None:
        # Items that few itemsets share come first, which keeps the children of common items few.
        index = ItemsetIndex(Transactions.from_codes(itemsets, item_count))
        nodes = index.add(itemsets)
        parents, items = index.get_parents_and_items()
        children = RaggedArray(np.arange(-1, len(parents)).clip(0), parents[1:]).transpose(len(parents))
        item_nodes = np.zeros(item_count, np.int32)
        item_nodes[items[children[0]]] = children[0]
        node_sets = RaggedArray.singletons(nodes).transpose(len(parents))
        self._tree = item_nodes, children, items[children.codes], node_sets

    def match_rows(self, rows: RaggedArray) -> RaggedArray:
        """Return, for each row, the ascending indices of the itemsets that it contains."""
        pieces, start = list[RaggedArray](), 0
        while start < len(rows) or not pieces:
            pieces.append(RaggedArray(*find_subsets(rows.slice(start, len(rows)), *self._tree, _BUFFER_SIZE)))
            start += len(pieces[-1])
        return RaggedArray.concatenate(pieces)
