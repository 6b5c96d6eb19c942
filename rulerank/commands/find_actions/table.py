"""Convert actions to measures, and to the rows of a rule file."""

import numpy as np
import pyarrow as pa

from rulerank.commands.find_actions.search import Actions, to_ragged
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, RaggedArray
from rulerank.rulefile.columns import build_rule_table, encode_item_lists, to_arrow, to_string_array
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata


def compute_measures(actions: Actions, costs: Floats, value: float | None, total: int) -> dict[str, Floats]:
    before, after, cost = actions.before, actions.after, costs.sum(axis=1)
    net_profit = (np.nan if value is None else value) * actions.gain - cost
    net_profit[np.abs(net_profit) < 1e-12 * cost] = 0  # remove rounding error at break-even
    return {
        "gain": actions.gain,
        "uplift": actions.gain * before.size / total,
        "action_support": np.minimum(before.size - before.desired, after.desired) / total,
        "action_confidence": (1 - before.rate) * after.rate,
        "cost": cost,
        "net_profit": net_profit,
        "total_profit": net_profit * before.size,
    }


def build_rule_file(actions: Actions, costs: Floats, value: float | None, dataset: Dataset) -> RuleFile:
    """Each row's rule is destination => desired class."""
    data, is_changed = dataset.transactions, actions.is_changed
    names, codes, desired_code = (
        to_string_array(data.names),
        np.arange(len(data.names)),
        data.codes[dataset.target[0]],
    )
    consequents = RaggedArray.singletons(np.full(len(actions), desired_code, np.int32))
    counts = (
        actions.after.desired,
        actions.after.size,
        np.full(len(actions), data.counts[desired_code]),
        data.total,
    )
    table = build_rule_table(to_ragged(actions.destinations).recode(codes), consequents, names, *counts)
    old, new = (
        to_ragged(np.where(is_changed, side, -1)).recode(codes)
        for side in (actions.sources, actions.destinations)
    )
    name_order = np.argsort(actions.destinations, axis=1)  # costs are in the order of `change_to`
    change_costs = np.take_along_axis(costs, name_order, 1)[np.take_along_axis(is_changed, name_order, 1)]
    source = dataset.describe_source(actions.thresholds.min_count)
    return RuleFile.from_table(table, Metadata("rules", source)).with_columns(
        {
            "unchanged": encode_item_lists(
                to_ragged(np.where(is_changed, -1, actions.sources)).recode(codes), names
            ),
            "change_from": encode_item_lists(old, names),
            "change_to": encode_item_lists(new, names),
            "change_costs": pa.ListArray.from_arrays(
                to_arrow(new.offsets.astype(np.int32)), to_arrow(change_costs)
            ),
            "n_source": actions.before.size,
            "n_source_desired": actions.before.desired,
            **compute_measures(actions, costs, value, data.total),
            "gain_p": np.exp(actions.log_p),
        }
    )
