"""Classes of items."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Self

from rulerank.errors import InputError
from rulerank.model.items import fold_name, format_class_item
from rulerank.model.sealing import compute_digest

type Path = tuple[str, ...]  # a class, then its ancestors on the same row


class Taxonomy:
    """Maps each item and class to its nearest classes.

    In `parents`, which rule files store, the key of an item is a digest, so that a shared file does not
    list the catalog. Format 1 has plain keys and all ancestors, which works as well.
    """

    def __init__(self, parents: Mapping[str, Sequence[str]], *, case_sensitive: bool = False) -> None:
        self.parents = parents
        self._normalize = str if case_sensitive else fold_name
        self._closures: dict[str, list[str]] = {}

    @classmethod
    def from_rows(cls, rows: list[list[str]], label: str, *, case_sensitive: bool = False) -> Self:
        """Each row is an item and then its classes, finest first. A class may have rows of its own."""
        homonyms = _find_homonyms(rows)
        rows = [
            [item, *(format_class_item(c) if c in homonyms else c for c in classes)]
            for item, *classes in rows
        ]
        names = _name_classes(rows)
        variants = defaultdict(set)
        for path, name in names.items():
            variants[path[0]].add(name)
        parents: dict[str, dict[str, None]] = defaultdict(dict)
        for item, *classes in rows:
            chain = [names[tuple(classes[level:])] for level in range(len(classes))]
            for child, parent in pairwise(chain):
                parents[child][parent] = None
            for child in sorted(variants.get(item, [item])):
                parents[child][chain[0]] = None
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            cycle = " > ".join(map(repr, error.args[1]))
            raise InputError(
                f"{label}: the classes form a cycle, {cycle}. Remove one of those links."
            ) from error
        taxonomy, classes = cls({}, case_sensitive=case_sensitive), list(names.values())
        keys = {name: taxonomy._get_item_key(name) for name in parents.keys() - classes}
        entries = {keys.get(name, name): list(nearest) for name, nearest in parents.items()}
        return cls(dict(sorted(entries.items())), case_sensitive=case_sensitive)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({self._resolve_homonym(name) for nearest in self.parents.values() for name in nearest})

    def find_ancestors(self, name: str) -> list[str]:
        """All classes of an item or class, nearest first."""
        key = self._plain_keys.get(self._normalize(name)) or self._get_item_key(name)
        return self._close(key) if key in self.parents else []

    def rename_items(self, names: Mapping[str, str]) -> Self:
        """Also list each item under its new name."""
        keys = {self._get_item_key(new): self._get_item_key(old) for old, new in names.items()}
        added = {new: self.parents[old] for new, old in keys.items() if old in self.parents}
        return type(self)(added | dict(self.parents), case_sensitive=self._normalize is str)

    def expand(self, items: Iterable[str]) -> dict[str, list[str]]:
        """The ancestors of `items` and of all classes, by the names that users type.

        A class that shares its name with an item has an entry under `class_item(name)`.
        """
        suffix = format_class_item("")
        entries = {name: self.find_ancestors(name) for name in (*items, *self._plain_keys.values())}
        entries |= {name: [name, *self.find_ancestors(name)] for name in self.classes}
        return {
            name: [c.removesuffix(suffix) for c in matches] for name, matches in entries.items() if matches
        }

    def _get_item_key(self, name: str) -> str:
        return "#" + compute_digest(self._normalize(name))

    @cached_property
    def _plain_keys(self) -> dict[str, str]:
        return {self._normalize(key): key for key in self.parents if not (len(key) == 17 and key[0] == "#")}

    def _resolve_homonym(self, name: str) -> str:
        """Format 1 wrote the plain name of a class that shares it with an item."""
        return format_class_item(name) if format_class_item(name) in self.parents else name

    def _close(self, key: str) -> list[str]:
        if key not in self._closures:
            ancestors = [key]
            for name in ancestors:  # breadth first; the list grows
                nearest = map(self._resolve_homonym, self.parents.get(name, ()))
                ancestors += [c for c in nearest if c not in ancestors]
            self._closures[key] = ancestors[1:]
        return self._closures[key]


def _name_classes(rows: list[list[str]]) -> dict[Path, str]:
    """Classes with one name and different ancestors are distinct: `Other (Drinks)` and `Other (Home)`."""
    depth = max(map(len, rows))
    paths = {tuple(row[level:]) for row in rows for level in range(1, len(row))}
    roots = {(row[-1],) for row in rows if len(row) == depth}
    by_name = defaultdict(list)
    for path in sorted(paths):
        by_name[path[0]].append(path)
    names = {}
    for name, group in by_name.items():
        # A shorter row may omit the upper levels, unless its last class is a root in a full row.
        complete = [p for p in group if p[-1:] in roots or not any(q[: len(p)] == p != q for q in group)]
        for path in group:
            if len(complete) == 1 or len(path) == 1:
                names[path] = name
            else:
                is_parent_unique = sum(other[:2] == path[:2] for other in complete) <= 1
                names[path] = f"{name} ({path[1] if is_parent_unique else ', '.join(path[1:])})"
    return names


def _find_homonyms(rows: list[list[str]]) -> set[str]:
    """Names of both an item and a class. In `milk,dairy` and `dairy,food`, dairy is only a class."""
    parents: dict[str, set[Path]] = defaultdict(set)
    for row in rows:
        for level, name in enumerate(row[1:], 2):
            parents[name].add(tuple(row[level : level + 1]))
    return {
        item
        for item, *classes in rows
        if item in classes
        or (item in parents and parents[item] != {()} and (classes[0],) not in parents[item])
    }
