"""The thresholds of `mine`: explicit options, then those that `--like` inherits, then defaults."""

from collections.abc import Mapping
from typing import Any

from rulerank.errors import InputError, UsageError
from rulerank.rulefile.schema import Metadata
from rulerank.rulefile.stage import encode_result
from rulerank.search.record import MineOptions
lazy from rulerank.commands.mine.top_rules.objective import resolve_searchable_measure

_SUPPORT_OPTIONS = {"min_support", "min_count"}
_RULE_OPTIONS = {"min_confidence", "max_consequent"}
_UTILITY_OPTIONS = {"value", "profits"}
_TOP_K_OPTIONS = {"k", "by", "negative"}


def resolve_thresholds(options: Mapping[str, Any], template: Metadata | None) -> dict[str, Any]:
    """Return the fields of `MineOptions` that apply. `template` is the metadata of the `--like` file."""
    values = {name: options[name] for name in MineOptions.__struct_fields__}
    thresholds = {name: value for name, value in values.items() if value is not None and value is not False}
    if template is not None:
        thresholds = _inherit_thresholds(template, thresholds) | thresholds
    _validate_combination(thresholds)
    if "itemsets" not in thresholds and thresholds.keys() & _TOP_K_OPTIONS:
        return {"k": 100, "max_length": 4, "max_consequent": 1} | thresholds | _resolve_measure(thresholds)
    return _get_defaults(thresholds.get("itemsets")) | thresholds


def _resolve_measure(thresholds: dict[str, Any]) -> dict[str, str]:
    if thresholds.get("max_consequent", 1) > 1:
        raise UsageError("-k, --by and --negative search consequents of one item. Remove --max-consequent.")
    return {"by": resolve_searchable_measure(thresholds.get("by", "fisher_p")).name}


def restrict_to_time_rules(thresholds: dict[str, Any], is_length_chosen: bool) -> dict[str, Any]:
    """Windows are dense, so by default only pairs are mined, which keeps the support threshold low."""
    if thresholds.keys() & {"itemsets", "k"} or thresholds["max_consequent"] > 1:
        raise UsageError(
            "Rules over time have one later item, so --itemsets, --max-consequent, -k and --negative do not apply. "
            "Remove those, or --time-column (for an event file, give --entity-column none)."
        )
    return thresholds if is_length_chosen else thresholds | {"max_length": 2}


def _inherit_thresholds(template: Metadata, explicit: dict[str, Any]) -> dict[str, Any]:
    if not template.has_run(MineOptions) or template.source is None:
        raise InputError("--like requires a file that `rulerank mine` wrote, with its metadata.")
    stored = encode_result(template.get_options(MineOptions))
    overridden = set(_SUPPORT_OPTIONS) if explicit.keys() & _SUPPORT_OPTIONS else set()
    if explicit.get("itemsets", stored.get("itemsets")) != stored.get("itemsets"):
        overridden |= {*_RULE_OPTIONS, *_UTILITY_OPTIONS, *_TOP_K_OPTIONS, "max_length"}
    elif explicit.keys() & _TOP_K_OPTIONS and "k" not in stored:  # a search without thresholds inherits none
        overridden |= _SUPPORT_OPTIONS | _RULE_OPTIONS
    return {name: value for name, value in stored.items() if name not in overridden}


def _validate_combination(thresholds: dict[str, Any]) -> None:
    kind = thresholds.get("itemsets")
    if kind not in (None, "all", "closed", "maximal", "free", "high-utility"):
        raise UsageError(f"The --like file records an unknown kind of itemset, {kind!r}. Set --itemsets.")
    if thresholds.keys() >= _SUPPORT_OPTIONS:
        raise UsageError("Give --min-support or --min-count, not both.")
    if kind not in (None, "high-utility") and thresholds.keys() & _UTILITY_OPTIONS:
        raise UsageError(
            "--value and --profits apply to rules and to --itemsets high-utility. "
            "For other itemsets, pipe into `rulerank score --value`."
        )
    if kind is not None and thresholds.keys() & {"by", "negative"}:
        raise UsageError("--by and --negative apply only to rules. Remove them, or remove --itemsets.")
    if kind not in (None, "high-utility") and "k" in thresholds:
        raise UsageError(
            "-k applies to rules and to --itemsets high-utility. "
            "For other itemsets, pipe into `rulerank select-top-k -k`."
        )
    if kind is None and thresholds.get("max_length") == 1:
        raise UsageError("A rule has at least two items. Raise --max-length, or use --itemsets all.")
    if kind is not None and thresholds.keys() & _RULE_OPTIONS:
        raise UsageError(
            "--min-confidence and --max-consequent apply only to rules. Remove them, or remove --itemsets."
        )


def _get_defaults(kind: str | None) -> dict[str, Any]:
    match kind:
        case None:
            return {"min_confidence": 0.1, "max_length": 4, "max_consequent": 1}
        case "high-utility":
            return {"max_length": 4, "k": 100}
        case "all" | "free":
            return {"max_length": 4}
    return {}
