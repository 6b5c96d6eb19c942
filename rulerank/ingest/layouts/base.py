"""What every layout is given, and what it returns."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from rulerank.kernels.grouping import group_codes
from rulerank.model.ragged import Codes, Ints, RaggedArray


class Grouping(NamedTuple):
    """How the rows of a batch form transactions."""

    transaction_count: int
    owners: Any = None  # the Codes of each row's transaction; None if each row is one

    def collect(self, rows: Ints | Codes, codes: Codes) -> RaggedArray:
        """Gather entries, each a row and an item code, into transactions. Negative codes are left out."""
        owners = rows.astype(np.int32, copy=False) if self.owners is None else self.owners[rows]
        return RaggedArray(*group_codes(owners, codes, self.transaction_count))


class Items(NamedTuple):
    """The transactions of a batch. Until the batches are merged, a transaction's codes may repeat."""

    rows: RaggedArray  # codes into `texts`
    texts: list[str]
    counts: Ints | None  # of each text, for the choice among spellings; None if `texts` are the final names
    column_codes: tuple[Codes, ...] = ()  # of a table: for each column, each row's index among its items


class Layout(Protocol):
    def encode(self, block: Any, grouping: Grouping, /) -> Items: ...
