"""What data in memory can tell about its rows, beyond their items."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from msgspec import Struct

from rulerank.errors import InputError, UsageError
from rulerank.ingest.annotation import Annotations
from rulerank.ingest.formats.baskets import BasketLines
from rulerank.ingest.merge import MergedData
from rulerank.ingest.plan import IngestPlan
from rulerank.ingest.survey import Survey
from rulerank.kernels.grouping import sum_amounts_by_code
from rulerank.model.ragged import Floats, Ints
from rulerank.model.transactions import Transactions
lazy from rulerank.ingest.expressions import RowExpression
lazy from rulerank.ingest.frame import Frame, ValueMap
lazy from rulerank.ingest.layouts.cells import LongLayout


class RowAccess(Struct, frozen=True, eq=False):
    survey: Survey
    plan: IngestPlan
    merged: MergedData
    annotations: Annotations

    @property
    def _blocks(self) -> list[Any]:
        return self.survey.batches.get_blocks(self.plan.filters)

    def map_values(self, value_map: ValueMap) -> np.ndarray:
        return np.concatenate(list(self.survey.batches.map(Frame.map_values, self.plan.filters, value_map)))

    def find_row_indices(self) -> Ints:
        """The index of each remaining row among all rows of the data, including blank and dropped ones."""
        parts, start = [], 0
        for indices in self.survey.batches.map(_get_row_indices, self.plan.filters):
            parts.append(start + indices)
            start = int(parts[-1].max(initial=start - 1)) + 1
        return np.concatenate(parts)

    def evaluate(self, sql: str) -> tuple[Floats, list[str]]:
        """A numeric expression for each row, NaN where it is undefined; and the columns that it uses."""
        evaluate, columns = compile_value_expression(sql, self.survey, self.plan)
        return np.concatenate(list(self.survey.batches.map(evaluate, self.plan.filters))), columns

    def sum_amounts(self, sql: str, final: Transactions) -> Floats:
        """An expression over long rows, summed for each entry of final.rows.codes. A class has its items' sum."""
        numbers, _ = self.evaluate(sql)
        families, rows = self.annotations.get_families(final.codes), final.rows
        sums, row_start, fragment_start = np.zeros(len(rows.codes)), 0, 0
        if len(rows) != self.merged.transaction_count:
            raise ValueError("these are not the transactions that were read")
        for frame, batch, mapping in zip(
            self._blocks, self.merged.encoded, self.merged.mappings, strict=True
        ):
            amounts = numbers[row_start : row_start + len(frame)]
            if not (is_defined := np.isfinite(amounts)).all():
                raise InputError(
                    f"{frame.locate(int(is_defined.argmin()))}: --value {sql!r} is undefined here, and in "
                    f"{np.count_nonzero(~np.isfinite(numbers)):,} rows in all. Say what such a row is worth, as in "
                    f"--value {f'coalesce({sql}, 0)'!r}, or drop those rows with --where."
                )
            owners = batch.grouping.owners
            if self.merged.grouping:
                owners = self.merged.grouping.owners[fragment_start + owners]
            items = mapping[frame[cast(LongLayout, self.plan.layout).column].codes]
            sums += sum_amounts_by_code(
                rows.offsets, rows.codes, owners, items, families.offsets, families.codes, amounts
            )
            row_start, fragment_start = (
                row_start + len(frame),
                fragment_start + batch.grouping.transaction_count,
            )
        return sums


def compile_value_expression(
    sql: str, survey: Survey, plan: IngestPlan
) -> tuple[Callable[[Frame], Floats], list[str]]:
    """Return the function that evaluates --value in a batch, and the columns that it uses."""
    expression = RowExpression.compile(sql, "--value", reduce(Survey.add_filter, plan.filters, survey))
    columns = [column_type.column for column_type in expression.types.values()]
    return partial(_evaluate_numbers, expression, sql, survey.request.label), columns


def _evaluate_numbers(expression: RowExpression, sql: str, label: str, frame: Frame) -> Floats:
    if not (values := expression.evaluate(frame)).dtype.is_numeric():
        raise UsageError(
            f"--value {sql!r} does not give numbers in {label}. Name a numeric column or expression."
        )
    return values.cast(float).to_numpy()


def _get_row_indices(block: Any) -> Ints:
    return cast(Ints, block.locate_lines()[0] if isinstance(block, BasketLines) else block.row_indices)
