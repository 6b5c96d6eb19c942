"""New data, read one batch at a time, with the row number and the id of each transaction."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from functools import cache
from itertools import accumulate, chain
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from msgspec import Struct
lazy import polars as pl

from rulerank.diagnostics import (
    ColumnsExcluded,
    DataRead,
    Diagnostic,
    DropCause,
    RowsDropped,
    SimilarItemsKept,
    SpellingsMerged,
)
from rulerank.execution.resources import NeedsMemoryError, Resources, current_resources
from rulerank.ingest.batch_set import BatchSet, open_batches
from rulerank.ingest.batches import Batch, Block
from rulerank.ingest.formats.baskets import BasketLines
from rulerank.ingest.fragments import take_first
from rulerank.ingest.layouts.base import Grouping
from rulerank.ingest.layouts.lines import LINE_LABEL, LineLayout
from rulerank.ingest.load import (
    build_dataset,
    create_request,
    infer_plan,
    open_survey,
    resolve_plan,
)
from rulerank.ingest.merge import MergedData, apply_plan
from rulerank.ingest.normalization import ItemNormalizer
from rulerank.ingest.plan import IngestPlan, PlanNotes
from rulerank.ingest.request import NoTransactionsError, ReadRequest
from rulerank.ingest.sources.files import locate_file
from rulerank.ingest.survey import Survey
from rulerank.model.dataset import Dataset
from rulerank.model.provenance import ExclusionReason, SourceRecord
from rulerank.model.ragged import Ints
from rulerank.model.read_options import ReadOptions, get_entity_column, list_option_values
from rulerank.runtime import report_progress
lazy from rulerank.ingest.inference.column_types import is_identifier
lazy from rulerank.ingest.sources.databases import detect_engine, find_database
lazy from rulerank.ingest.spooling import spool_file


class RowBatch(NamedTuple):
    """Whole transactions, in memory. Item codes differ between batches."""

    dataset: Dataset
    row_numbers: Ints  # of each transaction's first row, from 1; blank and dropped rows are counted
    cells: dict[str, pa.Array]  # that row's value in each of the stream's `id_columns` and `extra_columns`


class _ReadSummary(NamedTuple):
    height: int  # rows, including blank and dropped ones
    transaction_count: int
    dropped: dict[DropCause, int]
    diagnostics: list[Diagnostic] | None  # None without transactions
    normalizer: ItemNormalizer  # with the diagnostics of these rows only


class _BatchReader(Struct, frozen=True, eq=False):
    """Without the batches of its survey, this can be sent to a worker."""

    survey: Survey
    plan: IngestPlan
    notes: PlanNotes
    cell_columns: list[str]

    def read_batch(self, batch: Batch, first_row: int) -> tuple[_ReadSummary, RowBatch | None]:
        whole, normalizer = self.survey.batches, self.notes.normalizer.fork()
        single = BatchSet([batch], whole.reference, whole.compute_hash, whole.skipped_files)
        reader = replace(self, survey=replace(self.survey, batches=single))
        return reader.build_batch(apply_plan(single, self.plan, normalizer), first_row, normalizer)

    def build_batch(
        self, merged: MergedData, first_row: int, normalizer: ItemNormalizer
    ) -> tuple[_ReadSummary, RowBatch | None]:
        row_indices, cells, height = self._read_first_rows(merged)
        summary = _ReadSummary(height, merged.transaction_count, merged.dropped, None, normalizer)
        if not merged.transaction_count:
            return summary, None
        dataset = build_dataset(self.survey, self.plan, self.notes, merged, None)
        summed_types = DataRead | ColumnsExcluded | RowsDropped | SimilarItemsKept | SpellingsMerged
        diagnostics = [d for d in dataset.diagnostics if not isinstance(d, summed_types)]
        return summary._replace(diagnostics=diagnostics), RowBatch(dataset, first_row + row_indices, cells)

    def _read_first_rows(self, merged: MergedData) -> tuple[Ints, dict[str, pa.Array], int]:
        """Return the index and the cells of each transaction's first row, and the number of all rows."""
        names, groupings = self.cell_columns, [encoded.grouping for encoded in merged.encoded]
        is_labeled = self.plan.layout == LineLayout("label at the start")
        indices, parts, height = [], [], 0
        for rows, block_height, cells in self.survey.batches.map_with(
            _take_first_rows, self.plan.filters, groupings, names, is_labeled
        ):
            indices.append(height + rows)
            parts.append(cells)
            height += block_height
        row_indices = np.concatenate(indices)
        firsts = _find_first_rows(len(row_indices), merged.grouping)
        columns = pl.concat(parts, how="vertical_relaxed")[firsts].rechunk() if names else ()
        return row_indices[firsts], {column.name: column.to_arrow() for column in columns}, height


class DataStream:
    """Iterating yields each `RowBatch`. Data within the memory limit is one batch, and so is long data, in which
    an id may recur anywhere; only its integer codes are then held.

    `like` is as for `load_dataset`, but the data may lack its `optional_columns`.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        *,
        like: SourceRecord | None = None,
        optional_columns: Collection[str] = (),
        extra_columns: Collection[str] = (),
    ) -> None:
        survey = open_batched_survey(data, create_request(data, options, like=like))
        if like and (absent := {name for name in optional_columns if not survey.match_column(name)}):
            bins = {name: encoding for name, encoding in like.bins.items() if name not in absent}
            survey = replace(survey, request=replace(survey.request, like=replace(like, bins=bins)))
        self._survey, self._merged = survey, None
        if is_batched := survey.batches.resources is not None:
            self._plan, self._notes = infer_plan(survey, {}, [])
        if not is_batched or self._plan.id_columns or self._plan.times:
            self._survey = replace(survey, batches=replace(survey.batches, holds_rows=True))
            self._plan, self._notes, self._merged = resolve_plan(self._survey)
        self.id_columns = self._find_id_columns()
        self.extra_columns = list(extra_columns)
        self.transaction_count = 0  # so far, without weights
        self._dropped = Counter[DropCause]()
        self._diagnostics: list[Diagnostic] = []

    @property
    def label(self) -> str:
        return self._survey.request.label

    @property
    def layout(self) -> str | None:
        return self._notes.options["layout"]

    @property
    def window_length(self) -> float | None:
        """Of --within; None without --time-column. With times, all the data is one batch."""
        return self._plan.times.window_length if self._plan.times else None

    @property
    def is_repeatable(self) -> bool:
        """Whether the data is a file that can be read again."""
        return self._survey.batches.compute_hash() is not None

    @property
    def joins_rows(self) -> bool:
        """Whether a transaction may span several rows."""
        merged = self._merged
        return self.layout == "long" or bool(merged and merged.transaction_count < merged.row_count)

    @property
    def column_names(self) -> list[str]:
        return self._survey.names

    @property
    def notes(self) -> list[str]:
        """What was dropped or assumed in the batches so far."""
        dropped = [RowsDropped(cause, count) for cause, count in self._dropped.items()]
        diagnostics = (*dropped, *self._diagnostics, *self._notes.normalizer.diagnostics)
        return [diagnostic.format_message() for diagnostic in diagnostics]

    def __iter__(self) -> Iterator[RowBatch]:
        return self._record_summaries(self._read_here())

    def map_batches[R](self, task: Callable[[RowBatch], Iterable[R]]) -> Iterator[R]:
        """Yield the results of `task` for each batch, in order. With a cluster, workers read and run it."""
        resources = self._survey.batches.resources
        is_remote = resources is not None and resources.cluster and not self._merged
        groups = self._record_summaries(self._run_on_workers(task)) if is_remote else map(task, self)
        return chain.from_iterable(groups)

    def _record_summaries[R](self, results: Iterable[tuple[_ReadSummary, R | None]]) -> Iterator[R]:
        self.transaction_count, self._dropped = 0, Counter()
        for index, (summary, result) in enumerate(results, 1):
            self.transaction_count += summary.transaction_count
            self._dropped.update(summary.dropped)
            self._notes.normalizer.add_diagnostics(summary.normalizer)
            self._diagnostics = self._diagnostics if summary.diagnostics is None else summary.diagnostics
            if result is not None:
                yield result
            if not self._merged:
                report_progress("Reading", index / len(self._survey.batches.batches))
        if not self.transaction_count:
            raise NoTransactionsError(self.label, self._dropped)

    def _create_reader(self, survey: Survey) -> _BatchReader:
        cell_columns = list(dict.fromkeys([*self.id_columns, *self.extra_columns]))
        return _BatchReader(survey, self._plan, self._notes, cell_columns)

    def _read_here(self) -> Iterator[tuple[_ReadSummary, RowBatch | None]]:
        reader, first_row = self._create_reader(self._survey), 1
        if self._merged:
            yield reader.build_batch(self._merged, first_row, self._notes.normalizer.fork())
            return
        for batch in self._survey.batches.batches:
            summary, row_batch = reader.read_batch(batch, first_row)
            first_row += summary.height
            yield summary, row_batch

    def _run_on_workers[R](
        self, task: Callable[[RowBatch], Iterable[R]]
    ) -> Iterator[tuple[_ReadSummary, list[R] | None]]:
        whole, sha256 = self._survey.batches, self._survey.batches.compute_hash()
        first_rows = accumulate(
            whole.map(lambda block: _locate_rows(block)[1], self._plan.filters), initial=1
        )
        empty = BatchSet([], whole.reference, lambda: sha256, whole.skipped_files)
        reader = self._create_reader(Survey(empty, self._survey.schema, self._survey.request))
        inputs = list(zip(whole.batches, first_rows, strict=False))
        return cast(Resources, whole.resources).runner.map(_run_task, inputs, reader, task)

    def _find_id_columns(self) -> list[str]:
        """The id that was named or inferred, else a table's first identifier, else the entity."""
        survey, layout = self._survey, self._plan.layout
        if isinstance(layout, LineLayout):
            header = survey.schema.text_format.header if survey.schema.text_format else None
            return [(header or ["id"])[0]] if layout.id_position else []
        if names := list_option_values(self._notes.options.get("id_column")):
            return names
        for name in survey.names:
            reason = exclusion.reason if (exclusion := self._notes.exclusions.get(name)) else None
            is_new = reason is ExclusionReason.NEW_COLUMN and name not in survey.schema.list_columns
            if reason is ExclusionReason.IDENTIFIER or (
                is_new and is_identifier(survey[name], is_first=name == survey.names[0])
            ):
                return [name]
        return list_option_values(get_entity_column(self._notes.options))


def _run_task[R](
    source: tuple[Batch, int], reader: _BatchReader, task: Callable[[RowBatch], Iterable[R]]
) -> tuple[_ReadSummary, list[R] | None]:
    summary, batch = reader.read_batch(*source)
    return summary, None if batch is None else list(task(batch))


def _locate_rows(block: Block) -> tuple[Ints, int]:
    """Return the indices of the remaining rows, and the number of all rows."""
    return block.locate_lines() if isinstance(block, BasketLines) else (block.row_indices, block.height)


def _take_first_rows(
    block: Block, grouping: Grouping, names: list[str], is_labeled: bool
) -> tuple[Ints, int, pl.DataFrame | None]:
    (rows, height), firsts = _locate_rows(block), _find_first_rows(len(block), grouping)
    cells = {name: _read_cells(block, name, is_labeled)[firsts] for name in names}
    return rows[firsts], height, pl.DataFrame(cells) if names else None


def _read_cells(block: Block, name: str, is_labeled: bool) -> pl.Series:
    if not isinstance(block, BasketLines):
        cells = block.get_cells(name)
        is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        return cells.cast(pl.String).str.strip_chars() if is_text else cells
    texts = pl.Series(block.tokens, dtype=pl.String).gather(block.first_codes)
    if is_labeled:
        labels = (match and match[0].rstrip(":.) ") for match in map(re.compile(LINE_LABEL).match, texts))
        texts = pl.Series(labels, dtype=pl.String)
    return texts.str.strip_chars()


def open_batched_survey(data: Any, request: ReadRequest, resources: Resources | None = None) -> Survey:
    """Split files into batches if `resources` is given, or if the current memory limit requires that."""

    def open_with(resources: Resources | None) -> Survey:
        with ThreadPoolExecutor(1) as hasher:
            batches = open_batches(spooled or data, request, resources, hasher)
        if spooled:
            is_hashed = file.is_repeatable and request.needs_full_scan
            batches = replace(batches, compute_hash=cache(file.compute_hash) if is_hashed else lambda: None)
        return open_survey(batches, request)

    is_forced, current = resources is not None, current_resources.get()
    resources, spooled = resources or current, None
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else ""
    is_database = bool(path and detect_engine(path))
    is_local = not is_database and (path == "-" or os.path.exists(path))
    is_large = resources and is_local and (is_forced or (path != "-" and resources.requires_batches(path)))
    if resources and is_local and not os.path.isdir(path):
        file = locate_file(path)
        if resources.cluster:  # whose workers cannot read a temporary file
            is_large = file.is_repeatable
        elif is_large or (resources.explicit_limit and not file.is_repeatable):
            find_database(data, request)  # rejects --table and --query
            if (plain := spool_file(file, resources.cleanup)) is not file:
                spooled, is_large = plain, is_forced or resources.requires_batches(plain.path)
    if is_large or (resources and is_database):
        try:
            return open_with(resources)
        except NeedsMemoryError:
            if current and current.explicit_limit:  # whereas the default limit is only an estimate
                raise
    return open_with(None)


def _find_first_rows(row_count: int, grouping: Grouping | None) -> Ints:
    rows = np.arange(row_count)
    return rows if grouping is None or grouping.owners is None else take_first(rows, grouping)
