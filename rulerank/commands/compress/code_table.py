"""A code table for a data set, its progress and its result."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from rulerank.kernels.code_table import CodeTable
from rulerank.kernels.cover import Cover
from rulerank.kernels.tidsets import TidsetIntersector
from rulerank.model.ragged import Floats, Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.ranking.lookup import RuleLookup
from rulerank.runtime import report_progress
from rulerank.search.bitmaps import pack_dense_items


@dataclass(frozen=True, eq=False)
class Compression:
    """The itemsets in use, by descending `bits_saved`."""

    itemsets: RaggedArray
    count: Ints
    usage: Ints
    bits_saved: Floats  # the increase in total size if this itemset is removed
    bits: float
    standard_bits: float  # with single items only


class Compressor:
    """The distinct rows, and the code table that a search adds itemsets to."""

    def __init__(self, data: Transactions, *, prune: bool = True, max_itemsets: int | None = None) -> None:
        self.data = data = _merge_duplicate_rows(data)
        cover = Cover(data, TidsetIntersector(data, *pack_dense_items(data)))
        # Its fields are declared in the .pxd file, which mypy does not read.
        self.table = cast(Any, CodeTable(cover, prune, max_itemsets or math.inf))
        self.standard_bits: float = self.table.bits

    def report_progress(self, fraction: float) -> None:
        ratio = self.table.bits / self.standard_bits
        report_progress(f"Compressing: {self.table.itemset_count:,} itemsets, size {ratio:.1%}", fraction)

    def build_result(self) -> Compression:
        table = self.table
        table.remove_unused()  # not in the output, so they must not substitute for an evaluated itemset
        saved = {entry: -table.compute_gain(entry) for entry in table.list_itemsets()}
        order = sorted(saved, key=lambda entry: (-round(saved[entry], 6), table.get_items(entry)))
        return Compression(
            RaggedArray.from_lists(map(table.get_items, order)),
            np.fromiter(map(table.get_count, order), np.int64),
            np.fromiter(map(table.get_usage, order), np.int64),
            np.fromiter(map(saved.__getitem__, order), np.float64),
            table.bits,
            self.standard_bits,
        )


def _compute_sort_keys(data: Transactions) -> Ints:
    """Return a bit mask of the 32 most frequent items for each row. Keys of empty rows are arbitrary."""
    frequent_items = np.argsort(data.counts, kind="stable")[-32:]
    item_bits = np.zeros(len(data.counts), np.uint32)
    item_bits[frequent_items] = 1 << np.arange(len(frequent_items))
    bits = np.append(item_bits[data.rows.codes], np.uint32(0))
    return np.bitwise_or.reduceat(bits, data.rows.offsets[:-1]).astype(np.int64)


def _merge_duplicate_rows(data: Transactions) -> Transactions:
    """Return the distinct rows, weighted, and with similar rows adjacent for cache locality."""
    representatives = RuleLookup(data.rows).find_rows(data.rows)
    unique_rows = np.flatnonzero(representatives == np.arange(len(representatives)))
    unique_rows = unique_rows[np.argsort(_compute_sort_keys(data)[unique_rows], kind="stable")]
    weights = np.bincount(representatives, data.weights)[unique_rows].astype(np.int64)
    return Transactions(data.rows.take(unique_rows), data.names, weights)
