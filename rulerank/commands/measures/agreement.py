"""Rank correlation between the measures of one rule file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulerank.commands.measures.selection import NameList, parse_measure_names, select_measures
from rulerank.errors import InputError, UsageError
from rulerank.inputs.rules import SourceRows, open_rules
from rulerank.measures.catalog import ITEMSET_MEASURES, MEASURES
from rulerank.model.ragged import Floats
from rulerank.ranking.columns import Scores
from rulerank.rulefile.file import RuleFile
from rulerank.stats.ranks import compute_spearman_matrix

MIN_FAMILY_CORRELATION = 0.9  # minimum correlation within a family
MAX_SAMPLE_SIZE = 20_000  # rules; the sampling error of a correlation is then about 0.01


@dataclass(frozen=True, eq=False)
class Agreement:
    names: list[str]
    correlations: Floats
    sample_size: int
    file: RuleFile
    notes: list[str]

    def find_families(self) -> list[list[int]]:
        """Return the complete-linkage clusters of the rankings, largest first. A constant ranking is in none."""
        varying = np.flatnonzero(~np.isnan(self.correlations.diagonal())).tolist()
        clusters = {index: [index] for index in varying}
        linkage = np.nan_to_num(self.correlations, nan=-1)
        np.fill_diagonal(linkage, -1)
        while linkage.max() >= MIN_FAMILY_CORRELATION:
            first, second = sorted(divmod(int(linkage.argmax()), len(linkage)))
            clusters[first] += clusters.pop(second)
            linkage[first] = linkage[:, first] = np.minimum(linkage[first], linkage[second])
            linkage[second] = linkage[:, second] = -1
        return sorted(map(sorted, clusters.values()), key=len, reverse=True)


def compute_agreement(
    rules: Any, *, measure: NameList = (), property: NameList = (), criterion: NameList = (), data: Any = None
) -> Agreement:
    """Correlate the rankings by the named measures and columns; by default, by all that need no other input."""
    eligible = [entry.name for entry in select_measures(property=property, criterion=criterion)]
    source = SourceRows(open_rules(rules, "rules", "itemsets"), data)
    file = source.file
    scores, row_count = Scores(file, lambda: source.dataset), len(file)
    if requested := [scores.resolve_name(name) for name in parse_measure_names(measure)]:
        names = [name for name in dict.fromkeys(requested) if name in eligible or name not in MEASURES]
    elif file.meta.kind == "itemsets":
        names = [name for name in eligible if name in ITEMSET_MEASURES]
    else:
        names = [name for name in eligible if MEASURES[name].needs == "table" or name in file.columns]
    if len(names) < 2:
        raise UsageError(
            f"Comparing rankings requires at least two measures, got {len(names)}. "
            "Add some to --measure, or remove --property or --criterion."
        )
    if row_count < 2:
        raise InputError(
            f"Comparing rankings requires at least two {file.meta.kind}, got {row_count}. "
            "Mine with lower thresholds."
        )
    if row_count > MAX_SAMPLE_SIZE:
        # Scores that depend on the other rules must be computed before sampling.
        scored = scores.add_columns(
            [name for name in names if name not in MEASURES or MEASURES[name].needs == "rules"]
        )
        sample = np.sort(np.random.default_rng(0).choice(row_count, MAX_SAMPLE_SIZE, replace=False))
        scores = Scores(scored.take(sample), scores.open_data)
    correlations = compute_spearman_matrix([scores.compute_rank_keys(name) for name in names])
    return Agreement(names, correlations, len(scores.file), file, source.notes)
