"""Match templates against the row groups of a rule file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from rulerank.commands.filter_by_templates.templates import Slot, Template
from rulerank.kernels.templates import filter_matching_lists
from rulerank.knowledge.vocabulary import ItemPredicate
from rulerank.model.ragged import Mask, RaggedArray
from rulerank.rulefile.columns import decode_item_lists, encode_item_lists, to_arrow
from rulerank.rulefile.file import Part, RuleFile


def filter_file(file: RuleFile, included: Sequence[Template], excluded: Sequence[Template]) -> RuleFile:
    """Lazily keep the rows that match one of `included`, unless it is empty, and none of `excluded`."""
    compute_mask = partial(_compute_keep_mask, included=included, excluded=excluded)
    return replace(file, parts=[_filter_row_group(part, file.sides, compute_mask) for part in file.parts])


def find_unmatched_templates(file: RuleFile, templates: Sequence[Template]) -> list[Template]:
    """Return the templates without a quantifier that match no row. Stops reading once all have matched."""
    unmatched = [
        template
        for template in templates
        if not any(slot.quantifier for side in template.sides for slot in side)
    ]
    for part in file.parts:
        if not unmatched:
            break
        sides = part(file.sides)
        unmatched = [
            template for template in unmatched if not _compute_keep_mask(sides, [template], []).any()
        ]
    return unmatched


def _filter_row_group(
    part: Part, side_names: Sequence[str], compute_mask: Callable[[pa.Table], Mask]
) -> Part:
    """The mask is computed on the first load, so that writing the result reads the row group only once."""
    keep: Mask | None = None

    def load_columns(columns: Sequence[str]) -> pa.Table:
        nonlocal keep
        table = part(tuple(dict.fromkeys([*columns, *side_names])) if keep is None else columns)
        if keep is None:
            keep = compute_mask(table.select(side_names))
        table = table.select(columns)
        if keep.all() or not columns:
            return table.slice(0, int(keep.sum()))
        arrays = []
        for name, column in zip(columns, table.columns, strict=True):
            if name in side_names:  # several times faster than Arrow's filter on a list column
                itemsets, names = decode_item_lists(column)
                arrays.append(encode_item_lists(itemsets.take(keep), names))
            else:
                arrays.append(column.filter(to_arrow(keep)))
        return pa.Table.from_arrays(arrays, list(columns))

    return load_columns


def _compute_keep_mask(sides: pa.Table, included: Sequence[Template], excluded: Sequence[Template]) -> Mask:
    matcher = _RowGroupMatcher(sides)
    keep = np.full(len(sides), not included)
    for template in included:
        keep |= matcher.match_template(template, ~keep)
    for template in excluded:
        keep &= ~matcher.match_template(template, keep)
    return keep


class _SideMatcher:
    def __init__(self, itemsets: RaggedArray, names: list[str]) -> None:
        self.itemsets, self.names = itemsets, names
        self._item_masks: dict[ItemPredicate, Mask] = {}

    def clear_mismatches(self, slots: Sequence[Slot], mask: Mask) -> None:
        """Set `mask` to False, in place, for the itemsets that do not match `slots`."""
        slot_bits_by_item = np.zeros(len(self.names), np.uint64)
        required_bits = repeatable_bits = 0
        for bit, (predicate, quantifier) in enumerate(slots):
            if predicate not in self._item_masks:
                self._item_masks[predicate] = np.fromiter(map(predicate, self.names), bool, len(self.names))
            slot_bits_by_item[self._item_masks[predicate]] |= np.uint64(1 << bit)
            required_bits |= (quantifier != "*") << bit
            repeatable_bits |= (quantifier != "") << bit
        offsets, codes = self.itemsets.offsets, self.itemsets.codes
        filter_matching_lists(
            offsets, codes, slot_bits_by_item, required_bits, repeatable_bits, mask.view(np.uint8)
        )


class _RowGroupMatcher:
    def __init__(self, sides: pa.Table) -> None:
        self._sides = [
            _SideMatcher(itemsets, names.to_pylist())
            for itemsets, names in map(decode_item_lists, sides.columns)
        ]

    @cached_property
    def _merged_sides(self) -> _SideMatcher:
        antecedent, consequent = self._sides
        shifted = RaggedArray(consequent.itemsets.offsets, consequent.itemsets.codes + len(antecedent.names))
        return _SideMatcher(antecedent.itemsets.union(shifted), antecedent.names + consequent.names)

    def match_template(self, template: Template, candidates: Mask) -> Mask:
        matches = candidates.copy()
        sides = self._sides if len(template.sides) == len(self._sides) else [self._merged_sides]
        for side, slots in reversed(list(zip(sides, template.sides, strict=True))):  # consequents are shorter
            side.clear_mismatches(slots, matches)
        return matches
