"""Charts that put a table's rule in context: the rate in every group that it is implicitly compared with."""

from collections.abc import Sequence

import numpy as np

from rulerank.model.dataset import Dataset
from rulerank.model.items import format_value_item
from rulerank.model.ragged import RaggedArray
from rulerank.render.blocks import Panel
from rulerank.render.document import build_rate_panel
from rulerank.render.phrases import format_conditions, format_outcome
from rulerank.search.counting import count_rules

MIN_NAMED_COUNT = 5  # a rarer value could identify a person
_MAX_BARS = 6


def format_value(item: str, column: str) -> str:
    """'under 40' for `age=(-inf,40)`."""
    prefix = format_conditions([format_value_item(column, "?")]).removesuffix("?")
    return format_conditions([item]).removeprefix(prefix)


def build_context_panel(
    dataset: Dataset, antecedent: Sequence[str], consequent: Sequence[str]
) -> Panel | None:
    """For one condition, a bar for each value of its column. For two, a bar for each combination."""
    attributes = dataset.transactions.attributes
    if len(antecedent) > 2 or not all(item in attributes for item in (*antecedent, *consequent)):
        return None
    title = f"How often {format_outcome(consequent)}"
    if len(antecedent) == 2:
        first, second = antecedent
        both, with_first, with_second, overall = _count_rates(
            dataset, [antecedent, [first], [second], []], consequent
        )
        rates = {
            "both conditions": both,
            f"only {format_conditions([first])}": with_first - both,
            f"only {format_conditions([second])}": with_second - both,
            "neither": overall - with_first - with_second + both,
        }
        return build_rate_panel(
            title, [(label, int(hits), int(size)) for label, (hits, size) in rates.items()]
        )
    column = attributes[antecedent[0]]
    values = dataset.columns[column].names
    counts = _count_rates(dataset, [[value] for value in values], consequent)
    rule_index = values.index(antecedent[0])
    named = [
        index for index in range(len(values)) if index == rule_index or counts[index, 1] >= MIN_NAMED_COUNT
    ]
    shown = sorted(sorted(named, key=lambda index: (index != rule_index, -counts[index, 1]))[:_MAX_BARS])
    if dataset.source.bins[column].kind == "category":
        shown.sort(key=lambda index: -counts[index, 0] / counts[index, 1])
    bars = [
        (format_value(values[index], column), int(counts[index, 0]), int(counts[index, 1])) for index in shown
    ]
    return build_rate_panel(f"{title}, by {column}", bars, shown.index(rule_index))


def _count_rates(dataset: Dataset, groups: Sequence[Sequence[str]], consequent: Sequence[str]) -> np.ndarray:
    """Return for each group its rows with the consequent, and its rows."""
    data = dataset.transactions
    sides = (
        RaggedArray.from_lists([data.codes[item] for item in items] for items in side)
        for side in (groups, [consequent] * len(groups))
    )
    return np.column_stack(count_rules(data, *sides)[:2])
