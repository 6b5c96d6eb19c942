"""Parsing of rule templates, after Klemettinen et al. (1994)."""

from contextlib import suppress
from typing import NamedTuple

from rulerank.errors import InputError
from rulerank.knowledge.vocabulary import ItemPredicate, UnknownNameError, Vocabulary
from rulerank.model.items import fold_name
from rulerank.model.rule_syntax import Token, parse_sides, quote_item

MAX_SLOTS = 64  # per side: the kernel represents a slot as one bit


class Slot(NamedTuple):
    predicate: ItemPredicate
    quantifier: str = ""  # "" for exactly one item, "+" for at least one, "*" for any number


class Template(NamedTuple):
    text: str
    sides: list[list[Slot]]  # antecedent and consequent, or one side for all the items of a rule or itemset


def parse_template(text: str, vocabulary: Vocabulary, notes: list[str]) -> Template:
    sides = parse_sides(text)
    if not all(sides):
        raise InputError("A side is empty. Write ANY+ for any items, as in 'ANY+ => milk'.")
    if (slot_count := max(map(len, sides))) > MAX_SLOTS:
        raise InputError(
            f"A side may have at most {MAX_SLOTS} names, got {slot_count}. Group some in a class."
        )
    if len(sides) == 1 and any(" -> " in token.masked or "→" in token.masked for token in sides[0]):
        raise InputError("The arrow is written =>, as in 'ANY+ => milk'.")
    return Template(text, [[_parse_slot(token, vocabulary, notes) for token in side] for side in sides])


def _parse_slot(token: Token, vocabulary: Vocabulary, notes: list[str]) -> Slot:
    """A trailing `*` is a quantifier if it follows a name or a `*`, and a wildcard otherwise."""
    if token.masked in ("*", "+"):
        token = Token("ANY" + token.name, "ANY" + token.masked)
    quantifier, stem = token.masked[-1:], token.get_slice(None, -1)
    if quantifier not in ("+", "*") or (quantifier == "*" and "*" in stem.masked and stem.masked[-1] != "*"):
        return Slot(vocabulary.get_predicate(token))
    if vocabulary.is_loaded(token.name) and '"' not in stem.masked[-1:]:
        if vocabulary.is_loaded(stem.name):
            raise InputError(
                f"Both {token.name!r} and {stem.name!r} are in the data. "
                f'Write {quote_item(token.name)} for the first, or "{stem.name}"{quantifier} to repeat the second.'
            )
        return Slot(vocabulary.get_predicate(Token(token.name, token.masked.replace("*", '"'))))
    if quantifier == "*" and stem.masked[-1] in "= !":
        return Slot(vocabulary.get_predicate(token))
    try:
        predicate = vocabulary.get_predicate(stem)
    except UnknownNameError:
        with suppress(UnknownNameError):
            return Slot(vocabulary.get_predicate(token))
        raise
    prefix = fold_name(stem.name)
    if quantifier == "*" and any(
        vocabulary.get_key(item).startswith(prefix) and not predicate(item)
        for item in vocabulary.list_loaded_items()
    ):
        notes.append(f"read {token.name} as any number of {stem.name!r}, not as a wildcard")
    return Slot(predicate, quantifier)
