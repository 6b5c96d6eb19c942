"""Generates the command reference: `python -m rulerank.cli.reference > docs/reference.md`."""

import inspect
import sys
from collections.abc import Iterable, Iterator

import rulerank
from rulerank.cli.adapter import (
    COMMON_PARAMETERS,
    SCALE_PARAMETERS,
    ShellCommand,
    format_default,
    format_metavar,
)
from rulerank.commands import GROUPS, list_command_names, load_declaration
from rulerank.declaration.parameters import REQUIRED, Parameter

_INTRODUCTION = """# Command reference

Generated from the commands' declarations by `make docs`; `rulerank COMMAND --help` prints the same.
In Python, an option is a keyword argument with underscores: `--min-count 5` is `min_count=5`.
Options marked "shell only" have no keyword. An input that is `-` or omitted is standard input.
"""


def generate_reference() -> str:
    commands = [ShellCommand(load_declaration(name)) for name in list_command_names()]
    lines = [_INTRODUCTION]
    for title, names in GROUPS.items():
        lines.append(f"- **{title}:** " + ", ".join(f"[{name}](#{name})" for name in names))
    for command in commands:
        lines += _format_command(command)
    reading = [parameter for parameter in commands[0].parameters if parameter.is_reading]
    for title, parameters in (
        ("Reading", reading),
        ("Scale", SCALE_PARAMETERS),
        ("Common", COMMON_PARAMETERS),
    ):
        lines += ["", f"## {title} options", "", *_format_table(parameters, parameters)]
    return "\n".join(lines) + "\n"


def _format_command(command: ShellCommand) -> Iterator[str]:
    declaration = command.declaration
    description, _, examples = inspect.cleandoc(command.help or "").partition("\b\n")
    arguments = [parameter.name.upper() for parameter in command.parameters if parameter.is_positional]
    usage = f"`{' '.join(['rulerank', declaration.name, *arguments])}`"
    if (function_name := declaration.function.__name__) in rulerank.__all__:
        usage += f", or `rulerank.{function_name}(...)` in Python"
    yield from (
        "",
        f"## {declaration.name}",
        "",
        usage + ".",
        "",
        description.strip().replace("*", r"\*"),
        "",
    )
    own_parameters = [
        parameter
        for parameter in command.parameters
        if not (parameter.is_positional or parameter.is_reading or parameter.option.is_hidden)
        and parameter not in (*SCALE_PARAMETERS, *COMMON_PARAMETERS)
    ]
    yield from _format_table(own_parameters, declaration.parameters)
    groups = ["reading"] * any(parameter.is_reading for parameter in command.parameters)
    groups += ["scale"] * declaration.is_scalable + ["common"]
    links = ", ".join(f"[{group}](#{group}-options)" for group in groups)
    rejected = ", ".join(
        f"`{p.flags[-1]}`" for p in command.parameters if p.is_reading and p.option.is_hidden
    )
    yield from ("", f"Also the {links} options{f', except {rejected}' if rejected else ''}.")
    example_lines = [line.removeprefix("Example:").strip() for line in examples.splitlines()]
    yield from ("", "```shell", *(line for line in example_lines if line and line != "Examples:"), "```")


def _format_table(parameters: Iterable[Parameter], python_parameters: list[Parameter]) -> Iterator[str]:
    yield from ("| Option | Meaning | Range | Default |", "|---|---|---|---|")
    for parameter in parameters:
        usage = f"{', '.join(parameter.flags)} {format_metavar(parameter)}".strip()
        meaning = parameter.option.help.replace("*", r"\*")
        meaning += "" if parameter in python_parameters else " Shell only."
        default = "required" if parameter.default is REQUIRED else format_default(parameter)
        cells = [f"`{usage}`", meaning, parameter.format_range(), default]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    sys.stdout.write(generate_reference())
