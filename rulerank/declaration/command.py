"""`@command`: one typed function is the Python API, the shell command, its validation and its record."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, wraps
from typing import Any, Protocol, overload

from rulerank.declaration.parameters import REQUIRED, Parameter, read_parameters
from rulerank.errors import AmbiguousInputError, RulerankError, UsageError, format_choices_hint
lazy from rulerank.declaration.frames import Rules, call_with_frames
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.stage import CommandRecord

# Quoted text, which is skipped; or a flag and the word after it.
_FLAG_PATTERN = (
    r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|"""
    r"""(?<![\w-])(--[a-z][a-z-]+|-k)\b(?: ('[^']*'|"[^"]*"|\w(?:[\w.-]*\w)?))?"""
)
TIME_OPTIONS = ("time_column", "within")
NON_TABLE_OPTIONS = (*TIME_OPTIONS, "item_column", "attribute_column", "labels")
_current_call: ContextVar[tuple[str, dict[str, Any]]] = ContextVar("current_call")


class Declaration[**P, R]:
    def __init__(
        self,
        function: Callable[P, R],
        name: str,
        formats: Sequence[str],
        is_scalable: bool,
        rejects: Sequence[str],
    ) -> None:
        self.function = function
        self.name = name
        self.formats = formats
        self.is_scalable = is_scalable
        self.rejects = rejects

    @cached_property
    def parameters(self) -> list[Parameter]:
        return read_parameters(self.function)

    def run(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Validate the options and call the function. Inputs and results are rule files, not frames."""
        keywords = [parameter.name for parameter in self.parameters]
        for name in sorted(kwargs.keys() - keywords - inspect.signature(self.function).parameters.keys()):
            raise UsageError(
                f"{name!r} is not an option of {self.name}. {format_choices_hint(name, keywords)}"
            )
        options = {}
        for parameter in self.parameters:
            if parameter.is_positional or parameter.is_reading:
                continue
            if kwargs.get(parameter.name) is None and parameter.default is not REQUIRED:
                kwargs[parameter.name] = parameter.default
            parameter.validate(kwargs.get(parameter.name))
            if parameter.option.is_recorded:
                options[parameter.name] = kwargs.get(parameter.name)
        token = _current_call.set((self.name, options))
        try:
            return self.function(*args, **kwargs)
        finally:
            _current_call.reset(token)

    def spell_for_python(self, message: str) -> str:
        """Rewrite the flags in `message` as keywords: `--min-count 5` becomes `min_count=5`."""
        by_flag = {flag: parameter for parameter in self.parameters for flag in parameter.flags}

        def spell(match: re.Match[str]) -> str:
            flag, word = match.groups()
            if (parameter := by_flag.get(flag)) is None:
                return match[0]
            if word in parameter.choices:
                return f"{parameter.name}={word!r}"
            if word and word[0] in "'\"" and not parameter.is_flag:
                return f"{parameter.name}={word}"
            if word and parameter.number_type and word[0].isdigit():
                return f"{parameter.name}={word}"
            name = f"{parameter.name}=True" if parameter.is_flag else parameter.name
            if name.isalpha() and match.start():  # within a sentence, `by` or `where` would read as prose
                name = f"`{name}`"
            return name + match[0].removeprefix(flag)

        return re.sub(_FLAG_PATTERN, spell, message)


class Command[**P, R, S](Protocol):
    """A public function that returns R, whose declared function returns S."""

    declaration: Declaration[P, S]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _Decorator(Protocol):
    @overload
    def __call__[**P](self, function: Callable[P, RuleFile]) -> Command[P, Rules, RuleFile]: ...
    @overload
    def __call__[**P, R](self, function: Callable[P, R]) -> Command[P, R, R]: ...


def command(
    name: str = "",
    *,
    formats: Sequence[str] = ("parquet",),
    is_scalable: bool = False,
    rejects: Sequence[str] = TIME_OPTIONS,
) -> _Decorator:
    """Declare a command. Its docstring is the help text, and parameters with an `Option` are its options.

    name: in the shell, if not the function's own.
    formats: of the output, the default first. Several add --format, none removes -o, "" is not checked.
    is_scalable: adds --memory-limit and --cluster.
    rejects: the reading options that it accepts for no input, and that its help omits.
    """

    def declare(function: Callable[..., Any]) -> Any:
        declaration = Declaration(
            function, name or function.__name__.replace("_", "-"), formats, is_scalable, rejects
        )

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return call_with_frames(declaration.run, args, kwargs)
            except AmbiguousInputError as error:
                error.question, error.is_for_python = declaration.spell_for_python(error.question), True
                raise
            except RulerankError as error:
                if len(error.args) == 1:
                    error.args = (declaration.spell_for_python(str(error.args[0])),)
                raise

        vars(call)["declaration"] = declaration
        return call

    return declare


def get_options() -> dict[str, Any]:
    """Return the recorded options of the running command, with their defaults."""
    return dict(_current_call.get()[1])


def record_stage(
    file: RuleFile,
    notes: Sequence[str] = (),
    if_empty: str = "",
    result: CommandRecord | None = None,
    **resolved_options: Any,
) -> RuleFile:
    """Append the running command to the history of `file`. `resolved_options` override the given ones."""
    name, options = _current_call.get()
    return file.append_stage(name, options | resolved_options, notes, if_empty, result)
