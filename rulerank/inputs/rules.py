"""Opening rule files, data, and the source rows of a rule file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec import structs

from rulerank.diagnostics import BatchingAbandoned
from rulerank.errors import InputError, UsageError
from rulerank.inputs.row_selection import RowSelection, get_conditions, parse_conditions, replace_conditions
from rulerank.inputs.source_paths import find_source, list_source_paths
from rulerank.model.provenance import EarlierSource, SourceRecord
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.read import NotRulesError, read_rules, rules_from_frame
lazy from rulerank.execution.resources import NeedsMemoryError, current_resources
lazy from rulerank.ingest.load import load_dataset
lazy from rulerank.ingest.request import NoTransactionsError
lazy from rulerank.ingest.sources.databases import detect_engine
lazy from rulerank.model.dataset import Dataset
lazy from rulerank.model.read_options import ReadOptions
lazy from rulerank.search.recount import have_equal_counts, recount_file
lazy from rulerank.wording import redact_url

type Input = Any  # a path, "-" for standard input, a RuleFile, or a polars, pandas or Arrow frame

_KIND_HINTS = {
    "itemsets": "`rulerank mine` without --itemsets writes rules.",
    "subgroups": "`rulerank apply` lists their rows, and `show` prints them.",
    "invariants": "`rulerank check` applies them to data, and `show` prints them.",
}


def open_rules(rules: Input, *kinds: str) -> RuleFile:
    """Open a rule file, which must be of one of these kinds if any are named."""
    if isinstance(rules, RuleFile):
        file = rules
    elif isinstance(rules, str | os.PathLike):
        file = read_rules(os.fspath(rules))
    elif "n_total" in _get_column_names(rules):
        try:
            table = pa.table(rules.collect() if hasattr(type(rules), "collect") else rules)
        except pa.ArrowException as error:
            raise InputError(
                f"The frame has a column that Arrow cannot hold ({error}). Cast or drop it."
            ) from error
        file = rules_from_frame(table)
    else:
        raise NotRulesError("The frame")
    if kinds and file.meta.kind not in kinds:
        hint = _KIND_HINTS.get(file.meta.kind, "`rulerank show`, `filter` and `report` accept it.")
        raise InputError(f"This needs {' or '.join(kinds)}, and the file holds {file.meta.kind}. {hint}")
    return file


def _get_column_names(frame: Any) -> Any:
    if hasattr(type(frame), "collect_schema"):  # polars, which may be lazy
        return frame.collect_schema().names()
    return frame.schema.names if isinstance(frame, pa.Table) else getattr(frame, "columns", ())


def open_rules_or_data(rules_or_data: Input, *kinds: str) -> RuleFile | Input:
    """A RuleFile if the input is one, and otherwise what to pass to `load_dataset`."""
    if (
        isinstance(rules_or_data, str | os.PathLike)
        and rules_or_data != "-"
        and not os.path.isfile(rules_or_data)
    ):
        return rules_or_data  # a directory, or a named pipe that can be opened only once
    try:
        return open_rules(rules_or_data, *kinds)
    except NotRulesError as error:
        return (
            error.parquet.read()
            if error.parquet and isinstance(rules_or_data, str) and rules_or_data == "-"
            else rules_or_data
        )


def is_stream(path: str) -> bool:
    """Whether `path` can be read only once."""
    return path == "-" or path.startswith(("/dev/stdin", "/dev/fd/")) or Path(path).is_fifo()


def open_data(
    data: Input,
    options: ReadOptions,
    *,
    target: str | None = None,
    taxonomy: str | os.PathLike[str] | None = None,
    like: SourceRecord | None = None,
    table_columns: Iterable[str] | None = None,
    holds_rows: bool = False,
    allows_time: bool = False,
) -> Dataset:
    """`load_dataset`, but in batches where --memory-limit or --cluster calls for that."""
    load = partial(
        load_dataset,
        data,
        options,
        target=target,
        taxonomy=taxonomy,
        like=like,
        table_columns=table_columns,
        holds_rows=holds_rows,
        allows_time=allows_time,
    )
    is_path = isinstance(data, str | os.PathLike)
    resources, path = (current_resources.get(), os.fspath(data)) if is_path else (None, "-")
    if is_stream(path):
        if resources and (resources.cluster or resources.explicit_limit):
            raise UsageError(
                "--memory-limit and --cluster read the data from files. Save it, and name the file."
            )
    elif resources and (detect_engine(path) or resources.requires_batches(path)):  # a snapshot is sized later
        try:
            return load(resources=resources)
        except NeedsMemoryError:
            is_remote_file = redact_url(path) and not detect_engine(path)
            if resources.explicit_limit or resources.cluster or is_remote_file:
                raise  # whereas the default limit is only a guess at what will fit
        dataset = load()
        return replace(dataset, diagnostics=(*dataset.diagnostics, BatchingAbandoned()))
    return load()


@dataclass
class SourceRows:
    """The data behind a rule file, read when first needed: `data` if given, else the file's own source."""

    original: RuleFile
    data: Input | RowSelection | None = None
    where: list[str] | None = field(default=None, init=False)  # the conditions, if not the stored ones

    def __post_init__(self) -> None:
        if isinstance(self.data, RowSelection):
            self.data, conditions = self.data.data, parse_conditions(self.data.where)
            self.where = None if conditions == get_conditions(self.original.source) else conditions

    @property
    def is_available(self) -> bool:
        """False for rules that never had a source file. One that has gone missing is an error on use."""
        return self.data is not None or self.original.has_source

    @cached_property
    def dataset(self) -> Dataset:
        source = self.original.meta.source
        for data in (self.data, self.original.rows):
            if data is not None:
                return self._open(data)
        if not source or not source.path:
            raise InputError(
                "This needs the rows, and the rule file names no source, as when it was mined from "
                "standard input, a --query or PostgreSQL. Pass the data with --data."
            )
        if path := find_intact_source(self.original):
            return self._verify_row_count(self._open(path)) if self.where is None else self._open(path)
        exists = any(path.exists() for path in list_source_paths(source, self.original.directories))
        if (
            not exists
            and not detect_engine(source.path)  # a rule file must not cause a connection to a database server
            and (resources := current_resources.get())
            and (resources.cluster or "://" in source.path)
        ):
            remote = self._open(source.path)  # which perhaps only the workers can see
            if remote.source.sha256 == source.sha256:
                return remote
            exists = True
        problem = (
            "has changed since the rules were mined"
            if exists
            else "is not found relative to the working directory or the rule file"
        )
        raise InputError(
            f"This needs the rows of the rules, and {source.path} {problem}. "
            "Pass the data with --data; if it holds other rows, the rules are recounted on them."
        )

    def _open(self, data: Input) -> Dataset:
        open_rows = partial(open_data, data, {})
        if self.where is not None:
            return open_rows(like=replace_conditions(self.original.source, self.where))
        try:
            return open_rows(like=self.original.meta.source)
        except InputError as error:
            conditions = get_conditions(self.original.source)
            # A plain InputError may be a column of the condition that the data lacks.
            if not conditions or type(error) not in (NoTransactionsError, InputError):
                raise
            raise InputError(
                f"{error} The rule file stores --where {' AND '.join(conditions)!r}. "
                "Replace it with --where SQL, or clear it with --where ''."
            ) from error

    def _verify_row_count(self, dataset: Dataset) -> Dataset:
        """The same bytes can give other rows, as under --where "day < current_date", or in another release."""
        meta, total = self.original.meta, dataset.transactions.total
        expected = self.original.source.transaction_count
        if (
            expected is None
            and meta.get_stage("mine")
            and not meta.get_stage("compare")
            and self.original.sides
        ):
            # Format 1 has no transaction_count, and the same n_total in every row.
            expected = next(iter(self.original.parts[0](["n_total"])["n_total"][:1].to_pylist()), None)
        if expected not in (None, total):
            raise InputError(
                f"{dataset.source.path} now reads as {total:,} transactions, and the rules were "
                f"counted in {expected:,}. Mine them again."
            )
        return dataset

    @cached_property
    def is_recounted(self) -> bool:
        """Whether `data` may hold other rows than the rules were counted in."""
        if self.where is not None:
            return True
        if self.data is None:
            return False
        old_hash = self.original.source.sha256
        if old_hash and self.dataset.source.sha256:
            return old_hash != self.dataset.source.sha256
        return not have_equal_counts(self.original, self._recounted_file)

    @cached_property
    def file(self) -> RuleFile:
        """The rule file with counts that agree with `dataset`. Without `data` or `where` nothing is read."""
        if self.data is None and self.where is None:
            return self.original
        file, old = self.original, self.original.source
        earlier, search_space = old.earlier_sources, old.full_search_space
        if self.is_recounted:
            # A correction for held-out rows is valid for those rows only.
            search_space = search_space or file.meta.search_space
            file = self._recounted_file.with_meta(search_space=search_space)
            latest = EarlierSource(
                old.path, old.relative_path, old.sha256, get_conditions(old), old.transaction_count, old.table
            )
            earlier = [*earlier, latest]
        source = structs.replace(self.dataset.source, earlier_sources=earlier, full_search_space=search_space)
        return replace(file.with_meta(source=source), rows=file.rows if self.data is None else None)

    @property
    def notes(self) -> list[str]:
        if not self.is_recounted:
            return []
        dropped = [name for name in self.original.columns if name not in self.file.columns]
        note = f"recounted on {self.dataset.transactions.total:,} other transactions"
        note += f", dropping the outdated {', '.join(dropped)}" if dropped else ""
        rows = [dropped.format_message() for dropped in self.dataset.dropped]
        return [note, *rows, *self.file.notes]

    @cached_property
    def _recounted_file(self) -> RuleFile:
        return recount_file(self.original, self.dataset)


def find_intact_source(file: RuleFile) -> Path | None:
    """The file's source, if it is still there with the content that was mined."""
    return find_source(file.source, file.directories)
