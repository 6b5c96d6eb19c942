"""Evidence on whether a row of delimited text is a header."""

import re
from collections import Counter
from functools import cached_property, lru_cache
from itertools import chain, pairwise

from rulerank.ingest import column_names
from rulerank.ingest.values import FLAGS, get_shape
from rulerank.model.items import fold_name

_MAX_CHECKED_CELLS = 50  # of a row
_NUMBER_OR_DATE = r"[-+−($€£]*\.?\d[\d\s.,:/%)$€£-]*(e[-+]?\d+)?"


_fold_cell = lru_cache(1 << 12)(fold_name)


@lru_cache(1 << 12)
def is_label(cell: str) -> bool:
    return bool(cell) and not re.fullmatch(_NUMBER_OR_DATE, cell)


class HeaderEvidence:
    """How one row differs from the rows below it, in any order. A header's cells are words that they lack."""

    def __init__(self, first: list[str], body: list[list[str]]) -> None:
        self.cells = first
        self.first = list(map(fold_name, first))
        self.body = [list(map(_fold_cell, row)) for row in body]
        if any(map(is_label, self.first)):  # a header may be repeated
            self.body = [row for row in self.body if row != self.first] or self.body
        self.repeat_count = len(body) - len(self.body)

    @cached_property
    def uses(self) -> Counter[str]:
        """The number of rows below that hold each cell. Many repeats of the first row show that it is data."""
        repeats = [self.first] * self.repeat_count if self.repeat_count > max(1, len(self.body) // 10) else []
        return Counter(chain.from_iterable(map(set, self.body + repeats)))

    @cached_property
    def shapes(self) -> set[str]:
        return set(map(get_shape, self.uses))

    @cached_property
    def is_rectangular(self) -> bool:
        return all(len(row) == len(self.first) for row in self.body)

    def get_column(self, position: int) -> list[str]:
        return [row[position] for row in self.body if position < len(row) and row[position]]

    @cached_property
    def is_novel(self) -> bool:
        labels = list(filter(is_label, self.first))
        return bool(labels) and 4 * sum(self.uses[cell] > 0 for cell in labels) <= len(labels)

    @cached_property
    def is_above_numbers(self) -> bool:
        """Whether a word of the first row stands above nothing but numbers, dates or flags."""
        labels = list(filter(is_label, self.first))[:_MAX_CHECKED_CELLS]
        if 2 * sum(self.uses[cell] > 0 for cell in labels) > len(labels):
            return False
        for position, cell in enumerate(self.first[:_MAX_CHECKED_CELLS]):
            if (is_label(cell) and cell not in FLAGS) or (position and not self.first[0]):
                values = self.get_column(position)
                word_count = sum(value not in FLAGS and is_label(value) for value in values)
                if values and cell not in values and word_count <= (len(values) > 3):  # one may be a unit
                    return is_label(cell) or (FLAGS.issuperset(values) and cell not in FLAGS)
        return False

    @property
    def names_years(self) -> bool:
        """Whether the first row is like `country,1970,1971,1972`."""
        years = [int(cell) for cell in self.first[1:] if re.fullmatch(r"(19|20)\d\d", cell)]
        is_complete = len(years) == len(self.first) - 1 > 1 and not self.first[0].isdecimal()
        return (
            is_complete
            and years == sorted(set(years))
            and not any(self.uses[cell] for cell in self.first[:2])
        )

    def is_header(self) -> bool:
        cells = list(filter(None, self.first))
        if self.is_above_numbers or self.names_years:
            return True
        if self.is_novel and all(map(is_label, cells)):
            return not self.shapes.issuperset(map(get_shape, cells))
        is_above_flags = sum(map(len, self.body)) > 2 and FLAGS.issuperset(self.uses)
        return len(cells) > 1 and is_above_flags and not FLAGS.issuperset(cells)

    def is_basket_header(self) -> bool:
        """Whether the first row reads like `order,items`, `Item 1,Item 2` or `0,1,2`."""
        cells = list(filter(None, self.cells))
        if len(cells) > 1 and cells in ([str(n + start) for n in range(len(cells))] for start in (0, 1)):
            return 2 * sum(is_label(cell) and cell not in FLAGS for cell in self.get_column(1)) > len(
                self.get_column(1)
            )
        if any(self.uses[fold_name(cell)] for cell in cells):
            return False
        if sum(map(column_names.is_slot_name, cells)) > 1:
            return get_shape(fold_name(cells[-1])) not in self.shapes
        return all(column_names.is_id_name(cell) or column_names.is_item_name(cell) for cell in cells)

    def is_data(self) -> bool:
        """Whether the cells of the first row are like those below them."""
        cells = self.first[:_MAX_CHECKED_CELLS]
        is_repeated = self.repeat_count > 0 and all(self.uses[cell] for cell in cells)
        similar_count = sum(
            not is_label(cell) or cell in self.get_column(position) for position, cell in enumerate(cells)
        )
        min_count = len(cells) if all(map(is_label, cells)) else len(cells) // 2 + 1
        return not self.is_header() and (is_repeated or similar_count >= min_count)

    def fits_columns(self) -> bool:
        """Whether the rows are as wide as the first, except for a few that are malformed."""
        width = len(self.first)
        uneven_count = sum(len(row) < width or any(row[width:]) for row in self.body)
        if 10 * uneven_count <= len(self.body):
            return True
        if width == 1 or self.has_shifting_values:
            return False
        return self.is_above_numbers or 4 * uneven_count <= len(self.body)

    @cached_property
    def has_shifting_values(self) -> bool:
        """Whether words occur in several columns, as the items of baskets do."""
        positions = _count_positions(self.body)
        recurring = [
            cell for cell in positions if self.uses[cell] > 1 and is_label(cell) and cell not in FLAGS
        ]
        return 3 * sum(positions[cell] > 1 for cell in recurring) > len(recurring) and not _repeat_values(
            self.body
        )

    def may_be_basket(self) -> bool:
        """Whether too little sets a row of words apart from those below it to make it their header."""
        if len(self.first) < 2 or not self.body or any(map(column_names.is_id_name, self.cells)):
            return False
        if any(right and not left for row in (self.first, *self.body) for left, right in pairwise(row)):
            return False
        columns = filter(None, map(self.get_column, range(min(len(self.first), _MAX_CHECKED_CELLS))))
        return not any(
            2 * sum(map(is_label, cells)) <= len(cells)
            or FLAGS.issuperset(cells)
            or len(cells) >= max(10, 3 * len(set(cells)))
            for cells in columns
        )

    def looks_like_columns(self) -> bool:
        """Whether headerless rows are equally wide, and hold measurements, ids, or numbers beside words."""
        rows, width = [self.first] * (1 + self.repeat_count) + self.body, len(self.first)
        if len(rows) < 3 or width < 2 or not self.is_rectangular or any("" in row for row in rows):
            return False
        columns = list(zip(*rows, strict=True))
        is_coded = [all(re.search(r"\d", cell) for cell in column) for column in columns]
        has_fractions = any(
            all(re.fullmatch(r"-?\d+(\.\d+)?", cell) for cell in column) and "." in "".join(column)
            for column in columns
        )
        if any(is_coded) != all(is_coded) or has_fractions or (len(rows) >= 10 and _repeat_values(rows)):
            return True
        positions = _count_positions(rows)
        are_disjoint = 4 * sum(count > 1 for count in positions.values()) < len(positions)
        if all(is_coded):  # `receipt,quantity,product`, unless the columns share their codes as baskets do
            has_repeat = any(len(set(row)) < width for row in rows)
            return (
                width <= 8
                and len(rows) >= 5
                and (has_repeat or (are_disjoint and len(positions) < len(rows) * width))
            )
        return width == 2 and len(rows) >= 20 and len(set(columns[0])) >= 10 and are_disjoint


def _count_positions(rows: list[list[str]]) -> Counter[str]:
    """The number of columns in which each cell occurs."""
    return Counter(cell for _, cell in set(chain.from_iterable(map(enumerate, rows))))


def _repeat_values(rows: list[list[str]]) -> bool:
    """Whether many rows hold a value twice, as answers on a shared scale do and baskets seldom."""
    filled = [list(filter(None, row)) for row in rows]
    return len(rows) >= 4 and 4 * sum(len(set(row)) < len(row) for row in filled) > len(rows)
