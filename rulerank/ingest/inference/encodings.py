"""How one column's values become `column=value` items: as --bins says, as stored, or by the column's type."""

import math
import re

import numpy as np

from rulerank.diagnostics import StrayValueKept
from rulerank.errors import InputError, UsageError
from rulerank.ingest.frame import Frame, ValueMap
from rulerank.ingest.layouts.columns import ColumnItems
from rulerank.ingest.limits import MAX_BINS
from rulerank.ingest.plan import PlanNotes
from rulerank.ingest.row_filters import Weights
from rulerank.ingest.survey import Survey
from rulerank.ingest.values import parse_dates
from rulerank.model.discretization import DEFAULT_BIN_COUNT, Bins, build_mdlp_bins, build_quantile_bins
from rulerank.model.items import fold_name, format_exact_number, format_value_item
from rulerank.model.provenance import DATE_PARTS, ColumnEncoding
from rulerank.model.ragged import Ints, Mask

type BinSpec = ColumnEncoding | int  # or a number of bins, whose edges are still to be chosen

_DATE_FORMATS = {"year": "%Y", "quarter": "Q%q", "month": "%B", "weekday": "%A", "hour": "%H"}


def parse_bin_specs(survey: Survey, specs: list[str]) -> tuple[dict[str, BinSpec], int | None]:
    """What --bins says of each column, and its number of bins for the others."""
    by_column, default_count = {}, None
    for text in specs:
        name, sign, method = text.rpartition("=")
        spec = _parse_bin_spec(method.strip().lower())
        if spec is not None and sign:
            purpose = "grouping its rows" if name in (survey.request.table_columns or ()) else "--bins"
            by_column[survey.require_column(name, purpose)] = spec
        elif isinstance(spec, int):
            default_count = spec
        else:
            raise UsageError(
                f"--bins {text!r} is not understood. Write a number of bins from 2 to {MAX_BINS:,} (5, or age=5), "
                f"edges (age=18,40,65; a single edge as age=18,), zip=category, or day={'|'.join(DATE_PARTS)}."
            )
    return by_column, default_count


def _parse_bin_spec(method: str) -> BinSpec | None:
    if kind := next((kind for kind in DATE_PARTS if kind == method), None):
        return ColumnEncoding(kind)
    if re.fullmatch(r"[0-9]{1,9}", method):
        return int(method) if 2 <= int(method) <= MAX_BINS else None
    try:
        edges = sorted(filter(math.isfinite, {float(edge) for edge in method.split(",") if edge.strip()}))
    except ValueError:
        return ColumnEncoding("category") if method == "category" else None
    return ColumnEncoding("intervals", edges, []) if 0 < len(edges) < MAX_BINS else None


def choose_edges(
    survey: Survey, name: str, bin_count: int | None, classes: ValueMap | None, weights: Weights | None
) -> ColumnEncoding:
    """Bins of similar size or, given the class of each row and no `bin_count`, bins that separate the classes."""
    profile = survey[name]
    if not (is_finite := np.isfinite(profile.numbers)).any():
        raise InputError(f"{profile.location} holds no numbers to cut into bins. Check --bins.")
    indices = np.full(len(is_finite), -1)
    numbers, indices[is_finite] = np.unique(profile.numbers[is_finite], return_inverse=True)

    def tabulate(groups: Ints, classes: ValueMap | None) -> Ints:
        """Weighted counts by class, for each group of `numbers`."""
        value_map = ValueMap(name, profile.values, np.append(groups, -1)[indices], -1)
        return np.sum(list(survey.map(_cross_tabulate, value_map, classes, weights)), axis=0)

    if weights:
        counts = tabulate(np.arange(len(numbers)), None)[:, 0]
    else:
        counts = np.bincount(indices[is_finite], profile.counts[is_finite]).astype(np.int64)
    bins = (
        build_mdlp_bins(numbers, counts, lambda groups: tabulate(groups, classes))
        if classes and not bin_count
        else None
    )
    bins = bins or build_quantile_bins(numbers, counts, bin_count or DEFAULT_BIN_COUNT)
    return ColumnEncoding("intervals", bins.edges, bins.point_edges)


def _cross_tabulate(
    frame: Frame, groups: ValueMap, classes: ValueMap | None, weights: Weights | None
) -> Ints:
    shape = int(groups.table.max()) + 1, int(classes.table.max()) + 1 if classes else 1
    cells = frame.map_values(groups) * shape[1] + (frame.map_values(classes) if classes else 0)
    is_counted = cells >= 0
    counts = np.bincount(
        cells[is_counted], weights.parse(frame)[is_counted] if weights else None, shape[0] * shape[1]
    )
    return counts.astype(np.int64).reshape(shape)


def is_tick_column(survey: Survey, name: str) -> bool:
    """Whether an empty cell means no, rather than unknown. A column that had other values earlier is not one."""
    return survey[name].marks_only_presence and fold_name(name) not in map(
        fold_name, {*survey.request.earlier.attributes.values()}
    )


def build_items(
    survey: Survey, name: str, label: str, encoding: ColumnEncoding, is_missing: Mask, notes: PlanNotes
) -> ColumnItems:
    """Map each value to its item. Intervals, numbers and months rise, and words are alphabetical."""
    profile, kind = survey[name], encoding.kind
    codes = np.full(len(profile.values), -1, np.int32)
    texts: list[str] = []
    if kind in DATE_PARTS:
        dates = parse_dates(profile.values.filter(is_known := ~profile.is_placeholder), profile.date_order)
        _, firsts, codes[is_known] = np.unique(
            getattr(dates.dt, kind)(), return_index=True, return_inverse=True
        )
        texts = dates.gather(firsts).dt.to_string(_DATE_FORMATS[kind]).to_list()
    elif kind == "number":
        is_known = ~np.isnan(profile.numbers)
        distinct, codes[is_known] = np.unique(profile.numbers[is_known], return_inverse=True)
        texts = list(map(format_exact_number, distinct))
    elif kind == "intervals":
        bins, is_known = Bins(encoding.edges or [], encoding.alone or []), ~np.isnan(profile.numbers)
        used, codes[is_known] = np.unique(bins.find_indices(profile.numbers[is_known]), return_inverse=True)
        texts = [str(interval) for interval in map(bins.list_intervals().__getitem__, used)]
    prefix = format_value_item(label, "")
    names = [prefix + text for text in texts]
    is_word = ~is_missing if kind == "category" else profile.is_stray & encoding.is_numeric
    if is_word.any():
        words = profile.values.filter(is_word)
        if kind != "category":
            location, value = survey.locate_value(name, words.sort().head(1))
            notes.diagnostics.append(StrayValueKept(value, location, label))
        word_codes, items = notes.normalizer.normalize(words.to_list(), profile.counts[is_word], prefix)
        order = sorted(range(len(items)), key=lambda index: _get_natural_key(items[index][len(prefix) :]))
        codes[is_word] = len(names) + np.argsort(order)[word_codes]
        names += [items[index] for index in order]
    notes.encodings[label] = encoding
    if not is_tick_column(survey, name):
        notes.attributes |= dict.fromkeys(names, label)
    return ColumnItems(label, names, ValueMap(name, profile.values, codes, -1))


def _get_natural_key(text: str) -> list[str]:
    """Sorts `9th` before `10th`."""
    return [
        part.zfill(20) if index % 2 else part
        for index, part in enumerate(re.split(r"(\d+)", text.casefold()))
    ]
