"""Values and options of a rule file as short, unescaped text."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from rulerank.model.rule_syntax import format_items
from rulerank.option import format_flag
from rulerank.render.blocks import Column, Priority
from rulerank.render.phrases import format_number


def format_cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return format_number(value)
        case bytes():
            return value.hex()
        case list() if all(isinstance(entry, str) for entry in value):
            return format_items(value)
        case list():
            return "; ".join(map(format_cell, value))
        case dict():
            return " ".join(map(format_cell, value.values()))
    return str(value)


def build_text_column(title: str, values: Iterable[Any], priority: Priority = Priority.REQUIRED) -> Column:
    return Column(title, list(map(format_cell, values)), priority=priority)


def build_number_column(title: str, values: Iterable[Any], priority: Priority = Priority.NORMAL) -> Column:
    return Column(title, list(map(format_cell, values)), is_numeric=True, priority=priority)


def format_command_line(command: str, options: Mapping[str, Any]) -> str:
    """Format a recorded stage as a shell command."""
    arguments = [command] if command else []
    for name, value in options.items():
        flag = format_flag(name)
        values = [f"{key}={entry}" for key, entry in value.items()] if isinstance(value, dict) else value
        for entry in values if isinstance(values, list) else [values]:
            arguments += [flag] if entry is True else [flag, shlex.quote(str(entry))]
    return " ".join(arguments)
