"""The rule syntax `a, b => c`. Parsing is the inverse of formatting."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from rulerank.errors import InputError

_QUOTED = r'"(?:[^"]|"")*+"'
_INTERVAL_START = r"=\s*[\[(]\s*[-+\w.]+\s*"
_INTERVAL = rf"{_INTERVAL_START},\s*[-+\w.]+\s*[\])]"
_REQUIRES_QUOTES = rf'[",*\r\n]|=>|^\s|[\s+]\Z|{_INTERVAL_START}\Z|^ANY\Z'
# A negation sign, then the quotes that are part of an item whose text starts with a literal `!`.
_PREFIX = rf'!?(?:(?="+!){_QUOTED}(?:[= ]|\Z))?'


class Rule(NamedTuple):
    """Each side holds item names as in rule files, or other conditions."""

    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]

    def __str__(self) -> str:
        return f"{format_items(self.antecedent)} => {format_items(self.consequent)}".lstrip()


class Token(NamedTuple):
    """One name of a comma-separated list."""

    name: str
    masked: str  # `name` with `"` in place of each character that was quoted, and so is literal

    def get_slice(self, start: int | None, end: int | None) -> Token:
        return Token(self.name[start:end], self.masked[start:end])


def quote_item(name: str) -> str:
    """Format an item, in double quotes if it would not parse back without them."""
    prefix = re.findall(_PREFIX, name)[0] if name.startswith(("!", '"')) else ""
    rest = name[len(prefix) :]
    requires_quotes = re.search(_REQUIRES_QUOTES, re.sub(_INTERVAL, "=_", rest)) or "=>" in prefix[-1:] + rest
    return prefix + '"' + rest.replace('"', '""') + '"' if requires_quotes or not name else name


def format_items(items: Iterable[str]) -> str:
    return ", ".join(map(quote_item, items))


def parse_rule(text: str) -> Rule:
    """The antecedent may be empty. Duplicate names are dropped."""
    sides = parse_sides(text)
    if len(sides) == 1:
        raise InputError(f"{text!r} has no =>. Write a rule as: a, b => c")
    if not sides[1]:
        raise InputError(f"{text!r} has no consequent after =>. Write a rule as: a, b => c")
    return Rule(*(tuple(dict.fromkeys(token.name for token in side)) for side in sides))


def parse_items(text: str) -> tuple[str, ...]:
    """Parse a comma-separated list, in which `=>` is part of a name."""
    return tuple(token.name for token in _split_tokens(text, _mask_literals(text), text))


def parse_sides(text: str) -> list[list[Token]]:
    """Return two token lists if `text` has an arrow, else one.

    An arrow between spaces takes precedence, so that `a => income=>50K` has one arrow.
    """
    masked = _mask_literals(text)
    arrows = list(re.finditer(r"(?<!\S)=>(?!\S)", masked)) or list(re.finditer("=>", masked))
    if len(arrows) > 1:
        raise InputError(f"{text!r} has more than one =>. Put a name that contains one in double quotes.")
    spans = [slice(arrows[0].start()), slice(arrows[0].end(), None)] if arrows else [slice(None)]
    return [_split_tokens(text[span], masked[span], text) for span in spans]


def _mask_literals(text: str) -> str:
    """Replace quoted text and intervals by underscores, since their commas and arrows are not separators."""
    masked = re.sub(f"{_QUOTED}|{_INTERVAL}", lambda match: "_" * len(match[0]), text)
    if '"' in masked:
        raise InputError(f'{text!r} has a quote that is not closed. Write 12" pan as "12"" pan".')
    return masked


def _split_tokens(side: str, masked_side: str, full_text: str) -> list[Token]:
    if not side.strip():
        return []
    separators = [-1, *(match.start() for match in re.finditer(",", masked_side)), len(side)]
    texts = [side[start + 1 : end].strip() for start, end in pairwise(separators)]
    tokens = [_parse_token(re.sub(r"^!\s+", "!", text)) for text in texts]
    if any(token.name in ("", "!") for token in tokens):
        raise InputError(
            f"{full_text!r} has an empty name next to a comma or a !. Add the name, or remove the sign."
        )
    if any(_parse_token(quote_item(token.name)).name != token.name for token in tokens):
        raise InputError(
            f'{full_text!r} has a misplaced ! or quote. Write a negation as !a, and a literal ! as "!a".'
        )
    return tokens


def _parse_token(text: str) -> Token:
    name = masked = ""
    for index, segment in enumerate(re.split(f"({_QUOTED})", text)):
        is_quoted = index % 2
        # The quotes around a literal leading `!` remain part of the item's name.
        if is_quoted and not (name in ("", "!") and segment.lstrip('"').startswith("!")):
            segment = segment[1:-1].replace('""', '"')
        name += segment
        masked += '"' * len(segment) if is_quoted else segment
    return Token(name, masked)
