"""Cut each view's numeric columns where that describes the categories of the other view."""

import numpy as np

from rulerank.commands.find_redescriptions.sides import Views, build_views
from rulerank.model.dataset import Dataset
from rulerank.model.items import Interval
from rulerank.model.read_options import ReadOptions
lazy from rulerank.subgroups.features import list_fixed_columns
lazy from rulerank.subgroups.rebinning import fit_intervals, rebin_columns

_MAX_DESCRIBED_ITEMS = 40  # of a view, the commonest
_MIN_COUNT = 5


def fit_cut_points(dataset: Dataset, views: Views, reading: ReadOptions) -> tuple[Dataset, Views]:
    """Only a column that lies wholly in one view, and is not in a taxonomy, gets new bins."""
    data, intervals = dataset.transactions, dict[str, list[Interval]]()
    binned = [name for name in dataset.columns if dataset.source.bins[name].edges is not None]
    fixed_columns = list_fixed_columns(dataset, reading) if binned else ()
    names_by_view = [{data.names[code] for code in np.flatnonzero(view)} for view in views.items]
    for names, other_names in (names_by_view, names_by_view[::-1]):
        columns = [
            column
            for column in binned
            if column in dataset.number_readers and column not in fixed_columns
            if names.difference(data.ancestors).issuperset(dataset.columns[column].names)
        ]
        counts = {n: data.counts[data.codes[n]] for n in other_names if data.attributes.get(n) not in binned}
        items = sorted((name for name in counts if counts[name] >= _MIN_COUNT), key=lambda n: (-counts[n], n))
        intervals |= fit_intervals(dataset, columns, items[:_MAX_DESCRIBED_ITEMS]) if columns else {}
    if not intervals:
        return dataset, views
    rebinned = rebin_columns(dataset, intervals)
    for column in intervals:
        names = next(names for names in names_by_view if dataset.columns[column].names[0] in names)
        names.update(rebinned.columns[column].names)
    left, right = (
        np.array([name in names for name in rebinned.transactions.names]) for names in names_by_view
    )
    return rebinned, build_views(rebinned.transactions, left, right)
