"""The one-pass screen keeps the rules that sorting the whole file would."""

import numpy as np
import pytest
from naive import SAMPLES

import rulerank
from rulerank.findings import screening
from rulerank.findings.baskets import score_by_phi
from rulerank.rulefile import file as rule_file
from rulerank.rulefile.file import RuleFile


@pytest.mark.parametrize("decimals", [1, 12])  # few decimals make ties
def test_best_rules_of_each_length_are_kept(monkeypatch, decimals):
    mined = rulerank.mine.declaration.run(SAMPLES / "baskets.csv", min_count=10)

    def screen(file):
        return screening.screen_rules(file, None, lambda pool: score_by_phi(pool).round(decimals), 0.05)

    significant = screen(mined)
    order = np.argsort(-significant.scores, kind="stable")
    lengths = significant.pool.lengths[order]
    expected = np.sort(np.concatenate([order[lengths == length][:7] for length in set(lengths)]))
    assert len(significant.scores) > 5 * len(expected)

    monkeypatch.setattr(screening, "MAX_CANDIDATES_PER_LENGTH", 7)
    monkeypatch.setattr(rule_file, "ROWS_PER_GROUP", 50)
    kept = screen(RuleFile.from_table(mined.table(), mined.meta))
    assert kept.file_rows.tolist() == significant.file_rows[expected].tolist()
    assert list(map(kept.get_items, range(len(expected)))) == list(map(significant.get_items, expected))
