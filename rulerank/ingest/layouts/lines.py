"""A basket on each line."""

import re
from typing import Literal

import numpy as np
from msgspec import Struct

from rulerank.ingest.formats.baskets import BasketLines
from rulerank.ingest.layouts.base import Grouping, Items
from rulerank.model.ragged import RaggedArray

LINE_LABEL = r"^\s*[A-Za-z #_-]{0,20}\d[\d/-]*(?: ?:(?!\d)|[.)] )"  # as in `17: jam`


class LineLayout(Struct, frozen=True):
    id_position: Literal["first field", "label at the start"] | None = None

    def encode(self, lines: BasketLines, grouping: Grouping) -> Items:
        rows, texts, counts = lines.rows, lines.tokens, lines.token_counts
        if self.id_position == "label at the start":
            texts = texts.copy()
            for code in np.unique(lines.first_codes).tolist():
                texts[code] = re.sub(LINE_LABEL, "", texts[code])
        elif self.id_position == "first field":
            rows = RaggedArray(
                rows.offsets - np.arange(len(rows) + 1), np.delete(rows.codes, rows.offsets[:-1])
            )
            counts = rows.count_codes(len(texts))
            texts = np.where(counts > 0, np.array(texts, object), "").tolist()
        return Items(
            rows if grouping.owners is None else grouping.collect(rows.row_indices, rows.codes), texts, counts
        )
