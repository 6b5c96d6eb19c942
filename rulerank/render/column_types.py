"""Types of the values that views read. Counts may be floats, as pandas stores integers beside nulls."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from rulerank.rulefile.schema import RULE_COUNTS, SIDES

type Row = dict[str, Any]
type ColumnTypes = Mapping[str, Any]
type Count = Annotated[float, Meta(ge=0, le=2.0**63)]
type PositiveCount = Annotated[float, Meta(gt=0, le=2.0**63)]
type Finite = Annotated[float, Meta(ge=-1e308, le=1e308)]
type Items = Annotated[list[str], Meta(min_length=1)]

RULE_COLUMNS: dict[str, Any] = dict.fromkeys(SIDES, list[str]) | dict.fromkeys(RULE_COUNTS, Count)
