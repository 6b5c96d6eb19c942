"""One name for texts that differ only in padding, letter case or Unicode form."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from copy import copy

import numpy as np

from rulerank.diagnostics import Diagnostic, SimilarItemsKept, SpellingsMerged
from rulerank.ingest.limits import check_items
from rulerank.model.items import escape_item, fold_name, fold_names
from rulerank.model.ragged import Codes, Ints
from rulerank.model.read_options import ReadOptions
lazy from rulerank.model.sealing import unseal_text


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def find_missing_items(names: list[str], options: ReadOptions) -> list[bool]:
    """Whether --missing names each item, in any of its spellings."""
    ignore_case = not options.get("case_sensitive")
    missing = {
        unseal_text(text.strip(), names, ignore_case=ignore_case) for text in options.get("missing", [])
    }
    if not (ignore_case and missing):
        return [name in missing for name in names]
    return list(map(set(map(fold_name, missing)).__contains__, fold_names(names)))


def is_case_significant(spellings: Collection[str]) -> bool:
    """Whether spellings that differ only in letter case are different values, unlike `Milk` and `MILK`."""
    values = {spelling.rpartition("=")[2] for spelling in spellings}
    if len(values) < 2 or not all(map(str.isascii, values)):
        return False
    if re.fullmatch(r"(([a-z])[/|]?\2 ?)+", fold_name(min(values))):  # genotypes: AA, Aa, aa
        return len(min(values)) > 2 or any(not (value.islower() or value.isupper()) for value in values)
    # A capital inside a word is rare in typing. It marks a unit (mW, MW), or a code (aB3x, Ab3X).
    irregular = [value for value in values if re.search(r"[a-z]\d*[A-Z]", value)]
    return bool(irregular) and (
        len(irregular[0]) == 2 or (len(irregular) > 1 and not any(v.isalpha() or " " in v for v in values))
    )


class ItemNormalizer:
    """Names items under their commonest spelling, or under that of an earlier reading."""

    def __init__(self, options: ReadOptions, earlier_spellings: Iterable[str]) -> None:
        self._options = options
        self._earlier: dict[str, list[str]] = {}
        for name in earlier_spellings:
            self._earlier.setdefault(fold_name(name), []).append(name)
        self._merged: dict[str, str] = {}
        self._similar: list[list[str]] = []

    def normalize(self, texts: list[str], counts: Ints, prefix: str = "") -> tuple[Codes, list[str]]:
        """Each text's index among the sorted names (-1 if it means no value), and those names."""
        check_items(len(texts))
        names = list(map(str.strip, texts))
        joined = "".join(names)
        if "\xa0" in joined or not unicodedata.is_normalized("NFC", joined):
            names = list(map(normalize_text, names))
        if prefix:
            names = [prefix + name for name in names]
        elif "!" in joined or "missing" in self._options:
            is_missing = find_missing_items(names, self._options)
            names = ["" if flag else escape_item(name) for name, flag in zip(names, is_missing, strict=True)]
        if "." in joined:
            stems = {name[:-1] for name in names if name.endswith(".")} - {"", prefix}
            self._similar += [[stem, stem + "."] for stem in stems.intersection(names)] if stems else []
        if not self._options.get("case_sensitive") and (
            self._earlier or not joined.isascii() or joined.lower() != joined
        ):
            names = self._choose_spellings(names, counts)
        return rank_names(names)

    def fork(self) -> ItemNormalizer:
        """Return a normalizer that chooses the same spellings, and has no diagnostics yet."""
        forked = copy(self)
        forked._merged, forked._similar = {}, []
        return forked

    def add_diagnostics(self, forked: ItemNormalizer) -> None:
        self._merged |= forked._merged
        self._similar += forked._similar

    @property
    def diagnostics(self) -> list[Diagnostic]:
        similar = [SimilarItemsKept(sorted(self._similar))] if self._similar else []
        return [*similar, *([SpellingsMerged(dict(sorted(self._merged.items())))] if self._merged else [])]

    def _choose_spellings(self, names: list[str], counts: Ints) -> list[str]:
        keys = fold_names(names)
        groups = {
            key: Counter[str]() for key, count in Counter(keys).items() if count > 1 or key in self._earlier
        }
        for key, name, count in zip(keys, names, counts.tolist(), strict=True) if groups else ():
            if key in groups:
                groups[key][name] += count
        chosen = {}
        for key, uses in groups.items():
            earlier = self._earlier.get(key, [])
            if len(earlier) > 1 or is_case_significant({*uses, *earlier}):
                self._similar += [sorted(uses)] if len(uses) > 1 else []
                continue
            chosen[key] = earlier[0] if earlier else max(sorted(uses), key=uses.__getitem__)
            self._merged |= {name: chosen[key] for name in uses if len(uses) > 1 and name != chosen[key]}
        return list(map(chosen.get, keys, names, strict=True)) if chosen else names


def rank_names(names: list[str]) -> tuple[Codes, list[str]]:
    """Each name's index among the sorted distinct ones, with -1 for the empty name."""
    order = np.fromiter(sorted(range(len(names)), key=names.__getitem__), np.int64, len(names))
    ordered = np.fromiter(names, object, len(names))[order]
    is_new = ordered != np.append(np.array("", object), ordered[:-1])
    ranks = np.empty(len(names), np.int32)
    ranks[order] = np.cumsum(is_new) - 1
    return ranks, ordered[is_new].tolist()
