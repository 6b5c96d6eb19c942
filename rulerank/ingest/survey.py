"""Questions about the whole data. Each answer is a sum over batches, so batch size and row order cannot change it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct, field
lazy import polars as pl

from rulerank.errors import InputError, format_choices_hint
from rulerank.execution.resources import NeedsMemoryError
from rulerank.ingest.batch_set import BatchSet, RowFilter
from rulerank.ingest.request import NoTransactionsError, ReadRequest
from rulerank.ingest.schema import Schema
from rulerank.model.items import fold_name
from rulerank.model.ragged import Ints
lazy from rulerank.ingest.frame import Frame
lazy from rulerank.ingest.profile import Profile


class Survey(Struct, frozen=True, eq=False):
    batches: BatchSet
    schema: Schema
    request: ReadRequest
    filters: tuple[RowFilter, ...] = ()
    _profiles: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.schema.names or []

    def match_column(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and padding."""
        key = fold_name(" ".join(name.split()))
        return (
            name
            if name in self.names
            else next((column for column in self.names if fold_name(column) == key), None)
        )

    def require_column(self, name: str, option: str, hint: str = "") -> str:
        if (column := self.match_column(name)) is None:
            raise InputError(
                f"{self.request.label} has no column {name!r} for {option}. "
                f"{format_choices_hint(name, self.names)}{hint}"
            )
        return column

    def require_rows(self) -> None:
        """Inference needs at least one row."""
        if not any(profile.row_count for profile in self._profiles.values()) and not any(self.map(len)):
            raise NoTransactionsError(self.request.label, sum(self.map(attrgetter("dropped")), Counter()))

    def add_filter(self, row_filter: RowFilter) -> Survey:
        return replace(self, filters=(*self.filters, row_filter), _profiles={})

    def take_last_batch(self) -> Survey:
        """Data in memory counts as one batch."""
        if not self.batches.resources:
            return self
        return replace(self, batches=replace(self.batches, batches=self.batches.batches[-1:]), _profiles={})

    def map[R](self, task: Callable[..., R], *arguments: Any) -> Iterator[R]:
        """task(block, *arguments) for the filtered rows of each batch."""
        return self.batches.map(task, self.filters, *arguments)

    def __getitem__(self, name: str) -> Profile:
        return self._profiles.get(name) or self.get_profiles([name])[0]

    def get_profiles(self, names: Sequence[str]) -> list[Profile]:
        """Exact profiles, from one pass over the data for all that are not cached."""
        if new := [name for name in dict.fromkeys(names) if name not in self._profiles]:
            self._profiles.update(zip(new, self._compute_profiles(new, None), strict=True))
        return [self._profiles[name] for name in names]

    def sample_profiles(self, names: list[str], max_value_count: int) -> list[Profile]:
        """Profiles of bounded size, whatever the number of distinct values."""
        return self._compute_profiles(names, max_value_count) if names else []

    def count_combinations(self, names: list[str]) -> int:
        """The number of distinct rows of these columns, among those with a value in the first."""
        combinations = None
        for part in self.map(_find_combinations, names):
            combinations = part if combinations is None else pl.concat([combinations, part]).unique()
            self._check_size(int(combinations.estimated_size()), names[0])
        return 0 if combinations is None else len(combinations)

    def locate_value(self, name: str, values: pl.Series | None) -> tuple[str, str]:
        """The location and value of the first row that holds one of `values`, or an empty cell for None."""
        return next(filter(None, self.map(_locate_value, name, values)))

    def _compute_profiles(self, names: list[str], max_value_count: int | None) -> list[Profile]:
        text_format = self.schema.text_format
        mark = self.request.options.get("decimal_mark", text_format.decimal_mark if text_format else ".")
        profiles: list[Profile] = []
        for row_count, columns in self.map(_count_values, names):
            parts = [
                Profile(
                    name,
                    *column,
                    row_count,
                    f"{self.request.label}, column {name!r}",
                    "." if name in self.schema.numeric_columns else mark,
                )
                for name, column in zip(names, columns, strict=True)
            ]
            profiles = list(map(_add_profiles, profiles, parts, strict=True)) if profiles else parts
            profiles = (
                [profile.sample(max_value_count) for profile in profiles] if max_value_count else profiles
            )
            sizes = {p.name: int(p.values.estimated_size()) + 24 * len(p.values) for p in profiles}
            self._check_size(sum(sizes.values()), max(sizes, key=sizes.__getitem__))
        return profiles

    def _check_size(self, size: int, name: str) -> None:
        if self.batches.max_statistics_bytes and size > self.batches.max_statistics_bytes:
            column = name if re.fullmatch(r"[\w.-]+", name) else repr(name)
            raise NeedsMemoryError(
                f"Column {name!r} of {self.request.label} has too many distinct values for the memory limit. Give "
                f"--ignore-column {column} or --id-column {column} with a --layout, or raise --memory-limit."
            )


def _count_values(frame: Frame, names: list[str]) -> tuple[int, list[tuple[pl.Series, Ints]]]:
    return len(frame), [(column.values, column.counts) for column in frame.get_columns(names)]


def _add_profiles(left: Profile, right: Profile) -> Profile:
    entries = {"value": pl.concat([left.values, right.values]), "count": np.append(left.counts, right.counts)}
    values, counts = pl.DataFrame(entries).group_by("value").sum()
    return replace(left, values=values, counts=counts.to_numpy(), row_count=left.row_count + right.row_count)


def _find_combinations(frame: Frame, names: list[str]) -> pl.DataFrame:
    columns = frame.get_columns(names)
    codes = pl.DataFrame([column.codes for column in columns], orient="col").filter(pl.first() >= 0).unique()
    return pl.DataFrame(
        c.values.extend_constant(None, 1).gather(part).alias(part.name)
        for c, part in zip(columns, codes, strict=True)
    )


def _locate_value(frame: Frame, name: str, values: pl.Series | None) -> tuple[str, str] | None:
    column = frame[name]
    if values is None:
        return (frame.locate(int(column.codes.argmin())), "") if column.counts.sum() < len(frame) else None
    if not (is_matching := column.values.is_in(values.implode()).to_numpy()).any():
        return None
    row, value = column.find_first_row(is_matching)
    return frame.locate(row), value
