"""One output row for each rule that covers a data row."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulerank.ingest.stream import DataStream, RowBatch
from rulerank.kernels.matching import check_subsets
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Codes, Mask, RaggedArray
from rulerank.model.rule_syntax import quote_item
from rulerank.model.transactions import Transactions
from rulerank.rulefile.columns import encode_item_lists, to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.result_stream import repeat_keys
from rulerank.runtime import parallel_map
from rulerank.search.matching import ItemsetMatcher
from rulerank.search.recount import encode_sides, format_absent_items
from rulerank.wording import format_count
lazy from rulerank.model.sequences import Horizon, Visits

_MATCHES_PER_TABLE = 1 << 21
_MAX_ROWS_PER_TABLE = 1 << 18
_SAMPLE_ROWS = 256
_MIN_MATCHES_PER_TEXT = 8


class MatchTables:
    """Iterating yields tables in the order of the data and, for one row, in the order of the rule file."""

    def __init__(
        self, file: RuleFile, stream: DataStream, sides: list[RaggedArray], names: list[str]
    ) -> None:
        self.file, self.stream = file, stream
        self.fields = {"rule": pa.string()} | (
            {"holds": pa.bool_()} if len(file.condition_columns) == 2 else {}
        )
        self._texts = format_rules(sides, names).dictionary_encode()
        self._match_count = self._held_count = self._known_count = self._covered_count = 0
        self._absent_items: set[str] | None = None

    def __iter__(self) -> Iterator[pa.Table]:
        rules = RuleFile.from_table(self.file.table(self.file.condition_columns), self.file.meta)
        matcher = _BatchMatcher(rules, self._texts, self.stream.window_length)
        for table, covered_count, absent in self.stream.map_batches(matcher.match_batch):
            self._match_count += len(table)
            self._covered_count += covered_count
            self._absent_items = absent if self._absent_items is None else self._absent_items & absent
            if "holds" in self.fields:
                self._known_count += len(table) - table["holds"].null_count
                self._held_count += pc.sum(table["holds"]).as_py() or 0
            yield table

    def get_notes(self) -> list[str]:
        total = format_count(self.stream.transaction_count, "transactions")
        notes = [
            f"{format_count(len(self.file), self.file.meta.kind)} matched {self._covered_count:,} of {total}"
        ]
        notes += format_absent_items(self._absent_items or set())
        held = f", of which {self._held_count:,} held" if self._known_count else ""
        if "holds" in self.fields and (unknown_count := self._match_count - self._known_count):
            held += f" ({unknown_count:,} with an unknown outcome)"
        return [*notes, f"{self._match_count:,} {'match' if self._match_count == 1 else 'matches'}{held}"]


class _BatchMatcher(NamedTuple):
    file: RuleFile
    texts: pa.DictionaryArray  # of each rule
    window_length: float | None

    def match_batch(self, batch: RowBatch) -> Iterator[tuple[pa.Table, int, set[str]]]:
        """Yield tables, each with its number of covered rows and the conditions that no row of `batch` has."""
        dataset, is_closed = _add_later_items(batch.dataset, self.window_length)
        data, sides = encode_sides(self.file, dataset, self.file.condition_columns)
        is_absent = (sides[0].count_codes(len(data.names)) > 0) & (data.counts == 0)
        absent = {data.names[code] for code in np.flatnonzero(is_absent).tolist()}
        matcher = ItemsetMatcher(sides[0], len(data.names))
        checker = _ConsequentChecker(dataset, data, sides[1], is_closed) if len(sides) == 2 else None
        step = _choose_row_count(matcher, data.rows)
        build_table = partial(self._build_table, batch, data.rows, matcher, checker, step)
        for table, covered_count in parallel_map(build_table, range(0, len(data.rows), step)):
            yield table, covered_count, absent

    def _build_table(
        self,
        batch: RowBatch,
        rows: RaggedArray,
        matcher: ItemsetMatcher,
        checker: _ConsequentChecker | None,
        step: int,
        start: int,
    ) -> tuple[pa.Table, int]:
        """Return the matches of `step` rows from `start`, and the number of those rows that have any."""
        matches = matcher.match_rows(rows.slice(start, start + step))
        columns = repeat_keys(batch.row_numbers, batch.cells, start, matches.sizes)
        columns["rule"] = self._encode_rules(matches.codes)
        if checker:
            columns["holds"] = checker.check_matches(start, matches)
        # Parquet writes a column faster if it is declared to have no nulls.
        fields = [
            pa.field(name, column.type, name not in ("row", "rule")) for name, column in columns.items()
        ]
        return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields)), int(
            np.count_nonzero(matches.sizes)
        )

    def _encode_rules(self, indices: Codes) -> pa.Array:
        """A row group stores its whole dictionary, so unused texts are removed unless the dictionary is small."""
        codes, texts = self.texts.indices.to_numpy(), self.texts.dictionary
        if len(texts) == len(codes) and len(indices) >= _MIN_MATCHES_PER_TEXT * len(texts):
            return pa.DictionaryArray.from_arrays(to_arrow(indices), texts, safe=False)
        is_used = np.zeros(len(texts), bool)
        is_used[codes[RaggedArray(np.array([0, len(indices)]), indices).count_codes(len(codes)) > 0]] = True
        positions = (np.cumsum(is_used, dtype=np.int32) - 1)[codes]
        texts = texts.filter(to_arrow(is_used))
        return pa.DictionaryArray.from_arrays(to_arrow(positions.take(indices)), texts, safe=False)


class _ConsequentChecker:
    """Whether a consequent holds in a row: null where one of its columns has no value, or is not in the data."""

    def __init__(
        self, dataset: Dataset, data: Transactions, consequents: RaggedArray, is_closed: Mask | None
    ) -> None:
        self._is_closed = is_closed  # for rules across visits: whether each row's window ends within the data
        self._consequents, self._markers = consequents, consequents.recode(data.known_markers)
        self._data = data.with_known_markers if len(self._markers.codes) else data
        self._is_testable: Mask | None = None
        if dataset.source.is_table and is_closed is None:
            known = dataset.transactions.codes.keys() | data.attributes.keys()
            untestable = consequents.recode(np.array([-1 if name in known else 0 for name in data.names]))
            self._is_testable = untestable.sizes == 0 if len(untestable.codes) else None

    def check_matches(self, start: int, matches: RaggedArray) -> pa.Array:
        rows, item_count = self._data.rows.slice(start, start + len(matches)), len(self._data.names)
        is_true = check_subsets(rows, matches, self._consequents, item_count)
        holds = to_arrow(is_true)
        if not len(self._markers.codes) and self._is_testable is None and self._is_closed is None:
            return holds
        is_known = check_subsets(rows, matches, self._markers, item_count)
        if self._is_closed is not None:
            is_known &= is_true | self._is_closed[start + matches.row_indices]
        if self._is_testable is not None:
            is_known &= self._is_testable[matches.codes]
        return pa.Array.from_buffers(
            pa.bool_(), len(holds), [to_arrow(is_known).buffers()[1], holds.buffers()[1]]
        )


def _add_later_items(dataset: Dataset, window_length: float | None) -> tuple[Dataset, Mask | None]:
    """Return every visit, in its order, with the items of its window; and whether that ends within the data."""
    data = dataset.transactions
    if window_length is None or data.times is None or data.entities is None:
        return dataset, None
    visits = Visits.create(data, Horizon(window_length, sys.float_info.max), dataset.source.is_table)
    lagged = visits.build_lagged_transactions().take(np.argsort(np.lexsort((data.times, data.entities))))
    is_closed = (data.times + window_length <= data.times.max()) | np.isinf(window_length)
    return replace(dataset, transactions=lagged), is_closed


def format_rules(sides: list[RaggedArray], names: list[str]) -> pa.Array:
    """Return each rule as `a, b => c`, or each itemset as `a, b`."""
    quoted = [quote_item(name) for name in names]
    lists = (encode_item_lists(side, quoted).cast(pa.list_(pa.string())) for side in sides)
    texts = pc.binary_join_element_wise(*(pc.binary_join(items, ", ") for items in lists), " => ")
    return pc.utf8_ltrim(texts, " ")


def _choose_row_count(matcher: ItemsetMatcher, rows: RaggedArray) -> int:
    sample = rows.take(np.arange(0, len(rows), len(rows) // _SAMPLE_ROWS + 1))
    matches_per_row = (len(matcher.match_rows(sample).codes) + 1) / len(sample)
    return min(int(_MATCHES_PER_TABLE / matches_per_row) + 1, _MAX_ROWS_PER_TABLE)
