"""Convert summaries to the columns of a file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rulerank.commands.summarize.cube import Cube
from rulerank.commands.summarize.record import NegativeGroups
from rulerank.commands.summarize.search import MAX_LISTED_CELLS, Summaries, find_drill_downs
from rulerank.model.ragged import Ints, Mask, compute_offsets
from rulerank.rulefile.columns import to_arrow, to_string_array, to_table


def build_summaries_table(
    summaries: Summaries, cube: Cube, hierarchies: Sequence[Sequence[str]], is_count: bool
) -> pa.Table:
    drill_down_indices, measures = (
        find_drill_downs(summaries, cube.columns, hierarchies),
        summaries["measures"],
    )
    amount_type = np.int64 if is_count else np.float64

    def build_cell_lists(padded: Summaries, has_scores: bool = True) -> pa.Array:
        is_listed = padded["items"][..., 0] >= 0
        cells = padded[is_listed]
        numbers = [cells["observed"].astype(amount_type), *[cells["expected"], cells["score"]] * has_scores]
        fields = [_build_name_lists(cells["items"], cube.items), *map(to_arrow, numbers)]
        return _build_lists(
            is_listed, pa.StructArray.from_arrays(fields, (cells.dtype.names or ())[: len(fields)])
        )

    negative = (
        {}
        if is_count
        else {
            "n_negative": summaries["n_negative"],
            "negative": build_cell_lists(summaries["negative"], False),
        }
    )
    drill_downs = summaries["group_by"][drill_down_indices]
    drill_downs = np.where(drill_down_indices[:, None] < 0, -1, drill_downs)
    peculiarity_below = measures["peculiarity"][drill_down_indices]
    peculiarity_below = np.where(drill_down_indices < 0, 0, peculiarity_below)
    return to_table(
        {
            "group_by": _build_name_lists(summaries["group_by"], cube.columns),
            "groups": summaries["groups"],
            "n_total" if is_count else "value_total": summaries["total"].astype(amount_type),
            **{name: measures[name] for name in measures.dtype.names or ()},
            "largest": build_cell_lists(summaries["largest"]),
            "n_peculiar": summaries["n_peculiar"],
            "peculiar": build_cell_lists(summaries["peculiar"]),
            **negative,
            "drill_down": _build_name_lists(drill_downs, cube.columns),
            "peculiarity_below": peculiarity_below,
        }
    )


def collect_negative_groups(summaries: Summaries, cube: Cube) -> NegativeGroups:
    """Return `n_negative` and `negative` over all `summaries`: coarsest groups first, then lowest totals."""
    cells = summaries["negative"]
    is_used = cells["items"][..., 0] >= 0
    cells = cells[is_used]
    order = np.lexsort([cells["observed"], (cells["items"] >= 0).sum(1)])
    cells = cells[order[:MAX_LISTED_CELLS]]
    groups = zip(
        _build_name_lists(cells["items"], cube.items).to_pylist(), cells["observed"].tolist(), strict=True
    )
    return {
        "n_negative": int(summaries["n_negative"].sum()),
        "negative": [{"items": items, "observed": total} for items, total in groups],
    }


def _build_name_lists(padded: Ints, names: list[str]) -> pa.Array:
    return _build_lists(padded >= 0, to_string_array(np.array(names, object)[padded[padded >= 0]].tolist()))


def _build_lists(is_present: Mask, entries: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(compute_offsets(is_present.sum(1)).astype(np.int32)), entries)
