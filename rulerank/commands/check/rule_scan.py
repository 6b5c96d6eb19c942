"""Apply the rules of a rule file to data: a row violates a rule if it has the antecedent and not the consequent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rulerank.commands.check.violations import Expectation, Scan, build_violations, format_values
from rulerank.errors import InputError, LimitError
from rulerank.ingest.stream import DataStream, RowBatch
from rulerank.model.conditions import match_name
from rulerank.model.ragged import Ints, Mask, RaggedArray
from rulerank.model.read_options import ReadOptions
from rulerank.model.rule_syntax import Rule, format_items
from rulerank.model.transactions import Transactions
from rulerank.rulefile.file import RuleFile
from rulerank.search.counting import mark_known_rows
from rulerank.search.matching import ItemsetMatcher

_MAX_RULES = 100_000
_MATCHES_AT_ONCE = 1 << 18


def scan_rules(file: RuleFile, data: Any, options: ReadOptions) -> Scan:
    if file.meta.get_stage("learn-rules") and "position" in file.columns:
        raise InputError(
            "The rules of a rule list depend on their order. Use `rulerank apply` for its predictions."
        )
    if len(file) > _MAX_RULES:
        raise LimitError(
            f"check takes up to {_MAX_RULES:,} rules, got {len(file):,}. Use `rulerank filter` first."
        )
    stream = DataStream(data, options, like=file.meta.source, optional_columns=list(file.source.bins))
    (antecedents, consequents), names = file.item_sets()
    column_by_item = file.source.map_columns(names)
    stored_names = {name: match_name(name, stream.column_names) for name in column_by_item.values()}
    missing = [name for name, stored_name in stored_names.items() if stored_name is None]
    missing_codes = np.array([0 if column_by_item.get(name) in missing else -1 for name in names], np.int32)
    is_usable = antecedents.concatenate_rows(consequents).recode(missing_codes).sizes == 0
    antecedents, consequents = antecedents.take(is_usable), consequents.take(is_usable)
    rules = [
        Rule(*(tuple(names[code] for code in side) for side in sides))
        for sides in zip(antecedents.to_lists(), consequents.to_lists(), strict=True)
    ]
    expectations = [
        Expectation(str(rule), False, n_antecedent, n_antecedent - n_both)
        for rule, (n_both, n_antecedent) in zip(rules, file.counts()[:2, is_usable].T.tolist(), strict=True)
    ]
    scan = Scan(expectations, stream.id_columns)
    scan.column_failures = dict.fromkeys(missing, "is missing")
    stream.extra_columns = list(filter(None, stored_names.values()))
    formatter = RuleFormatter(rules, {item: stored_names[name] for item, name in column_by_item.items()})
    for batch in stream:
        transactions = batch.dataset.materialize_items(names)
        codes = np.array([transactions.codes[name] for name in names], np.int32)
        scan.row_count += transactions.total
        for rows, indices, holds in _match_rules(
            transactions, antecedents.recode(codes), consequents.recode(codes)
        ):
            formatter.record(scan, batch, rows, indices, holds)
    scan.notes += stream.notes
    return scan


def _match_rules(
    data: Transactions, antecedents: RaggedArray, consequents: RaggedArray
) -> Iterator[tuple[Ints, Ints, Mask]]:
    """Yield (row, rule, whether it holds) for the rows with the antecedent and a known consequent."""
    data, markers = mark_known_rows(data, consequents)
    item_count, start, step = len(data.names), 0, 16
    matcher = ItemsetMatcher(antecedents.concatenate_rows(markers), item_count)
    while start < len(data.rows):
        matches = matcher.match_rows(rows := data.rows.slice(start, start + step))
        required = consequents.take(matches.codes)
        match_rows, owners = matches.row_indices, required.row_indices
        present_cells = rows.row_indices * item_count + rows.codes
        is_absent = ~np.isin(match_rows[owners] * item_count + required.codes, present_cells)
        holds = np.bincount(owners[is_absent], minlength=len(required)) == 0
        yield start + match_rows, matches.codes.astype(np.int64), holds
        start += len(matches)
        step = min(2 * step, step * _MATCHES_AT_ONCE // max(len(matches.codes), 1) + 1)


class RuleFormatter:
    """Describes violations by the cells of a rule's columns or, for baskets, by its antecedent."""

    def __init__(self, rules: list[Rule], column_by_item: dict[str, str | None]) -> None:
        signatures = [
            tuple(dict.fromkeys(filter(None, map(column_by_item.get, (*rule.antecedent, *rule.consequent)))))
            for rule in rules
        ]
        codes = {signature: code for code, signature in enumerate(dict.fromkeys(signatures))}
        self._signatures, self._signature_codes = (
            list(codes),
            np.array([codes[s] for s in signatures], np.int64),
        )
        self._antecedents = pl.Series([format_items(rule.antecedent) for rule in rules], dtype=pl.String)
        self._consequents = pl.Series([format_items(rule.consequent) for rule in rules], dtype=pl.String)

    def record(self, scan: Scan, batch: RowBatch, rows: Ints, indices: Ints, holds: Mask) -> None:
        """Add to `scan` the matches of rules `indices` with `rows`, which are in row order."""
        weights = batch.dataset.transactions.weights
        row_weights = np.ones(len(rows), np.int64) if weights is None else weights[rows]
        for position, amounts in enumerate((row_weights, row_weights * ~holds)):
            scan.counts[:, position] += np.bincount(indices, amounts, len(scan.counts)).astype(np.int64)
        if holds.all():
            return
        rows, indices = rows[~holds], indices[~holds]
        cells = {name: pl.Series(array).gather(rows).cast(pl.String) for name, array in batch.cells.items()}
        values, codes = self._antecedents.gather(indices), self._signature_codes[indices]
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        texts = [
            format_values({name: cells[name].gather(group) for name in signature})
            if (signature := self._signatures[codes[group[0]]])
            else values.gather(group)
            for group in groups
        ]
        ids = list(cells.values())[: len(scan.id_columns)]
        values = pl.concat(texts).gather(np.argsort(order))
        scan.add_violations(
            build_violations(batch.row_numbers[rows], ids, indices, values, self._consequents.gather(indices))
        )
