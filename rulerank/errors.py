"""Errors that the user can fix. Each message names the cause and the fix."""

from collections.abc import Iterable, Mapping
from typing import Any
lazy import shlex
lazy from difflib import get_close_matches

from rulerank.option import format_flag


class RulerankError(Exception):
    """Base of every error that rulerank raises on purpose."""


class InputError(RulerankError):
    """A file is missing, malformed or unsuitable for the command."""


class AmbiguousInputError(InputError):
    """The input has several plausible readings. `alternatives` maps a description to its `ReadOptions`."""

    def __init__(self, question: str, alternatives: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(question, alternatives)
        self.question = question
        self.alternatives = alternatives
        self.is_for_python = False

    def __str__(self) -> str:
        return self.format_message("")

    def format_message(self, command: str) -> str:
        """List the alternatives, each as `command` followed by its flags, or as keyword arguments."""
        format_options = _format_keywords if self.is_for_python else _format_flags
        lines = [
            f"{name}:\n  {command}{format_options(options)}" for name, options in self.alternatives.items()
        ]
        return "\n".join([self.question, *lines])


def _format_keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _format_flags(options: Mapping[str, Any]) -> str:
    arguments = []
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            arguments += [format_flag(name), *([] if value is True else [str(value)])]
    return shlex.join(arguments)


class LimitError(RulerankError):
    """The job is larger than a stated limit."""


class UsageError(RulerankError):
    """The options are wrong or contradict each other."""


def format_suggestions(name: str, known: Iterable[str]) -> str:
    """A question that offers the `known` names closest to `name`; empty if none is close."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), spellings)
    return f"Did you mean {' or '.join(repr(spellings[match]) for match in close)}?" if close else ""


def format_choices_hint(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the `known` names closest to `name`, or else lists them."""
    names = list({candidate.casefold(): candidate for candidate in known}.values())
    choices = f"Choose from {', '.join(map(repr, names[:12]))}{', ...' if len(names) > 12 else '.'}"
    return format_suggestions(name, names) or choices
