"""The columns and the metadata of a rule file."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from rulerank.errors import InputError
from rulerank.model.provenance import SourceRecord, decode_record, encode_record
from rulerank.rulefile.stage import CommandRecord, Count, StageRecord

FORMAT_VERSION = 2
METADATA_KEY = "rulerank"
ROWS_PER_GROUP = 1 << 16
STORED_ITEMS = 1000  # `mine` records the counts of its frequent items, or of this many of the commonest

SIDES = ("antecedent", "consequent")
RULE_COUNTS = ("n_both", "n_antecedent", "n_consequent", "n_total")
DEFAULT_RANK = "default_rank"  # see findings/stored.py
ITEMSET_COUNTS = ("count", "n_total")
STANDARD_COLUMNS = (*SIDES, *RULE_COUNTS, "support", "confidence", "lift", "items", "count")
# A file of each kind holds at least these.
COLUMNS = {"rules": (*SIDES, *RULE_COUNTS), "itemsets": ("items", *ITEMSET_COUNTS), "summaries": ()}
COLUMNS["subgroups"] = ("antecedent", "n_antecedent", "n_total")  # of a numeric target
COLUMNS |= {"invariants": (), "violations": (), "results": ()}


class Ranking(NamedTuple):
    column: str
    descending: bool = True


class _Version(msgspec.Struct):
    format_version: int


class _StoredRanking(msgspec.Struct, forbid_unknown_fields=True):
    column: str
    descending: bool = True


class _Document(_Version):
    """The stored form of `Metadata`."""

    kind: Literal["rules", "itemsets", "subgroups", "summaries", "invariants", "violations", "results"]
    source: SourceRecord | None
    search_space: list[Count] | None
    stages: list[dict[str, Any]]
    ranking: _StoredRanking | None


@dataclass(frozen=True)
class Metadata:
    kind: str = "rules"
    source: SourceRecord | None = None
    search_space: list[int] | None = None  # possible rules with 2, 3, ... items in all
    stages: list[StageRecord] = field(default_factory=list)
    ranking: Ranking | None = None
    # The document that this was decoded from. `replace` resets it, so a changed file gets the current format.
    _stored_json: str | None = field(default=None, init=False, compare=False, repr=False)

    def to_json(self) -> str:
        if self._stored_json:
            return self._stored_json
        document = {"format_version": FORMAT_VERSION, "kind": self.kind, "source": encode_record(self.source)}
        document |= {"search_space": self.search_space, "stages": [stage.encode() for stage in self.stages]}
        document["ranking"] = self.ranking and self.ranking._asdict()
        return json.dumps(document, allow_nan=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: bytes, origin: str) -> Metadata:
        try:
            builtins = json.loads(text)  # msgspec's parser rejects the lone surrogates of non-UTF-8 paths
            if (version := msgspec.convert(builtins, _Version).format_version) > FORMAT_VERSION:
                raise InputError(
                    f"{origin} has format version {version}, and this rulerank reads up to "
                    f"{FORMAT_VERSION}. Upgrade rulerank."
                )
            document = decode_record(builtins, _Document)
            stages = list(map(StageRecord.decode, document.stages))
            ranking = Ranking(*msgspec.structs.astuple(document.ranking)) if document.ranking else None
            meta = cls(document.kind, document.source, document.search_space, stages, ranking)
            meta.to_json()  # raises on NaN and infinity, which could not be written back
            vars(meta)["_stored_json"] = text.decode()
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The rulerank metadata of {origin} is damaged ({error}). Make the file again."
            ) from error
        return meta

    def get_stage(self, command: str) -> StageRecord | None:
        """The record of the last run of `command` on the file."""
        return next((stage for stage in reversed(self.stages) if stage.command == command), None)

    def has_run(self, record_type: type[CommandRecord]) -> bool:
        return self.get_stage(record_type.command) is not None

    def get_result[T: CommandRecord](self, result_type: type[T]) -> T:
        """The results of the last run of its command. Raises InputError if absent or damaged."""
        stage = self._require_stage(result_type.command)
        return stage.convert(stage.results, result_type)

    def get_options[T: CommandRecord](self, options_type: type[T]) -> T:
        """The options of the last run of its command. Raises InputError if absent or damaged."""
        stage = self._require_stage(options_type.command)
        return stage.convert(stage.options, options_type)

    def _require_stage(self, command: str) -> StageRecord:
        if stage := self.get_stage(command):
            return stage
        raise InputError(f"The file's metadata has no {command} stage. Name a file that {command} wrote.")
