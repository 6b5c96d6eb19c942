"""The variables of a dataset, and the roles that each may have: cause, outcome or confounder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from rulerank.errors import InputError, LimitError
from rulerank.knowledge.hierarchies import parse_hierarchies
from rulerank.model.conditions import match_name, resolve_column, resolve_item
from rulerank.model.dataset import Dataset
from rulerank.model.items import escape_item, format_value_item, negate_item, split_item
from rulerank.model.ragged import Ints
from rulerank.model.row_arrays import persist, sum_rows

type Bytes = np.ndarray[Any, np.dtype[np.uint8]]
type Role = dict[int, list[int]]  # variable -> the levels that were named, if any

MAX_VALUES = {"--cause": 50, "--outcome": 50, "--confounder": 20}
MAX_NAMED_VALUES = 200  # of a column that an option names, and of a pair of confounders
MAX_ITEMS = 200  # in basket data, the most frequent
MAX_PAIRS = 500


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, an item's presence, or a pair of those."""

    name: str
    levels: list[list[str]]  # the items that define each level
    codes: Bytes  # a row array of levels; len(levels) if missing
    dimensions: frozenset[str]  # the variable's name, or the root of its hierarchy
    classes: frozenset[str] = frozenset()  # of an item
    depth: int = 0  # below the root of its hierarchy

    def overlaps(self, dimensions: frozenset[str], classes: frozenset[str]) -> bool:
        return bool(self.dimensions & (dimensions | classes) or self.classes & dimensions)

    @cached_property
    def sizes(self) -> list[int]:
        """The row count of each level, followed by the count of missing values."""
        return sum_rows(_count_codes, self.codes, len(self.levels) + 1).tolist()


def _count_codes(codes: Bytes, code_count: int) -> Ints:
    return np.array([np.count_nonzero(codes == code) for code in range(code_count)])


@dataclass(eq=False)
class SearchSpecification:
    dataset: Dataset
    hierarchy_levels: dict[str, tuple[str, int]]  # column -> its hierarchy's root, and its depth
    variables: list[Variable] = field(default_factory=list)
    causes: Role = field(default_factory=dict)
    outcomes: Role = field(default_factory=dict)
    confounders: Role = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def conflicts(self) -> Bytes:
        """A matrix that marks the pairs of variables that cannot occur in the same finding."""
        variables = self.variables
        return np.array(
            [
                [first.overlaps(second.dimensions, second.classes) for second in variables]
                for first in variables
            ],
            np.uint8,
        )

    def get_hierarchy_level(self, name: str) -> tuple[str, int]:
        return self.hierarchy_levels.get(name, (name, 0))


def build_specification(
    dataset: Dataset,
    cause: Sequence[str],
    outcome: Sequence[str],
    confounder: Sequence[str],
    hierarchy: Sequence[str],
    max_confounders: int,
) -> SearchSpecification:
    """A role that no option sets is open to every variable with 2 to MAX_VALUES values."""
    hierarchy_levels = {
        name: (levels[-1], depth)
        for levels in parse_hierarchies(hierarchy, dataset)
        for depth, name in enumerate(reversed(levels))
    }
    spec = SearchSpecification(dataset, hierarchy_levels)
    arguments = dict(zip(MAX_VALUES, (cause, outcome, confounder), strict=True))
    named_roles = {option: _resolve_role(dataset, texts, option) for option, texts in arguments.items()}
    sizes = _list_candidates(spec, {name for role in named_roles.values() for name in role})
    roles = [
        named_roles[option]
        or {
            name: []
            for name, size in sizes.items()
            if 2 <= size <= (MAX_NAMED_VALUES if name in hierarchy_levels else max_values)
        }
        for option, max_values in MAX_VALUES.items()
    ]
    used_names = [name for name in sizes if any(name in role for role in roles)]
    spec.variables = [_build_variable(spec, name) for name in used_names]
    spec.causes, spec.outcomes, spec.confounders = (
        {index: role[name] for index, name in enumerate(used_names) if name in role} for role in roles
    )
    skipped = [
        f"{name} ({'constant' if size < 2 else f'{size:,} values'}{', as a confounder' * (name in used_names)})"
        for name, size in sizes.items()
        if any(name not in role and not texts for role, texts in zip(roles, arguments.values(), strict=True))
    ]
    if skipped:
        spec.notes.append(f"skipped {', '.join(skipped[:8])}{' and more' * (len(skipped) > 8)}")
    if len({variable.dimensions for variable in spec.variables}) < 3 or not all(roles):
        left_out = [f"{name} ({reason})" for name, reason in dataset.source.left_out.items()]
        unused_text = f" Not usable: {', '.join((skipped + left_out)[:8])}." if skipped or left_out else ""
        raise InputError(
            "A reversal needs three different columns or items: a cause, an outcome and a confounder of 2 to "
            f"{MAX_VALUES['--confounder']} values. This search has {', '.join(used_names[:8]) or 'none'}."
            f"{unused_text} Add a column, group the values of one, or name it with --cause or --confounder."
        )
    if max_confounders == 2:
        _add_pairs(spec)
    return spec


def _resolve_role(dataset: Dataset, texts: Sequence[str], option: str) -> dict[str, list[int]]:
    """Return the columns or items that `texts` name, each with the levels that they name."""
    role: dict[str, list[int]] = {}
    for text in texts:
        name, level = (
            _resolve_column_and_level(dataset, text, option)
            if dataset.columns
            else (resolve_item(escape_item(text.strip()), dataset.transactions.names, option), None)
        )
        size = _count_levels(dataset, name)
        if size < 2:
            raise InputError(
                f"{name!r} is the same in every row, so it cannot be the {option[2:]}. Choose another."
            )
        if size > MAX_NAMED_VALUES:
            raise LimitError(
                f"{option} {name} has {size:,} values, and the limit is {MAX_NAMED_VALUES}. "
                "Group them into a coarser column, or select fewer with --where."
            )
        role[name] = list(dict.fromkeys([*role.get(name, []), *([] if level is None else [level])]))
    return role


def _resolve_column_and_level(dataset: Dataset, text: str, option: str) -> tuple[str, int | None]:
    is_column = option == "--confounder" or match_name(text, dataset.columns) is not None
    if is_column or not (parts := split_item(text, dataset.columns)):
        return resolve_column(text, dataset, option), None
    values = dataset.columns[parts[0]].names
    return parts[0], values.index(resolve_item(format_value_item(*parts), values, option))


def _count_levels(dataset: Dataset, name: str) -> int:
    if dataset.columns:
        return len(dataset.columns[name].names)
    data = dataset.transactions
    return 2 if 0 < data.counts[data.codes[name]] < data.total else 1


def _list_candidates(spec: SearchSpecification, named_items: set[str]) -> dict[str, int]:
    """Return the level count of every column, or of the most frequent items and `named_items`."""
    dataset, data = spec.dataset, spec.dataset.transactions
    names = list(dataset.columns)
    if not names:
        most_frequent = np.argsort(-data.counts, kind="stable")[:MAX_ITEMS].tolist()
        names = sorted({data.names[code] for code in most_frequent} | named_items)
        if len(names) < len(data.names):
            spec.notes.append(f"used the {MAX_ITEMS} most frequent items")
    return {name: _count_levels(dataset, name) for name in names}


def _build_variable(spec: SearchSpecification, name: str) -> Variable:
    data = spec.dataset.transactions
    if column := spec.dataset.columns.get(name):
        root, depth = spec.get_hierarchy_level(name)
        codes = np.minimum(column.codes.astype(np.uint8), len(column.names))  # -1 wraps to 255
        return Variable(name, [[item] for item in column.names], codes, frozenset([root]), depth=depth)
    codes = persist((~data.mark_item_rows(data.codes[name])).astype(np.uint8))
    classes = frozenset(data.ancestors.get(name, ()))
    return Variable(name, [[name], [negate_item(name)]], codes, frozenset([name]), classes)


def _add_pairs(spec: SearchSpecification) -> None:
    pairs = [
        (first, second)
        for first, second in combinations([spec.variables[index] for index in spec.confounders], 2)
        if not first.overlaps(second.dimensions, second.classes)
        and len(first.levels) * len(second.levels) <= MAX_NAMED_VALUES
    ]
    if len(pairs) > MAX_PAIRS:
        raise LimitError(
            f"There are {len(pairs):,} pairs of confounders, and the limit is {MAX_PAIRS}. "
            "Name the candidates with --confounder."
        )
    for first, second in pairs:
        levels = [
            sorted(first_items + second_items)
            for first_items in first.levels
            for second_items in second.levels
        ]
        codes = first.codes * np.uint8(len(second.levels)) + second.codes
        is_missing = (first.codes == len(first.levels)) | (second.codes == len(second.levels))
        codes = np.where(is_missing, np.uint8(len(levels)), codes)
        spec.confounders[len(spec.variables)] = []
        name, depth = f"{first.name} and {second.name}", first.depth + second.depth
        spec.variables.append(
            Variable(
                name,
                levels,
                codes,
                first.dimensions | second.dimensions,
                first.classes | second.classes,
                depth,
            )
        )
