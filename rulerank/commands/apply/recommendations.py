"""One output row for each item that is recommended to a basket."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from rulerank.commands.apply.matches import format_rules
from rulerank.commands.apply.recommender import Recommender
from rulerank.errors import InputError
from rulerank.ingest.stream import DataStream, RowBatch
from rulerank.inputs.rules import Input, SourceRows
from rulerank.model.dataset import Dataset
from rulerank.model.items import get_negated_item
from rulerank.model.ragged import RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.rulefile.columns import to_arrow, to_string_array, to_table
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.result_stream import repeat_keys
from rulerank.runtime import parallel_map
from rulerank.structure.sample import sample_transactions
from rulerank.wording import format_count

BASKETS_PER_TASK = 1 << 12
_MAX_TRAINING_ROWS = 1_000_000


class RecommendationTables:
    def __init__(self, recommender: Recommender, stream: DataStream, count: int) -> None:
        self.recommender, self.stream, self.count = recommender, stream, count
        self.fields = {"rank": pa.int64(), "item": pa.string(), "score": pa.float64(), "because": pa.string()}
        self._row_count = self._basket_count = self._unknown_count = 0

    def __iter__(self) -> Iterator[pa.Table]:
        task = partial(_recommend_for_batch, self.recommender, self.count)
        for table, basket_count, unknown_count in self.stream.map_batches(task):
            self._row_count += len(table)
            self._basket_count += basket_count
            self._unknown_count += unknown_count
            yield table

    def get_notes(self) -> list[str]:
        notes = [*self.recommender.notes]
        if self._unknown_count:
            notes.append(f"found no item of the model in {format_count(self._unknown_count, 'baskets')}")
        total = format_count(self.stream.transaction_count, "baskets")
        return [
            *notes,
            f"{format_count(self._row_count, 'recommendations')} for {self._basket_count:,} of {total}",
        ]


def _recommend_for_batch(
    recommender: Recommender, count: int, batch: RowBatch
) -> Iterator[tuple[pa.Table, int, int]]:
    """Yield tables, each with its numbers of baskets that have a recommendation and that have no known item."""
    all_baskets, names = encode_baskets(recommender, batch.dataset), to_string_array(recommender.names)

    def build_table(start: int) -> tuple[pa.Table, int, int]:
        baskets = all_baskets.slice(start, start + BASKETS_PER_TASK)
        ranking, item_count = recommender.rank_items(baskets, count), len(names)
        is_used = ranking.items >= 0
        items, counts = ranking.items[is_used], is_used.sum(axis=1)
        keys, indices = np.unique(
            ranking.reasons[is_used].astype(np.int64) * item_count + items, return_inverse=True
        )
        sides = [recommender.antecedents.take(keys // item_count), RaggedArray.singletons(keys % item_count)]
        columns = repeat_keys(batch.row_numbers, batch.cells, start, counts) | {
            "rank": np.nonzero(is_used)[1] + 1,
            "item": names.take(to_arrow(items)),
            "score": ranking.scores[is_used].astype(float).round(5),
            "because": format_rules(sides, recommender.names).take(to_arrow(indices)),
        }
        return to_table(columns), int(np.count_nonzero(counts)), int(np.count_nonzero(baskets.sizes == 0))

    return parallel_map(build_table, range(0, len(all_baskets), BASKETS_PER_TASK))


def encode_baskets(recommender: Recommender, dataset: Dataset) -> RaggedArray:
    data = dataset.materialize_items(filter(get_negated_item, recommender.names))
    return data.rows.recode(recommender.map_items(data.names))


def load_training_data(file: RuleFile, mined_data: Input | None) -> Transactions:
    rows = SourceRows(file, mined_data)
    try:
        dataset = rows.dataset
    except InputError as error:
        if mined_data is not None:
            raise
        raise InputError(
            f"--recommend fits its weights on the mined data, and {file.source.path or 'that'} is not available as "
            "it was mined. Name it, or similar baskets, with --mined-data."
        ) from error
    if dataset.source.options.get("layout") == "table":
        raise InputError("--recommend requires baskets, but the mined data was read as a table.")
    return sample_transactions(dataset.transactions, _MAX_TRAINING_ROWS)
