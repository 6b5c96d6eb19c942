"""The record of one command's run, which a rule file stores under `stages`."""

from typing import Annotated, Any, ClassVar, Self

import msgspec

from rulerank.errors import InputError, UsageError

type Count = Annotated[int, msgspec.Meta(ge=0)]
type PositiveCount = Annotated[int, msgspec.Meta(ge=1)]


class CommandRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """Base class of a command's results, and of the options that other code reads back."""

    command: ClassVar[str]


class StageRecord(msgspec.Struct, frozen=True):
    """`options` and `results` stay JSON builtins, so unknown commands and keys are written back unchanged."""

    command: str
    options: dict[str, Any]
    columns: list[str]  # added by the command
    results: dict[str, Any] = {}  # stored flat, after the other fields

    @classmethod
    def decode(cls, document: dict[str, Any]) -> Self:
        results = dict(document)
        header = {key: results.pop(key) for key in ("command", "options", "columns") if key in results}
        return msgspec.convert(header | {"results": results}, cls)

    def encode(self) -> dict[str, Any]:
        return {"command": self.command, "options": self.options, "columns": self.columns, **self.results}

    def convert[T](self, document: dict[str, Any], record_type: type[T]) -> T:
        """Validate `document`, the options or the results of this stage, as `record_type`."""
        try:
            return msgspec.convert(document, record_type)
        except (ValueError, UsageError) as error:
            raise InputError(
                f"The file's metadata is damaged: it is not as {self.command} wrote it ({error}). "
                "Make the file again."
            ) from error


def encode_result(result: CommandRecord | None) -> dict[str, Any]:
    """Convert `result`, which may hold NumPy scalars, to JSON builtins."""
    return msgspec.to_builtins(result, enc_hook=lambda scalar: scalar.item()) or {}
