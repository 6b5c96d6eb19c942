"""The defaults that depend on the data. In wide data they shorten the rules, so that rare values stay."""

from contextlib import suppress
from copy import copy, replace

from rulerank.model.dataset import Dataset
from rulerank.search.budget import bisect_min_count, mine_within_budget
from rulerank.search.itemsets import ResultLimitError
from rulerank.search.job import MiningJob, MiningParameters, MiningResult
from rulerank.search.threshold import list_candidate_counts

# The highest automatic support for rules of four items, and of three.
_TABLE_SUPPORTS = (0.005, 0.015)  # without a target, the default list has no use for four items
_TARGET_SUPPORTS = (0.015, 0.015)
_TAXONOMY_SUPPORTS = (0.0005, 0.0005)  # classes are so common that their rules would crowd out the items'
_MAX_CLASS_SUPPORT = 0.1  # relative to the rarest class
_MIN_CLASS_SIZE = 20  # a smaller class sets no threshold
_THREE_ITEM_BUDGET = 3_000_000


def choose_min_confidence(dataset: Dataset, default: float) -> float:
    """Return `default`, or the share of a rarer class, whose best rules may have a lower confidence."""
    share = _count_rarest_class(dataset) / max(dataset.transactions.total, 1)
    return min(default, float(f"{share:.2g}"))


def mine_with_automatic_length(
    job: MiningJob, dataset: Dataset, limit: int
) -> tuple[MiningResult, MiningParameters]:
    """Mine the longest rules, of up to four items, that fit the budget at a low support."""
    total, is_table = job.data.total, dataset.source.is_table
    supports = _TARGET_SUPPORTS if dataset.target else _TABLE_SUPPORTS if is_table else _TAXONOMY_SUPPORTS
    lowest_count, *higher_counts = list_candidate_counts(total)
    for max_length, support in zip((4, 3), supports, strict=True):
        highest_count = int(min(support * total, _MAX_CLASS_SUPPORT * _count_rarest_class(dataset)))
        min_counts = [lowest_count, *(count for count in higher_counts if count <= highest_count)]
        job = _with_max_length(job, max_length)
        if (result := bisect_min_count(job, min_counts, limit)) is not None:
            return result, job.parameters
    if is_table:  # its interactions have three items
        with suppress(ResultLimitError):
            min_count = max(highest_count, lowest_count)
            return job.run(min_count, min(limit, _THREE_ITEM_BUDGET), _THREE_ITEM_BUDGET), job.parameters
    job = _with_max_length(job, 2)
    return mine_within_budget(job, limit), job.parameters


def _with_max_length(job: MiningJob, max_length: int) -> MiningJob:
    """The copy shares the prepared miners."""
    job = copy(job)
    job.parameters = replace(job.parameters, max_length=max_length)
    return job


def _count_rarest_class(dataset: Dataset) -> int:
    data = dataset.transactions
    counts = (int(data.counts[data.codes[name]]) for name in dataset.target)
    return min((count for count in counts if count >= _MIN_CLASS_SIZE), default=data.total)
