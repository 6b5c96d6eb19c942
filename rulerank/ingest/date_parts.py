"""Readers for the numeric parts of a table's date columns. Dates are parsed on first use."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from rulerank.ingest.frame import ValueMap
from rulerank.ingest.profile import Profile
from rulerank.ingest.values import parse_dates
from rulerank.model.date_parts import NUMERIC_DATE_PARTS, DatePartReader, format_date_part
from rulerank.model.ragged import Floats


def create_date_readers(
    profile: Profile, map_values: Callable[[ValueMap], Floats]
) -> dict[str, DatePartReader]:
    def read_part(create_map: Callable[[], ValueMap]) -> Floats:
        return map_values(create_map())

    return {
        name: DatePartReader(profile.name, partial(read_part, create_map))
        for name, create_map in list_date_maps(profile).items()
    }


def list_date_maps(profile: Profile) -> dict[str, Callable[[], ValueMap]]:
    """Return, by the name of each part, a function that maps the dates to it or raises InputError."""
    parse_values = cache(lambda: parse_dates(profile.values, profile.date_order))

    def create_map(part: str) -> ValueMap:
        numbers = getattr(parse_values().dt, part)().cast(float).to_numpy()
        return ValueMap(profile.name, profile.values, numbers, np.nan)

    return {format_date_part(part, profile.name): partial(create_map, part) for part in NUMERIC_DATE_PARTS}
