"""`--data` and `--where` as one value, which stages pass to `SourceRows` as their `data`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from rulerank.model.provenance import SourceRecord
from rulerank.model.read_options import list_option_values, normalize_options


@dataclass(frozen=True)
class RowSelection:
    data: Any  # None for the rule file's own source
    where: str | Sequence[str]  # replaces the stored conditions


def select_rows(data: Any, where: str | Sequence[str] | None) -> Any:
    """Combine the `data` and `where` options into the `data` argument of `SourceRows`."""
    return data if where is None else RowSelection(data, where)


def parse_conditions(where: str | Sequence[str] | None) -> list[str]:
    """Return the conditions in `where`, without those that are blank or `true`."""
    conditions = list_option_values(normalize_options({"where": where}).get("where"))
    return [text for text in conditions if text.strip().lower() not in ("", "true")]


def get_conditions(source: SourceRecord) -> list[str]:
    return parse_conditions(source.options.get("where"))


def replace_conditions(source: SourceRecord, conditions: list[str]) -> SourceRecord:
    return structs.replace(source, options=normalize_options({**source.options, "where": conditions}))
