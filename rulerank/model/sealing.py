"""Digests that stand for row values in metadata. A sealed value can be matched, but not read."""

import hashlib
import re
from collections.abc import Iterable

from rulerank.model.items import fold_name

SEALED = r"<hidden:(\d+):([0-9a-f]{16}):([0-9a-f]{16})>"


def compute_digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()


def seal_text(text: str) -> str:
    """Replace `text` by its length and the digests of its exact and case-folded forms."""
    if re.fullmatch(SEALED, text):
        return text
    return f"<hidden:{len(text)}:{compute_digest(text)}:{compute_digest(fold_name(text))}>"


def unseal_text(text: str, values: Iterable[str], *, ignore_case: bool, in_substrings: bool = False) -> str:
    """Restore each sealed part of `text` that occurs in `values`. Other parts stay sealed, and match nothing."""

    def restore(match: re.Match[str]) -> str:
        length, digest = int(match[1]), match[3 if ignore_case else 2]
        for value in values:
            if in_substrings or len(value) == length:
                for start in range(len(value) - length + 1):
                    candidate = value[start : start + length]
                    if compute_digest(fold_name(candidate) if ignore_case else candidate) == digest:
                        return candidate
        return match[0]

    return re.sub(SEALED, restore, text)
