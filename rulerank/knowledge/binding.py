"""Validate knowledge against a dataset, and rewrite its names in the dataset's spelling."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rulerank.errors import InputError
from rulerank.knowledge.conditions import Condition, Conditions
from rulerank.knowledge.model import Cost, Direction, ExpectedDistribution, Knowledge, Term, locate_errors
from rulerank.model.dataset import Dataset
from rulerank.model.items import Interval, format_value_item
from rulerank.model.rule_syntax import Rule

type _CostTable = dict[tuple[str, str | None, str | None], float]  # by column, old item and new item


def bind_knowledge(knowledge: Knowledge, dataset: Dataset) -> tuple[Knowledge, Conditions]:
    """Resolve every name, including those of entries that the command does not use.

    In the returned knowledge, item and column names compare equal to the dataset's.
    """
    binder = _Binder(knowledge.origin, conditions := Conditions(knowledge, dataset))
    bound = replace(
        knowledge,
        costs=binder.bind_costs(knowledge.costs),
        terms=tuple(map(binder.bind_term, knowledge.terms)),
        classes={
            conditions[name].name: binder.bind_names(members) for name, members in knowledge.classes.items()
        },
        beliefs=tuple(
            replace(belief, rule=binder.bind_rule(f"belief {number} ({belief.name})", belief.rule))
            for number, belief in enumerate(knowledge.beliefs, 1)
        ),
        directions=tuple(map(binder.bind_direction, knowledge.directions)),
        theory=binder.bind_rules("theory", knowledge.theory),
        rule_list=binder.bind_rules("rule_list", knowledge.rule_list),
        expected=tuple(map(binder.bind_distribution, knowledge.expected)),
    )
    return bound, conditions


class _Binder:
    def __init__(self, origin: str, conditions: Conditions) -> None:
        self._origin, self._conditions = origin, conditions

    def bind_names(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._conditions[name].name for name in names))

    def bind_rule(self, location: str, rule: Rule) -> Rule:
        with locate_errors(self._origin, location):
            return Rule(*map(self.bind_names, rule))

    def bind_rules(self, section: str, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        return tuple(self.bind_rule(f"{section} rule {number}", rule) for number, rule in enumerate(rules, 1))

    def bind_term(self, term: Term) -> Term:
        with locate_errors(self._origin, f"terms.{term.column}.{term.name}"):
            name = format_value_item(self._conditions.resolve_column(term.column), term.name)
            return replace(term, column=self._conditions[name].attribute)

    def bind_direction(self, direction: Direction) -> Direction:
        with locate_errors(self._origin, f"directions.{direction.outcome}.{direction.column}"):
            effect = direction.effect
            column = self._conditions.resolve_column(
                direction.column, require_numeric=effect in ("up", "down")
            )
            if isinstance(effect, tuple):
                effect = self.bind_names(effect)
            return Direction(self._conditions[direction.outcome].name, column, effect)

    def bind_costs(self, costs: Sequence[Cost]) -> tuple[Cost, ...]:
        table: _CostTable = {}
        for number, cost in enumerate(costs, 1):
            with locate_errors(self._origin, f"cost {number}"):
                column = self._conditions.resolve_column(cost.column)
                old, new = (name and self._conditions[name].name for name in (cost.old, cost.new))
                if (column, old, new) in table:
                    raise InputError("An earlier cost is for the same change. Keep one.")
                table[column, old, new] = cost.cost
        return tuple(Cost(*change, cost) for change, cost in table.items())

    def bind_distribution(self, distribution: ExpectedDistribution) -> ExpectedDistribution:
        with locate_errors(self._origin, f"expected.{', '.join(distribution.columns)}"):
            columns = tuple(map(self._conditions.resolve_column, distribution.columns))
            shares = {self.bind_names(group): share for group, share in distribution.shares.items()}
            if len(shares) < len(distribution.shares) or len(set(columns)) < len(columns):
                raise InputError("A group or a column is given twice. Keep one.")
            return ExpectedDistribution(columns, shares)


def bind_costs(
    knowledge: Knowledge, dataset: Dataset, columns: Collection[str]
) -> tuple[Knowledge, list[str]]:
    """Keep the costs of `columns`, expanded to changes between items. Also return notes on the expansions."""
    knowledge, conditions = bind_knowledge(knowledge, dataset)
    table: _CostTable = {}
    notes = {}

    def expand_endpoint(name: str | None) -> list[str] | list[None]:
        if name is None:
            return [None]
        if (items := _expand_to_items(conditions[name], dataset)) != [name]:
            notes[name] = f"priced {name} as {' or '.join(items)}"
        return items

    for number, cost in enumerate(knowledge.costs, 1):
        if cost.column not in columns:
            continue
        with locate_errors(knowledge.origin, f"cost {number}"):
            old_items, new_items = expand_endpoint(cost.old), expand_endpoint(cost.new)
            if cost.old != cost.new and old_items == new_items and len(old_items) == 1:
                raise InputError(
                    f"Both ends lie in {old_items[0]}, so this is no change. {_format_bins_hint(cost.column, dataset)}"
                )
            for old, new in product(old_items, new_items):
                if table.setdefault((cost.column, old, new), cost.cost) != cost.cost:
                    raise InputError(
                        f"An earlier cost also prices the change from {old or 'any value'} to "
                        f"{new or 'any value'}. Keep one. {_format_bins_hint(cost.column, dataset)}"
                    )
    costs = tuple(Cost(*change, cost) for change, cost in table.items())
    return replace(knowledge, costs=costs), list(notes.values())


def _expand_to_items(condition: Condition, dataset: Dataset) -> list[str]:
    """Return the item itself, the bin that contains a number, or the bins that partition a range or a term."""
    column = condition.attribute
    codes, names = dataset.columns[column]
    if condition.name in names:
        return [condition.name]
    if condition.interval and condition.interval.low == condition.interval.high:
        bins = {name: Interval.parse(name.removeprefix(format_value_item(column, ""))) for name in names}
        number = np.array([condition.interval.low])
        items = [name for name, interval in bins.items() if interval and interval.contains(number)[0]]
    else:
        degrees = condition.degrees
        inside, outside = (np.unique(codes[rows & (codes >= 0)]) for rows in (degrees > 0, degrees < 1))
        if len(split_codes := np.intersect1d(inside, outside)):
            raise InputError(
                f"{condition.name} covers only part of {names[split_codes[0]]}. {_format_bins_hint(column, dataset)}"
            )
        items = [names[code] for code in inside]
    if not items:
        raise InputError(f"{condition.name} matches no row. {_format_bins_hint(column, dataset)}")
    return items


def _format_bins_hint(column: str, dataset: Dataset) -> str:
    values = [
        f'"{name.removeprefix(format_value_item(column, ""))}"' for name in dataset.columns[column].names
    ]
    choices = ", ".join(values[:20]) + ", ..." * (len(values) > 20)
    if column not in dataset.number_readers:
        return f"Choose from {choices}."
    return (
        f"Choose from the bins {choices}, or set the edges with --bins {shlex.quote(f'{column}=EDGE,EDGE')}."
    )
