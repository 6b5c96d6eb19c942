"""Numbered lines of text, for the decoders of line-oriented formats."""

import polars as pl

from rulerank.errors import InputError


def split_lines(text: str, first_line: int = 1) -> pl.DataFrame:
    """Return the non-blank lines as the columns `line` (the line number) and `text` (stripped)."""
    lines = pl.DataFrame({"text": [text]}).select(pl.col("text").str.split("\n").explode().str.strip_chars())
    lines = lines.select(pl.int_range(first_line, first_line + pl.len()).alias("line"), "text")
    return lines.filter(pl.col("text") != "")


def reject_lines(invalid: pl.DataFrame, label: str, reason: str) -> None:
    """Raise InputError for the first row of `invalid`, if it has one."""
    if invalid.height:
        raise InputError(f"{label}, line {invalid['line'][0]}: {reason}. Correct that line.")
