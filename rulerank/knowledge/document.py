"""Convert a parsed TOML document to Knowledge, with every validation that does not need the data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from rulerank.errors import InputError, format_choices_hint
from rulerank.knowledge.model import (
    Belief,
    Cost,
    Direction,
    ExpectedDistribution,
    Knowledge,
    Term,
    Trapezoid,
    locate_errors,
)
from rulerank.model.items import (
    escape_item,
    fold_name,
    format_exact_number,
    format_value_item,
    get_negated_item,
)
from rulerank.model.rule_syntax import Rule, parse_items, parse_rule

_SECTIONS = ("classes", "terms", "belief", "directions", "theory", "rule_list", "cost", "actions", "expected")
_MAX_DEPTH = 50  # of nested classes, and of chained theory rules


def parse_knowledge(document: Mapping[str, Any], origin: str) -> Knowledge:
    """`origin` names the document in error messages."""
    with locate_errors(origin):
        _require_table(document, _SECTIONS)
    parser = _SectionParser(document, origin)
    with locate_errors(origin, "actions.value"):
        value = parser.get_section("actions", ["value"]).get("value")
        value = None if value is None else _require_number(value, "the value")
    knowledge = Knowledge(
        origin,
        classes=dict(parser.parse_table("classes", _parse_class)),
        terms=parser.parse_nested_tables("terms", _parse_term),
        beliefs=parser.parse_table_array("belief", _parse_belief),
        directions=parser.parse_nested_tables("directions", _parse_direction),
        theory=parser.parse_rules("theory"),
        rule_list=parser.parse_rules("rule_list"),
        costs=parser.parse_table_array("cost", _parse_cost),
        value=value,
        expected=parser.parse_table("expected", _parse_distribution),
    )
    _validate_knowledge(knowledge)
    return knowledge


class _SectionParser:
    """Applies a parser to each entry of a section, and adds the entry's location to any error."""

    def __init__(self, document: Mapping[str, Any], origin: str) -> None:
        self._document, self._origin = document, origin

    def get_section(self, section: str, allowed_keys: Sequence[str] | None = None) -> Mapping[str, Any]:
        with locate_errors(self._origin, f"[{section}]"):
            return _require_table(self._document.get(section, {}), allowed_keys)

    def parse_table[T](self, section: str, parse: Callable[[str, Any], T]) -> tuple[T, ...]:
        entries = self.get_section(section).items()
        return tuple(self._parse_entry(f"{section}.{key}", parse, key, value) for key, value in entries)

    def parse_nested_tables[T](self, section: str, parse: Callable[[str, str, Any], T]) -> tuple[T, ...]:
        tables = self.parse_table(section, lambda name, table: (name, _require_table(table)))
        return tuple(
            self._parse_entry(f"{section}.{name}.{key}", parse, name, key, value)
            for name, table in tables
            for key, value in table.items()
        )

    def parse_table_array[T](self, section: str, parse: Callable[[Any], T]) -> tuple[T, ...]:
        if not isinstance(tables := self._document.get(section, []), list):
            raise InputError(f"{self._origin}: begin each {section} with [[{section}]], in double brackets.")
        return self._parse_list(section, parse, tables)

    def parse_rules(self, section: str) -> tuple[Rule, ...]:
        with locate_errors(self._origin, f"{section}.rules"):
            texts = _require_list(self.get_section(section, ["rules"]).get("rules", []), '["a, b => c"]')
        return self._parse_list(f"{section} rule", _parse_clause, texts)

    def _parse_list[T](self, label: str, parse: Callable[[Any], T], values: list[Any]) -> tuple[T, ...]:
        return tuple(
            self._parse_entry(f"{label} {number}", parse, value) for number, value in enumerate(values, 1)
        )

    def _parse_entry[T](self, location: str, parse: Callable[..., T], *arguments: Any) -> T:
        with locate_errors(self._origin, location):
            return parse(*arguments)


def _validate_knowledge(knowledge: Knowledge) -> None:
    """Check the constraints between entries."""
    origin = knowledge.origin
    with locate_errors(origin, "[classes]"):
        _require_acyclic(knowledge.classes.items())
    with locate_errors(origin, "[theory]"):
        _require_acyclic((rule.consequent[0], rule.antecedent) for rule in knowledge.theory)
    for number, rule in enumerate(knowledge.rule_list[:-1], 1):
        if not rule.antecedent:
            raise InputError(f"{origin}, rule_list rule {number}: it matches every row. Move it to the end.")
    numbers_by_name: dict[str, int] = {}
    for number, belief in enumerate(knowledge.beliefs, 1):
        if (first := numbers_by_name.setdefault(belief.name, number)) != number:
            raise InputError(
                f"{origin}, belief {number}: {belief.name!r} is also belief {first}. Change one."
            )


def _require_acyclic(definitions: Iterable[tuple[str, Sequence[str]]]) -> None:
    graph: dict[str, list[str]] = {}
    for name, children in definitions:
        graph.setdefault(fold_name(name), []).extend(
            fold_name(get_negated_item(child) or child) for child in children
        )
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(graph).static_order():
            depths[name] = 1 + max((depths[child] for child in graph.get(name, ())), default=-1)
            if depths[name] > _MAX_DEPTH:
                raise InputError(f"{name!r} is more than {_MAX_DEPTH} levels deep. Remove some levels.")
    except CycleError as error:
        cycle = " > ".join(map(repr, error.args[1]))
        raise InputError(f"These definitions form a cycle: {cycle}. Remove one of the references.") from None


# Entries


def _parse_class(name: str, members: Any) -> tuple[str, tuple[str, ...]]:
    if not _require_list(members, '["milk", "kefir"]'):
        raise InputError("The class is empty. List its items, or remove it.")
    return escape_item(name.strip()), tuple(map(_parse_value, members))


def _parse_term(column: str, name: str, shape: Any) -> Term:
    if isinstance(shape, dict) and shape:
        degrees = {
            format_value_item(column, value): _require_number(degree, f"the degree of {value!r}", maximum=1)
            for value, degree in shape.items()
        }
        return Term(column, name, degrees)
    if isinstance(shape, str):
        return Term(column, name, _parse_effect(shape, ("up", "down")))
    if not (isinstance(shape, list) and len(shape) == 4 and all(type(x) in (int, float) for x in shape)):
        raise InputError(
            'A term is four numbers, [40, 60, inf, inf], or degrees, { primary = 1 }, or "up" or "down".'
        )
    a, b, c, d = map(float, shape)
    if not a <= b <= c <= d or (math.isinf(a) and a != b) or (math.isinf(d) and c != d):
        raise InputError(
            f"{shape} is not a trapezoid. Its numbers must not decrease, and an open end is -inf, -inf or inf, inf."
        )
    return Term(column, name, Trapezoid(a, b, c, d))


def _parse_belief(table: Any) -> Belief:
    _require_table(table, ("rule", "name", "strength", "exact"), required_keys=["rule"])
    rule = parse_rule(_require_text(table["rule"], "the rule"))
    if not isinstance(is_exact := table.get("exact", False), bool):
        raise InputError(f"Write exact as true or false, without quotes, not {is_exact!r}.")
    name = _require_text(table.get("name", str(rule)), "the name")
    return Belief(rule, name, _require_number(table.get("strength", 1), "the strength", maximum=1), is_exact)


def _parse_direction(outcome: str, column: str, effect: Any) -> Direction:
    if isinstance(effect, list):
        return Direction(
            outcome, column, tuple(format_value_item(column, _parse_value(value)) for value in effect)
        )
    if not isinstance(effect, str):
        raise InputError(f'Write "up", "down", "free" or a list of values, not {effect!r}.')
    return Direction(outcome, column, _parse_effect(effect, ("up", "down", "free")))


def _parse_clause(text: Any) -> Rule:
    rule = parse_rule(_require_text(text, "the rule"))
    if len(rule.consequent) > 1:
        raise InputError(f"{text!r} has several consequents. Write a rule for each.")
    return rule


def _parse_cost(table: Any) -> Cost:
    _require_table(table, ("column", "from", "to", "cost"), required_keys=["column", "cost"])
    column = _require_text(table["column"], "the column")
    old, new = (
        format_value_item(column, _parse_value(table[key])) if key in table else None
        for key in ("from", "to")
    )
    return Cost(column, old, new, _require_number(table["cost"], "the cost", maximum=math.inf))


def _parse_distribution(header: str, table: Any) -> ExpectedDistribution:
    columns = parse_items(header)
    shares = {}
    for key, share in _require_table(table).items():
        values = parse_items(key) if len(columns) > 1 else (key,)
        if len(values) != len(columns):
            raise InputError(f"{key!r} needs one value for each of {header!r}, separated by commas.")
        group = tuple(map(format_value_item, columns, values, strict=True))
        shares[group] = _require_number(share, f"the share of {key!r}", maximum=1)
    total = math.fsum(shares.values())
    if round(abs(total - 1), 9) > 0.01:
        raise InputError(f"The shares add up to {total:g}. Make them add up to 1.")
    return ExpectedDistribution(columns, {group: share / total for group, share in shares.items()})


# Values


def _require_table(
    value: Any, allowed_keys: Sequence[str] | None = None, required_keys: Sequence[str] = ()
) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"This must be a table, of key = value lines under a [heading], not {value!r}.")
    spellings: dict[str, str] = {}
    for key in value:
        if allowed_keys is not None and key not in allowed_keys:
            raise InputError(f"There is no key {key!r}. {format_choices_hint(key, allowed_keys)}")
        if not key.strip():
            raise InputError("A key is empty. Give it a name.")
        if spellings.setdefault(fold_name(key), key) != key:
            raise InputError(f"{spellings[fold_name(key)]!r} and {key!r} are the same name. Keep one.")
    for key in required_keys:
        if key not in value:
            raise InputError(f"The key {key!r} is missing. Add a line: {key} = ...")
    return value


def _require_list(value: Any, example: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"This must be a list, such as {example}, not {value!r}.")
    return value


def _require_text(value: Any, label: str) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise InputError(f"Write {label} as text in quotes, not {value!r}.")
    return value.strip()


def _require_number(value: Any, label: str, maximum: float | None = None) -> float:
    """Accept a number in [0, `maximum`]; by default, any finite non-negative number."""
    is_number = type(value) in (int, float)
    if not (is_number and (0 <= value < math.inf if maximum is None else 0 <= value <= maximum)):
        bounds = "from 0 to 1" if maximum == 1 else "of at least 0"
        hint = " Quote a key that contains a dot." if isinstance(value, dict) else ""
        raise InputError(f"Write {label} as a number {bounds}, without quotes, not {value!r}.{hint}")
    return float(value)


def _parse_value(value: Any) -> str:
    """Return a data value as text. Numbers and booleans need no quotes in the document."""
    if isinstance(value, int):
        return str(value).lower()
    return format_exact_number(value) if isinstance(value, float) else _require_text(value, "each value")


def _parse_effect(text: str, choices: Sequence[str]) -> Any:
    if fold_name(text) not in choices:
        raise InputError(f"{text!r} is not a direction. {format_choices_hint(text, choices)}")
    return fold_name(text)
