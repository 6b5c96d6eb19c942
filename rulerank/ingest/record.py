"""The record of a reading that rule files store. They are shared, so it holds no rare value."""

import re
from itertools import islice

import numpy as np
from msgspec import structs

from rulerank.ingest.plan import PlanNotes
from rulerank.ingest.values import PLACEHOLDER
from rulerank.model.provenance import SourceRecord
from rulerank.model.read_options import normalize_options
from rulerank.model.transactions import Transactions
lazy from rulerank.model.sealing import seal_text

_MAX_SPELLINGS = 20_000
_MAX_PLAIN_MISSING_LENGTH = 5


def complete_record(
    record: SourceRecord,
    notes: PlanNotes,
    items: Transactions,
    earlier: SourceRecord | None,
    min_count: int | None,
) -> SourceRecord:
    """Add the spellings, columns and conditions that concern at least `min_count` transactions.

    Without a threshold, that is 1% of them and at least 5, or for a recount only what `earlier` disclosed.
    """
    threshold = min_count or max(5, items.total // 100)
    order = np.argsort(-items.counts, kind="stable")
    if min_count is None and earlier:
        disclosed = {*earlier.spellings, *earlier.attributes}
        names = [name for name in items.names if record.labels.get(name, name) in disclosed]
    else:
        names = [items.names[code] for code in order[: np.count_nonzero(items.counts >= threshold)].tolist()]
    spellings = (
        ()
        if record.is_case_sensitive or "".join(names).isdigit()
        else (name for name in names if name.lower() != name.upper())
    )
    labels = [record.labels[name] for name in names if name in record.labels]  # see `drop_rare_labels`
    options = {
        **record.options,
        "where": [condition.seal(threshold) for condition in notes.conditions],
        "missing": [_seal_missing(text) for text in record.options.get("missing", [])],
    }
    return structs.replace(
        record,
        options=normalize_options(options),
        attributes={name: items.attributes[name] for name in sorted(names) if name in items.attributes},
        spellings=sorted({*islice(spellings, _MAX_SPELLINGS), *labels}),
    )


def _seal_missing(text: str) -> str:
    return (
        text
        if len(text) <= _MAX_PLAIN_MISSING_LENGTH or re.match(PLACEHOLDER, text)
        else seal_text(text.strip())
    )
