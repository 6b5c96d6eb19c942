"""Orange's tables (.tab) and basket files (.basket)."""

import csv

import numpy as np
import polars as pl

from rulerank.errors import InputError
from rulerank.ingest.formats.decoded import DecodedTable, build_transactions
from rulerank.ingest.formats.frames import check_column_names
from rulerank.ingest.formats.lines import reject_lines, split_lines
from rulerank.ingest.formats.orange_header import parse_orange_header
from rulerank.model.items import fold_name
from rulerank.model.read_options import ReadOptions, list_named_columns


def decode_orange(text: str, label: str, suffix: str, options: ReadOptions) -> DecodedTable:
    lines = text.split("\n")
    header = None if suffix == ".basket" else parse_orange_header(lines, suffix)
    if header is None:
        return _decode_baskets(text, label, options)
    names = check_column_names(header.names, label)
    reader = csv.reader(
        (line + "\n" for line in lines[header.line_count :]), delimiter=header.separator, strict=True
    )
    rows = {}
    try:
        for row in filter(None, reader):
            if any(row[len(names) :]):
                raise csv.Error(f"{len(row)} fields where the header has {len(names)}")
            rows[header.line_count + reader.line_num] = (row + [""] * len(names))[: len(names)]
    except csv.Error as error:
        raise InputError(
            f"{label}, line {header.line_count + reader.line_num}: {error}. Correct that line."
        ) from error
    data = pl.DataFrame(list(rows.values()), dict.fromkeys(names, pl.String), orient="row")
    flagged = {
        flag: [name for name, flags in zip(names, header.flags, strict=True) if flag in flags]
        for flag in "Dmiw"
    }
    requested = set(map(fold_name, list_named_columns(options)))
    excluded = tuple(name for name in flagged["m"] + flagged["i"] if fold_name(name) not in requested)
    declared: ReadOptions = {"decimal_mark": "."}
    if flagged["w"]:
        declared["weight_column"] = flagged["w"][0]
    return DecodedTable(
        data.drop(set(excluded)).select(pl.all().str.strip_chars().replace(["", "?", "~"], None)),
        categories=frozenset(flagged["D"]).difference(excluded),
        options=declared,
        line_numbers=np.array(list(rows), np.int64),
        excluded_columns=excluded,
    )


def _decode_baskets(text: str, label: str, options: ReadOptions) -> DecodedTable:
    """Decode lines of `item` and `item=quantity`. Text after the last `=` that is no number is part of the name."""
    cells = pl.col("text").str.extract_all(r'(?:"[^"]*"|[^,])+')
    entries = split_lines(text).select("line", cells).explode("text")
    reject_lines(
        entries.filter(pl.col("text").str.count_matches('^\\s*"[^"]*$') > 0), label, "a quote is not closed"
    )
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
    fields = pl.col("text").str.extract_groups(rf"^\s*(?<item>.*?)\s*(?:=\s*(?<quantity>{number}))?\s*$")
    entries = entries.select("line", fields.struct.unnest()).with_columns(
        pl.col("item").str.replace('^"(.*)"$', "$1"), pl.col("quantity").cast(pl.Float64).fill_null(1)
    )
    return build_transactions(entries.filter(pl.col("item") != "", pl.col("quantity") != 0), options)
