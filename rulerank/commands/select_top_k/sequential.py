"""The rankings of `select-top-k` in which each selected rule changes the scores of the rest."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from rulerank.commands.select_top_k.request import Selection, SelectionRequest
from rulerank.errors import UsageError
from rulerank.model.ragged import RaggedArray
from rulerank.rulefile.schema import Ranking
from rulerank.wording import format_count
lazy from rulerank.commands.select_top_k.maxent import (
    BackgroundModel,
    find_significant_tiles,
    select_informative_tiles,
)
lazy from rulerank.commands.select_top_k.see_and_know_step import select_by_see_and_know
lazy from rulerank.findings.selection import DEFAULT_ALPHA
lazy from rulerank.ranking.lookup import compute_fingerprints
lazy from rulerank.search.baseline import Baseline, needs_baseline
lazy from rulerank.search.recount import encode_sides


def _select_by_maxent(request: SelectionRequest) -> Selection:
    file = request.source.file
    if not file.sides:
        raise UsageError("--by maxent ranks rules or itemsets, and the file holds summaries.")
    data, sides = encode_sides(file, request.source.dataset)
    tiles = reduce(RaggedArray.union, sides)
    counts = file.column("n_both" if len(sides) == 2 else "count").astype(np.int64)
    # Rules with the same items form one tile, which the most confident of them represents.
    preference = -file.column("n_antecedent").astype(float) if len(sides) == 2 else np.zeros(len(file))
    model = BackgroundModel.fit(data)
    notes = [f"ranked {len(file):,} by maxent, given each row's size and each item's count"]
    if_empty = "The sizes of the rows and the counts of the items imply them all."
    order = np.argsort(-preference, kind="stable")
    candidates = np.sort(order[np.unique(compute_fingerprints([tiles])[order], return_index=True)[1]])
    if (alpha := request.alpha or DEFAULT_ALPHA) < 1 and needs_baseline(request.source.dataset.source):
        baseline = Baseline.from_dataset(request.source.dataset, data)
        candidates = candidates[find_significant_tiles(baseline, tiles.take(candidates), alpha)]
        notes.append(f"{format_count(len(candidates), 'itemsets')} significant")
        if_empty = (
            "None is significant beyond what simpler facts predict. To rank them untested, add --alpha 1."
        )
    rows, score, bits = select_informative_tiles(
        data, model, tiles.take(candidates), counts[candidates], request.k, preference[candidates]
    )
    if model.residual > 1e-3:
        notes.append(f"the model's margins are off by {model.residual:.2g}")
    selected = file.take(candidates[rows]).with_columns({"maxent": score, "new_bits": bits})
    return Selection(selected.with_meta(ranking=Ranking("maxent")), notes, if_empty)


def _select_by_see_and_know(request: SelectionRequest) -> Selection:
    return select_by_see_and_know(request)


SEQUENTIAL_METHODS: dict[str, Callable[[SelectionRequest], Selection]] = {
    "maxent": _select_by_maxent,
    "see-and-know": _select_by_see_and_know,
}
