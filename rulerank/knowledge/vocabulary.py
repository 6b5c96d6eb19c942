"""The names that templates may use, and the items that each one matches."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from rulerank.errors import InputError, format_choices_hint
from rulerank.knowledge.model import Knowledge, locate_errors
from rulerank.model.conditions import Comparison, is_subinterval
from rulerank.model.items import (
    fold_name,
    fold_names,
    format_class_item,
    format_value_item,
    get_negated_item,
    split_item,
)
from rulerank.model.provenance import Exclusion
from rulerank.model.rule_syntax import Token

type ItemPredicate = Callable[[str], bool]
type AncestorMap = Mapping[str, Sequence[str]]  # item -> all its classes


class UnknownNameError(InputError):
    """The data has no item, column or class of this name."""


class Vocabulary:
    """Loads item names from `batches`, cheapest first, and only while a name is unresolved.

    A key is a folded name. If `is_case_sensitive`, a name that occurs exactly matches only that spelling.
    """

    def __init__(
        self,
        batches: Iterator[Iterable[str]],
        attributes: Mapping[str, str],
        exclusions: Mapping[str, Exclusion],
        taxonomies: Sequence[AncestorMap],
        knowledge: Knowledge,
        is_case_sensitive: bool,
    ) -> None:
        self._batches, self._knowledge, self._exclusions = batches, knowledge, exclusions
        self._is_case_sensitive = is_case_sensitive
        self._items_by_key: dict[str, list[str]] = {}
        self._keys_by_item: dict[str, str] = {}
        self._columns = {fold_name(column): column for column in attributes.values()}
        self._knowledge_classes = {fold_name(name): name for name in knowledge.classes}
        self._taxonomy_classes = _index_taxonomy_classes(_chain_taxonomies(taxonomies))
        self._term_keys = {fold_name(format_value_item(term.column, term.name)) for term in knowledge.terms}
        self._predicates: dict[Token, ItemPredicate] = {}
        self._candidate_keys: dict[Token, Iterable[str]] = {}  # the only keys that a token can match
        self._add_items(attributes)
        self._add_items(next(batches, ()))

    def is_loaded(self, name: str) -> bool:
        """Whether `name` is a column, a class, or an item of the batches loaded so far."""
        key = fold_name(get_negated_item(name) or name)
        indexes = self._items_by_key, self._columns, self._knowledge_classes, self._taxonomy_classes
        return any(key in index for index in indexes)

    def list_loaded_items(self) -> list[str]:
        return list(self._keys_by_item)

    def get_key(self, item: str) -> str:
        return self._keys_by_item.get(item) or fold_name(item)

    def find_matching_items(self, token: Token) -> list[str]:
        """Return the loaded items that `token` matches. A plain name is a lookup, not a scan."""
        predicate, keys = self.get_predicate(token), self._candidate_keys.get(token)
        if keys is None:
            return list(filter(predicate, self._keys_by_item))
        return [item for key in keys for item in self._items_by_key.get(key, ()) if predicate(item)]

    def has_match(self, predicate: ItemPredicate) -> bool:
        """Whether any item satisfies `predicate`. Loads batches until one does."""
        return any(map(predicate, self.list_loaded_items())) or any(
            any(map(predicate, self._add_items(batch))) for batch in self._batches
        )

    def get_predicate(self, token: Token) -> ItemPredicate:
        """Return a memoized predicate, which is the same object for equal tokens."""
        if token not in self._predicates:
            self._predicates[token] = cache(self._resolve_token(token))
        return self._predicates[token]

    def _add_items(self, names: Iterable[str]) -> list[str]:
        """Load `names` without their negation signs, and return those that are new."""
        items = dict.fromkeys(get_negated_item(name) or name for name in names)
        new_items = [item for item in items if item not in self._keys_by_item]
        for item, key in zip(new_items, fold_names([item.strip() for item in new_items]), strict=True):
            self._keys_by_item[item] = key
            self._items_by_key.setdefault(key, []).append(item)
        return new_items

    def _is_item(self, key: str) -> bool:
        return key in self._items_by_key or any(
            self._add_items(batch) and key in self._items_by_key for batch in self._batches
        )

    def _resolve_token(self, token: Token) -> ItemPredicate:
        name, key = token.name, fold_name(token.name)
        if token.masked.startswith("!"):
            positive = self.get_predicate(token.get_slice(1, None))
            return lambda item: item.startswith("!") and positive(item[1:])
        if token.masked == "ANY" or (token.masked.upper() == "ANY" and not self.is_loaded(name)):
            return lambda item: True
        if "*" in token.masked:
            return self._resolve_wildcard(token)
        if key in self._knowledge_classes:
            return self._resolve_class(self._knowledge_classes[key])
        if key in self._taxonomy_classes and not ('"' in token.masked and self._is_item(key)):
            member_keys = self._candidate_keys[token] = set(map(fold_name, self._taxonomy_classes[key]))
            return lambda item: self.get_key(item) in member_keys
        if key in self._columns:
            column = self._columns[key]
            return lambda item: self._parse_value(get_negated_item(item) or item, column) is not None
        comparison = None if key in self._items_by_key else Comparison.parse(name, self._columns.values())
        if comparison and (predicate := self._resolve_comparison(comparison)):
            return predicate
        if self._is_item(key):
            self._candidate_keys[token] = [key]
            is_exact = self._is_case_sensitive and self.has_match(lambda item: item == name)
            return lambda item: item == name if is_exact else self.get_key(item) == key
        if key in self._term_keys:
            raise InputError(
                f"{name!r} is a fuzzy term, which templates cannot use. Use a class or a comparison."
            )
        # In a file without metadata, columns can only be inferred from `column=value` items.
        if "=" not in name and self.has_match(
            lambda item: "=" in item and split_item(item, [name]) is not None
        ):
            return lambda item: split_item(get_negated_item(item) or item, [name]) is not None
        raise self._build_unknown_name_error(name)

    def _build_unknown_name_error(self, name: str) -> InputError:
        if comparison := Comparison.parse(name if re.search("[=<>]", name) else name + "=", self._exclusions):
            column = comparison.column
            return InputError(f"{column!r} was left out of the mining ({self._exclusions[column]}).")
        key, items = fold_name(name), self.list_loaded_items()
        classes = [
            *self._knowledge_classes.values(),
            *(names[0] for names in self._taxonomy_classes.values()),
        ]
        hint = format_choices_hint(name, [*self._columns.values(), *classes, *items, "ANY"])
        if superstring := next((item for item in items if key and key in self.get_key(item)), None):
            hint += f" *{name}* would match {superstring!r}."
        return UnknownNameError(f"The data has no item, column or class {name!r}. {hint}")

    def _resolve_class(self, name: str) -> ItemPredicate:
        with locate_errors(self._knowledge.origin, f"classes.{name}"):
            predicates = [
                self.get_predicate(_build_literal_token(member)) for member in self._knowledge.classes[name]
            ]
        key = fold_name(name)
        return lambda item: self.get_key(item) == key or any(predicate(item) for predicate in predicates)

    def _resolve_wildcard(self, token: Token) -> ItemPredicate:
        separators = [-1, *(match.start() for match in re.finditer(r"\*", token.masked)), len(token.name)]
        # The `|` delimiters keep `fold` from stripping the segments.
        segments = [
            fold_name(f"|{token.name[start + 1 : end]}|")[1:-1] for start, end in pairwise(separators)
        ]
        first, *middle, last = map(re.escape, segments)
        pattern = re.compile(
            first + "".join(f"(?>.*?{segment})" for segment in middle) + f".*{last}", re.DOTALL
        )

        def is_match(item: str) -> bool:
            return not item.startswith("!") and pattern.fullmatch(self.get_key(item)) is not None

        if not self.has_match(is_match):
            choices = [*self._knowledge_classes.values(), *self._columns.values(), *self.list_loaded_items()]
            raise UnknownNameError(
                f"No item of the data matches {token.name!r}. {format_choices_hint(''.join(segments), choices)}"
            )
        return is_match

    def _resolve_comparison(self, comparison: Comparison) -> ItemPredicate | None:
        """Match one value, all other values, or the bins that are subintervals of a range."""
        column, value = comparison.column, format_value_item(comparison.column, comparison.value)
        if comparison.operator == "!=":
            is_equal = self.get_predicate(_build_literal_token(value))

            def is_different(item: str) -> bool:
                if (positive := get_negated_item(item)) is not None:
                    return is_equal(positive)
                return self._parse_value(item, column) is not None and not is_equal(item)

            return is_different
        if comparison.operator == "=" and fold_name(value) in self._items_by_key:
            return self.get_predicate(_build_literal_token(value))
        if (outer := comparison.interval) is None:
            return None

        def is_in_range(item: str) -> bool:
            parsed = self._parse_value(item, column)
            return (
                parsed is not None and parsed.interval is not None and is_subinterval(parsed.interval, outer)
            )

        if not self.has_match(is_in_range):
            values = [item for item in self.list_loaded_items() if self._parse_value(item, column)]
            raise InputError(
                f"No value or bin of {column!r} lies wholly within {outer}. "
                f"It has {', '.join(values[:12])}{', ...' * (len(values) > 12)}; see `mine --bins`."
            )
        return is_in_range

    def _parse_value(self, item: str, column: str) -> Comparison | None:
        """Return `item` as an equality, if it is a value of `column`."""
        parts = split_item(item, self._columns.values())
        return Comparison(column, "=", parts[1]) if parts and parts[0] == column else None


def _index_taxonomy_classes(taxonomies: Sequence[AncestorMap]) -> dict[str, list[str]]:
    """Map each folded class name to the names that it matches: the class itself first, then its items."""
    index: dict[str, list[str]] = {}
    for taxonomy in taxonomies:
        items_by_class = defaultdict(list)
        for item, classes in taxonomy.items():
            for name in classes:
                items_by_class[name].append(item)
        for name, items in items_by_class.items():
            for alias in (name, format_class_item(name)) if format_class_item(name) in taxonomy else (name,):
                index.setdefault(fold_name(alias), [alias]).extend(items)
    return index


def _chain_taxonomies(taxonomies: Sequence[AncestorMap]) -> Sequence[AncestorMap]:
    """Take the transitive closure across `taxonomies`, except through a class that has an item's name."""
    if sum(map(bool, taxonomies)) < 2:
        return taxonomies
    ancestors: defaultdict[str, list[str]] = defaultdict(list)
    for taxonomy in taxonomies:
        for name, classes in taxonomy.items():
            ancestors[fold_name(name)] += classes

    @cache
    def compute_closure(*classes: str) -> list[str]:
        closure = list(classes)
        for name in closure:
            if fold_name(format_class_item(name)) not in ancestors:
                closure += [
                    parent
                    for parent in dict.fromkeys(ancestors.get(fold_name(name), ()))
                    if parent not in closure
                ]
        return closure

    return [
        {name: compute_closure(*classes) for name, classes in taxonomy.items()} for taxonomy in taxonomies
    ]


def _build_literal_token(name: str) -> Token:
    """Return a token in which `*` and `ANY` have no special meaning."""
    return Token(name, '"""' if name == "ANY" else name.replace("*", '"'))
