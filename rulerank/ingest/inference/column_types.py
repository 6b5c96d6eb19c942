"""What one column holds: an identifier, lists, codes, or numbers to cut into bins."""

import numpy as np

from rulerank.ingest import column_names
from rulerank.ingest.profile import Profile
from rulerank.ingest.values import infer_list_separator, parse_lists
from rulerank.model.provenance import ExclusionReason

_MAX_DISCRETE_NUMBERS, _MAX_DISCRETE_INTEGERS = 5, 10
_MAX_CATEGORY_IDS = 100  # a store_id with no more values is a category
_MIN_UNNAMED_COUNTER_ROWS = 1000
_LIST_SAMPLE_VALUES = 2000


def is_discrete(profile: Profile) -> bool:
    """Whether each number of a numeric column is an item of its own."""
    count = len(np.unique(profile.numbers[~np.isnan(profile.numbers)]))
    is_repeated = count <= min(_MAX_DISCRETE_INTEGERS, profile.filled_count // 2)
    return count <= _MAX_DISCRETE_NUMBERS or (
        profile.is_whole and (is_repeated or column_names.is_code_name(profile.name))
    )


def is_identifier(profile: Profile, *, is_first: bool) -> bool:
    """Whether the column names its rows, or small groups of them, rather than describing them."""
    distinct_count, filled_count, name = len(profile.values), profile.filled_count, profile.name
    if distinct_count < 2 or profile.is_flags:
        return False
    is_named = column_names.is_key_name(name) or (
        column_names.is_transaction_name(name) and not column_names.is_measure_name(name)
    )
    if is_named and profile.is_coded and (profile.is_unique or distinct_count > _MAX_CATEGORY_IDS):
        return True
    if 2 * distinct_count <= filled_count:
        return False
    if not profile.is_numeric:
        is_code = is_named or (is_first and (name == "column1" or (filled_count >= 3 and profile.is_coded)))
        return (filled_count >= 50 and _has_only_rare_values(profile)) or (
            profile.is_unique and (is_code or filled_count >= 10)
        )
    if not (profile.is_whole and profile.is_unique and filled_count >= 3):
        return False
    # Heights from 150 to 199 are as unique and dense as row numbers, so the name must agree.
    is_counter = np.nanmin(profile.numbers) <= 1 and np.nanmax(profile.numbers) <= filled_count
    if (
        is_first
        and is_counter
        and filled_count >= _MIN_UNNAMED_COUNTER_ROWS
        and not column_names.is_measure_name(name)
    ):
        return True
    is_named = is_named or column_names.is_row_name(name) or (is_first and name == "column1")
    return is_named or bool(is_counter and column_names.is_counter_name(name))


def find_exclusion_reason(profile: Profile, *, is_first: bool) -> ExclusionReason | None:
    """Why the column would give no useful items."""
    if not profile.filled_count:
        return ExclusionReason.EMPTY
    if not profile.is_numeric:
        if profile.is_dates:
            return ExclusionReason.DATES
        is_varied = len(profile.values) > min(100, max(2, profile.filled_count // 2))
        if (
            is_varied
            and _has_only_rare_values(profile)
            and profile.values.str.count_matches(" ").to_numpy().mean() >= 4
        ):
            return ExclusionReason.FREE_TEXT
    return ExclusionReason.IDENTIFIER if is_identifier(profile, is_first=is_first) else None


def _has_only_rare_values(profile: Profile) -> bool:
    return bool(profile.counts.max() < max(5, profile.filled_count / 100))


def holds_lists(profile: Profile) -> bool:
    """Whether cells split into parts that recur in other company, unlike `Milk, whole` or `Milk 1,5%`."""
    values = profile.sample(_LIST_SAMPLE_VALUES).values
    separator, is_named = infer_list_separator(values), column_names.is_list_name(profile.name)
    if separator in (None, "[", " "):
        return separator == "[" or (separator == " " and column_names.is_item_name(profile.name))
    if values.str.contains(r"^[-\d.]+(,\d+)?$").all() and not is_named:
        return False
    lists = parse_lists(values, separator)
    if 5 * (lists.list.len() > 1).sum() < len(values):
        return False
    # A list's later parts also come first or stand alone, which first names and flavours do not.
    later_parts = lists.list.slice(1).explode().drop_nulls().unique()
    return is_named or 3 * later_parts.is_in(lists.list.first().implode()).sum() >= len(later_parts)


def holds_choices(profile: Profile) -> bool:
    """Whether the values combine a few answers, as `Milk;Tea`, `Tea;Jam` and `Tea` do."""
    values = profile.values
    if (
        len(values) < 4
        or values.str.contains(r"^[^\pL]*$").any()
        or not (separator := infer_list_separator(values))
    ):
        return False
    lists = parse_lists(values, separator)
    firsts, lasts = lists.list.first().unique(), lists.list.last().implode()
    return 2 * lists.explode().n_unique() <= len(values) and 2 * firsts.is_in(lasts).sum() > len(firsts)
