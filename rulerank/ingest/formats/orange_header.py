"""The header of an Orange table. Format detection uses this module, so it must not import polars."""

import csv
import re
from itertools import zip_longest
from typing import NamedTuple

_TYPE = re.compile(r"[dcst]|discrete|continuous|string|time")
_ROLES = re.compile(r"(([cmiw]|class|meta|ignore|weight|\S+=(\\ |\S)*)( +|$))*+")
_FLAGGED_NAME = re.compile(r"([cmiw]?[DCST]|[DCST]?[cmiw])#(.+)")


class OrangeHeader(NamedTuple):
    separator: str
    line_count: int
    names: list[str]
    flags: list[str]  # per column: D (discrete), m (meta), i (ignore), w (weight) and others


def parse_orange_header(lines: list[str], suffix: str) -> OrangeHeader | None:
    """Parse the three-line header (names, types, roles) or the one-line header (`cD#name`), if present."""
    separator = "\t" if lines and "\t" in lines[0] else ","
    try:
        names, types, roles = (
            [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
            for line in [*lines[:3], "", "", ""][:3]
        )
    except csv.Error:
        return None
    keywords = {cell for cell in types if _TYPE.fullmatch(cell)}
    if (
        len(lines) > 2
        and max(len(roles), len(types)) <= len(names)
        and all(map(_ROLES.fullmatch, roles))
        and all(not cell or " " in cell or cell in keywords for cell in types)  # spaces separate values
    ):
        # These lines could also be data: one-letter types need evidence from the file name or the rows.
        words = {*keywords, *" ".join(roles).split()}
        has_word = not words.isdisjoint({"discrete", "continuous", "class", "meta", "ignore", "weight"})
        has_types = bool(keywords - {"t"})
        is_complete = len(types) == len(names) and all(types)
        if (suffix == ".tab" and (has_word or has_types)) or (
            is_complete
            and (
                (has_word and keywords)
                or (has_types and separator == "\t" and "" in roles and _is_absent(keywords, lines[3:]))
            )
        ):
            flags = [_get_flags(*cells) for _, *cells in zip_longest(names, types, roles, fillvalue="")]
            return OrangeHeader(separator, 3, names, flags)
    matches = [_FLAGGED_NAME.fullmatch(name) for name in names]
    if any(match and (suffix == ".tab" or re.fullmatch(r"(D|..)#[^\W\d].+", match[0])) for match in matches):
        names = [match[2] if match else name for match, name in zip(matches, names, strict=True)]
        return OrangeHeader(separator, 1, names, [match[1] if match else "" for match in matches])
    return None


def _is_absent(keywords: set[str], lines: list[str]) -> bool:
    return all(keywords.isdisjoint(line.split("\t")) for line in lines)


def _get_flags(column_type: str, roles: str) -> str:
    is_discrete = column_type in ("d", "discrete") or " " in column_type
    return "D" * is_discrete + "".join(
        role[0] for role in re.split(r"(?<!\\) +", roles) if role and "=" not in role
    )
