"""A table's columns as bin codes, and conditions on them."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple, cast

import numpy as np

from rulerank.errors import InputError
from rulerank.model.conditions import format_interval_item, match_name
from rulerank.model.dataset import Dataset
from rulerank.model.discretization import round_edge
from rulerank.model.items import Interval, format_exact_number, negate_item
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray, compute_offsets
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.model.row_arrays import look_up, map_rows, persist, reduce_rows, sum_rows
from rulerank.runtime import parallel_map

type BinCodes = np.ndarray[Any, np.dtype[np.uint16]]
type Conjunction = tuple[Condition, ...]  # in ascending order, with at most one condition on a feature
type _ValueCounts = tuple[Floats, Ints | Floats, Codes | None]  # distinct values, their counts and groups

MAX_BINS = 255  # of an ordered feature
_MAX_CATEGORIES = 65_000  # rarer values share one bin, which is never a condition
_MAX_ORDINAL_VALUES = 10  # a column that the reader kept as more distinct numbers holds codes
_MAX_POINTS = 24  # with no more distinct numbers, one bin is written as `month=12`
_MIN_MODE_SHARE = 0.05  # of the rows; such a value gets a bin of its own


class Condition(NamedTuple):
    """The bins from `low` to `high` inclusive, or all others. Bin 0, a missing value, satisfies neither."""

    feature: int
    low: int
    high: int
    is_negated: bool = False


class Feature(NamedTuple):
    name: str  # as in items: `age`, `month(day)`
    column: str  # the column that it is derived from
    bin_count: int  # without bin 0
    items: Sequence[str] = ()  # categorical: bin b is items[b - 1]; one more bin may hold all other values
    edges: Sequence[float] = ()  # ordered: bin b is [edges[b - 1], edges[b]), from -inf to inf
    points: Sequence[float] = ()  # ordered and discrete: the one value in each bin

    @property
    def is_ordered(self) -> bool:
        return bool(self.edges)

    @property
    def has_negations(self) -> bool:
        """Whether a negated value can differ from every other value."""
        return not self.is_ordered and (self.bin_count > 2 or self.bin_count > len(self.items))

    def format_item(self, condition: Condition) -> str:
        _, low, high, is_negated = condition
        if not self.is_ordered:
            item = self.items[low - 1]
        elif low == high and self.points:
            item = format_interval_item(self.name, Interval(self.points[low - 1], self.points[low - 1]))
        else:
            item = format_interval_item(self.name, Interval(self.edges[low - 1], self.edges[high]))
        return negate_item(item) if is_negated else item


@dataclass(frozen=True, eq=False)
class FeatureTable:
    features: list[Feature]
    codes: BinCodes  # a row array, by feature and row

    @cached_property
    def row_count(self) -> int:
        return int(sum_rows(np.size, self.codes, 1))

    @cached_property
    def offsets(self) -> Ints:
        """The index of each feature's bin 0 in a histogram of all features, and the length of that."""
        return compute_offsets(np.array([feature.bin_count + 1 for feature in self.features], np.int64))

    def take_rows(self, rows: Ints | Mask) -> FeatureTable:
        return replace(self, codes=persist(map_rows(_take_rows, self.codes, rows)))

    def take_features(self, indices: Sequence[int]) -> FeatureTable:
        return FeatureTable([self.features[index] for index in indices], persist(self.codes[list(indices)]))

    def evaluate_conditions(self, conditions: Iterable[Condition]) -> Mask:
        """Return the rows that satisfy all `conditions`."""
        return map_rows(_evaluate_conditions, self.codes, tuple(conditions))

    def round_cut_points(self, conditions: Conjunction) -> Conjunction:
        """Return conditions on the same rows, with each cut point dropped or else as short as possible."""
        rounded = list(conditions)
        for index, condition in enumerate(conditions):
            feature = self.features[condition.feature]
            if not feature.is_ordered:
                continue
            other_rows = self.evaluate_conditions(rounded[:index] + rounded[index + 1 :])
            used = np.flatnonzero(np.bincount(self.codes[condition.feature].compress(other_rows)))
            inside = used[(used >= condition.low) & (used <= condition.high)].tolist()
            if not inside or (len(inside) == 1 and feature.points):
                rounded[index] = condition._replace(low=inside[0], high=inside[0]) if inside else condition
                continue
            below = used[used < condition.low].max(initial=0)
            above = used[used > condition.high].min(initial=feature.bin_count + 1)
            low = _find_shortest_edge(feature, range(inside[0] - 1, below - 1, -1)) + 1
            high = _find_shortest_edge(feature, range(inside[-1], above))
            rounded[index] = Condition(condition.feature, low, high)
        return tuple(rounded)

    def format_items(self, conditions: Conjunction) -> list[str]:
        """Return sorted items, with rounded cut points, that every stage evaluates to the same rows."""
        return sorted(self.features[c.feature].format_item(c) for c in self.round_cut_points(conditions))


def _take_rows(codes: BinCodes, rows: Ints | Mask) -> BinCodes:
    return np.ascontiguousarray(codes[:, rows])


def _evaluate_conditions(codes: BinCodes, conditions: Conjunction) -> Mask:
    rows = np.ones(codes.shape[1], bool)
    for feature, low, high, is_negated in conditions:
        bins = codes[feature]
        is_inside = (bins >= low) & (bins <= high)
        rows &= ~is_inside & (bins > 0) if is_negated else is_inside
    return rows


def _count_digits(edge: float) -> int:
    return -1 if math.isinf(edge) else len(format_exact_number(abs(edge)).replace(".", "").strip("0"))


def _find_shortest_edge(feature: Feature, indices: range) -> int:
    return min(indices, key=lambda index: _count_digits(feature.edges[index]))


def _choose_edge(low: float, high: float) -> float:
    """Return a shortest number in (low, high], and of those rather one that is in the data."""
    return high if high - low == 1 and high % 1 == 0 else min(high, round_edge(low, high), key=_count_digits)


def list_fixed_columns(dataset: Dataset, options: ReadOptions) -> list[str]:
    """Return the columns whose cut points --bins sets. A bare number applies to all."""
    specs = normalize_options(options).get("bins", [])
    if not all("=" in spec for spec in specs):
        return list(dataset.columns)
    return [name for spec in specs if (name := match_name(spec.rpartition("=")[0], dataset.columns))]


def encode_features(
    dataset: Dataset, excluded_columns: Collection[str] = (), fixed_columns: Collection[str] = ()
) -> FeatureTable:
    """Encode a table of row arrays. Numbers in `fixed_columns` are cut only between the reader's bins.

    A numeric column that the reader left out as a duplicate is included, as it adds an order.
    """
    duplicates = {name: exclusion.original for name, exclusion in dataset.source.left_out.items()}
    columns = {name: name for name in dataset.columns}
    columns |= {
        name: name
        for name in dataset.number_readers
        if (original := duplicates.get(name)) and original not in excluded_columns
    }
    columns |= {name: part.column for name, part in dataset.date_parts.items()}
    names = [name for name, column in columns.items() if column not in excluded_columns]

    def encode(name: str) -> tuple[Feature, BinCodes] | None:
        feature, codes = _encode_column(dataset, name, name in fixed_columns)
        bins = persist(codes.astype(np.uint16))
        return (feature, bins) if bins.min() < bins.max() else None

    varying = list(filter(None, parallel_map(encode, names)))
    codes = map_rows(_stack_codes, [bins for _, bins in varying], dataset.transactions.rows)
    return FeatureTable([feature for feature, _ in varying], persist(codes))


def _stack_codes(columns: list[BinCodes], rows: RaggedArray) -> BinCodes:
    return np.array(columns, np.uint16).reshape(len(columns), len(rows))


def _encode_column(dataset: Dataset, name: str, is_fixed: bool) -> tuple[Feature, BinCodes | Ints | Codes]:
    weights = dataset.transactions.weights
    if part := dataset.date_parts.get(name):
        try:
            numbers = part.read_numbers()
        except InputError:  # invalid or ambiguous dates stay left out, as the reader reports
            numbers = dataset.transactions.fill_rows(np.nan)
        feature, codes = encode_numbers(name, numbers, weights)
        codes *= feature.bin_count > 1  # a constant part would only tell which dates are missing
        return feature._replace(column=part.column), codes
    encoding, attribute = dataset.source.bins.get(name), dataset.columns.get(name)
    if encoding is None or attribute is None:
        return encode_numbers(name, dataset.number_readers[name](), weights)
    is_discrete = encoding.kind == "number" and len(attribute.names) <= _MAX_ORDINAL_VALUES
    is_presence_only = not dataset.transactions.attributes.keys() & attribute.names
    if (
        name in dataset.number_readers
        and not is_presence_only
        and (is_discrete or encoding.edges is not None)
    ):
        groups = attribute.codes if is_fixed else None
        return encode_numbers(name, dataset.number_readers[name](), weights, groups)
    if is_presence_only:  # an empty cell means false, so it satisfies the negation
        codes = np.where(attribute.codes < 0, len(attribute.names), attribute.codes) + 1
        return Feature(name, name, len(attribute.names) + 1, attribute.names), codes
    if len(attribute.names) <= _MAX_CATEGORIES:
        return Feature(name, name, len(attribute.names), attribute.names), attribute.codes + 1
    counts = np.bincount(attribute.codes + 1, weights, len(attribute.names) + 1)[1:]
    kept = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    mapping = np.append(np.full(len(counts), len(kept) + 1), 0)
    mapping[kept] = np.arange(1, len(kept) + 1)
    items = [attribute.names[code] for code in kept]
    return Feature(name, name, len(kept) + 1, items), look_up(mapping, attribute.codes)


def encode_numbers(
    name: str,
    numbers: Floats,
    weights: Ints | None = None,
    groups: Codes | None = None,
) -> tuple[Feature, BinCodes]:
    """Return an ordered feature and each row's bin. NaN is missing. No cut divides one of the `groups`."""
    factorized = map_rows(_factorize, numbers)
    values, counts, value_groups = reduce_rows(_merge_counts, _count_values, factorized, weights, groups)
    is_finite = np.isfinite(values)
    finite, counts = values[is_finite], counts[is_finite]
    if value_groups is None:
        gaps = list(pairwise(finite[_choose_quantiles(counts)].tolist()))
    else:
        gaps = [(finite[i], finite[i + 1]) for i in np.flatnonzero(np.diff(value_groups[is_finite]))]
    edges = [-math.inf, *starmap(_choose_edge, gaps), math.inf]
    has_points = len(finite) == len(edges) - 1 <= _MAX_POINTS and not np.isinf(values).any()
    feature = Feature(name, name, len(edges) - 1, (), edges, finite.tolist() if has_points else ())
    return feature, map_rows(_assign_bins, factorized, edges)


def _count_values(factorized: tuple[Floats, Ints], weights: Any, groups: Codes | None) -> _ValueCounts:
    values, indices = factorized
    value_groups = None
    if groups is not None:
        value_groups = np.empty(len(values), np.int32)
        value_groups[indices] = groups
    return values, np.bincount(indices, weights), value_groups


def _merge_counts(*parts: _ValueCounts) -> _ValueCounts:
    values, counts, groups = (None if a is None else np.append(a, b) for a, b in zip(*parts, strict=True))
    return _count_values(_factorize(cast(Floats, values)), counts, groups)


def _assign_bins(factorized: tuple[Floats, Ints], edges: list[float]) -> BinCodes:
    values, indices = factorized
    bins = np.where(np.isnan(values), 0, np.searchsorted(edges[:-1], values, "right"))
    return bins.astype(np.uint16).take(indices)


def _factorize(numbers: Floats) -> tuple[Floats, Ints]:
    """Return the sorted distinct values and each number's index. Integers in a narrow range need no sort."""
    low, high = float(numbers.min(initial=np.inf)), float(numbers.max(initial=-np.inf))
    if not (0 <= high - low < len(numbers) and np.array_equal(numbers, np.floor(numbers))):
        return np.unique(numbers, return_inverse=True)
    offsets = (numbers - low).astype(np.int64)
    is_used = np.bincount(offsets) > 0
    return np.flatnonzero(is_used) + low, (np.cumsum(is_used) - 1).take(offsets)


def _choose_quantiles(counts: Ints | Floats) -> Ints:
    """Return at most MAX_BINS indices of distinct values. The roundest number between two of them is an edge."""
    if len(counts) <= MAX_BINS:
        return np.arange(len(counts))
    modes = np.flatnonzero(counts >= _MIN_MODE_SHARE * counts.sum())
    cumulative = np.cumsum(np.minimum(counts, counts.sum() / MAX_BINS))
    steps = np.linspace(0, cumulative[-1], MAX_BINS - 3 * len(modes))
    indices = np.concatenate([np.searchsorted(cumulative, steps), modes - 1, modes, modes + 1])
    return np.unique(indices.clip(0, len(counts) - 1))
