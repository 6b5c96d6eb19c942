"""One run of the miner: its parameters, and the searches that produce its result."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from rulerank.model.ragged import Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.search.itemsets import (
    DEFAULT_LIMIT,
    NO_LENGTH_LIMIT,
    ItemsetKind,
    ItemsetTree,
    Miner,
    ResultLimitError,
    get_ancestor_sets,
)
from rulerank.search.rules import Batch, generate_rules, generate_target_rules, split_batches
lazy from rulerank.search.subrules import is_free


class MiningParameters(Struct, frozen=True):
    itemsets: ItemsetKind | None = None  # None for rules
    min_confidence: float = 0.1
    max_length: int | None = 4
    max_consequent: int = 1
    targets: Sequence[int] = ()

    @property
    def result_kind(self) -> str:
        return "itemsets" if self.itemsets else "rules"


class MiningResult(Struct, frozen=True):
    min_count: int
    batches: list[Batch]
    has_candidates: bool  # whether any frequent itemset was large enough to give a result
    itemset_count: int  # frequent itemsets visited

    def __len__(self) -> int:
        return sum(batch.size for batch in self.batches)


class MiningJob:
    """Prepared for searches with min_count >= `lowest_count`. Each target is searched in its rows only."""

    def __init__(
        self, data: Transactions, parameters: MiningParameters, lowest_count: int, engine: type[Miner] = Miner
    ) -> None:
        self.data, self.parameters = data, parameters
        self.kind: ItemsetKind = parameters.itemsets or "all"
        # A closure includes the target automatically. Other kinds search without it and add it afterwards.
        self.is_target_removed = bool(parameters.targets) and self.kind in ("all", "free")
        self.miners = {
            target: engine(self._project_on_target(target), lowest_count) for target in parameters.targets
        }
        self.miners = self.miners or {-1: engine(data, lowest_count)}

    def run(
        self, min_count: int, limit: int = DEFAULT_LIMIT, itemset_limit: int | None = None
    ) -> MiningResult:
        """Raise TooManyError above `limit` results, or above `itemset_limit` visited itemsets."""
        if itemset_limit is None:
            itemset_limit = limit if self.parameters.itemsets == "all" else max(limit, DEFAULT_LIMIT)
        is_itemsets = bool(self.parameters.itemsets)
        max_length = (self.parameters.max_length or NO_LENGTH_LIMIT) - self.is_target_removed
        batches, result_count, visited_count, has_candidates = [], 0, 0, False
        for target, miner in self.miners.items():
            max_visited, max_results = itemset_limit - visited_count, limit - result_count
            try:
                tree = miner.search(min_count, max_length, self.kind, max_visited, max_results)
            except ResultLimitError as error:
                exceeded_limit = limit if is_itemsets and error.limit == max_results else itemset_limit
                raise ResultLimitError(exceeded_limit, "itemsets", min_count) from None
            visited_count += len(tree)
            has_candidates |= len(tree) > (0 if is_itemsets or self.is_target_removed else len(tree.codes))
            for batch in self._generate_batches(tree, target, min_count, limit):
                batches.append(batch)
                result_count += batch.size
                if result_count > limit:
                    raise ResultLimitError(limit, self.parameters.result_kind, min_count)
        return MiningResult(
            min_count, [batch for batch in batches if batch.size], has_candidates, visited_count
        )

    def _generate_batches(
        self, tree: ItemsetTree, target: int, min_count: int, limit: int
    ) -> Iterable[Batch]:
        parameters = self.parameters
        if not parameters.itemsets:
            if parameters.targets:
                return generate_target_rules(target, tree, self.data, parameters.min_confidence)
            return generate_rules(
                tree, self.data, parameters.min_confidence, parameters.max_consequent, limit
            )
        if self.is_target_removed:
            return self._generate_target_itemsets(target, tree, min_count)
        return [
            Batch(len(nodes), partial(self._materialize_itemsets, tree, nodes))
            for nodes in split_batches(tree.result_nodes)
        ]

    def _materialize_itemsets(self, tree: ItemsetTree, nodes: Ints) -> tuple[list[RaggedArray], list[Ints]]:
        itemsets = tree.get_itemsets(nodes)
        if self.data.ancestors and self.kind in ("closed", "maximal"):
            itemsets = _remove_ancestors(itemsets, self.data)
        return [itemsets], [tree.count[nodes], np.full(len(nodes), self.data.total)]

    def _generate_target_itemsets(self, target: int, tree: ItemsetTree, min_count: int) -> Iterator[Batch]:
        def materialize(nodes: Ints) -> tuple[list[RaggedArray], list[Ints]]:
            targets = RaggedArray.singletons(np.full(len(nodes), target, np.int32))
            itemsets = tree.get_itemsets(nodes).union(targets)
            counts = np.where(nodes < 0, tree.total, tree.count[nodes] if len(tree) else 0)
            return [itemsets], [counts, np.full(len(nodes), self.data.total)]

        empty_path = [-1] if tree.total >= min_count else []  # the target by itself
        for nodes in split_batches(np.append(empty_path, tree.result_nodes).astype(np.int64)):
            if self.kind == "free":
                nodes = nodes[is_free(self.data, materialize(nodes)[0][0])]
            yield Batch(len(nodes), partial(materialize, nodes))

    def _project_on_target(self, target: int) -> Transactions:
        rows = self.data.filter_by_item(target)
        if not self.is_target_removed:
            return rows
        ancestors = get_ancestor_sets(self.data)
        is_allowed = np.ones(len(self.data.names), bool)
        descendants = ancestors.row_indices[ancestors.codes == target]
        is_allowed[[*self.parameters.targets, *ancestors[target], *descendants]] = False
        return rows.filter_items(is_allowed)


def _remove_ancestors(itemsets: RaggedArray, data: Transactions) -> RaggedArray:
    """Remove the ancestors of the other items of each itemset, since they are implied."""
    owners, implied = itemsets.row_indices, get_ancestor_sets(data).take(itemsets.codes.astype(np.int64))
    width = len(data.names)
    is_kept = ~np.isin(owners * width + itemsets.codes, owners[implied.row_indices] * width + implied.codes)
    return RaggedArray(np.append(0, np.cumsum(is_kept))[itemsets.offsets], itemsets.codes[is_kept])
