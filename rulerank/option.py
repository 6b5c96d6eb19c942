"""The annotation that makes a parameter a command-line option."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """Use as `Annotated[type, Option(...)]`. The type decides how the shell parses the value.

    `bool` is a flag, `Literal` a choice, and `Sequence[str]` or `list[str]` a repeatable option.
    """

    help: str = ""
    metavar: str | None = None
    default: str | None = None  # describes a default that the signature gives as None
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    is_path: bool = False  # an input file, which -o must not overwrite
    flags: tuple[str, ...] = ()  # if not derived from the parameter name
    is_required: bool = False  # a positional argument that does not default to standard input
    bare_value: str | None = None  # the value of the flag when it is given alone
    parse: Callable[[tuple[str, ...]], Any] | None = None  # converts all occurrences of a repeatable flag
    is_hidden: bool = False
    is_recorded: bool = True  # in the output's stage record


def format_flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
