"""Finds commands by name, and converts every failure into a message and an exit status."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
lazy import shlex

import click

from rulerank.commands import GROUPS, list_command_names, load_declaration
from rulerank.errors import AmbiguousInputError, RulerankError, UsageError
from rulerank.render.escaping import escape_terminal
from rulerank.version import __version__
from rulerank.wording import mask_password
lazy from rulerank.cli.adapter import ShellCommand


@contextmanager
def _ignore_broken_pipe() -> Iterator[None]:
    """Convert BrokenPipeError to exit status 0; click's default is 1."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(0) from None


class LazyGroup(click.Group):
    """Imports a command only when it runs or is listed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list_command_names()

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return ShellCommand(load_declaration(name)) if name in self.list_commands(ctx) else None

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _ignore_broken_pipe():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _ignore_broken_pipe():
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in GROUPS.items():
            docstrings = [load_declaration(name).function.__doc__ or "" for name in names]
            with formatter.section(title):
                formatter.write_dl(
                    [(name, text.partition("\n")[0]) for name, text in zip(names, docstrings, strict=True)]
                )


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="rulerank")
def rulerank() -> None:
    """Mine rules from data and find the few worth a person's attention.

    \b
    What did I not know?     report DATA -o page.html
                             mine DATA | rulerank select-top-k
    Where is it high?        find-subgroups DATA --target COLUMN
    Why did it move?         explain-change OLD NEW --target COLUMN
    Did a relation change?   compare OLD.parquet NEW.parquet --fail-on-change
    Is this export broken?   find-invariants DATA -o invariants.parquet
                             check invariants.parquet --data NEW
    What should I offer?     apply RULES --data NEW --recommend 5
    What is bought next?     mine DATA --entity-column COLUMN --time-column COLUMN --within 30d

    Each command is one stage. Stages pass Parquet through pipes or files, and print results on a terminal.
    """


def main(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        status = rulerank.main(arguments, "rulerank", standalone_mode=False)
    except click.Abort, KeyboardInterrupt:
        return 130
    except click.ClickException as error:
        error.show(message := io.StringIO())
        click.echo(_mask_passwords(message.getvalue(), arguments), err=True, nl=False)
        return error.exit_code
    except SystemExit as request:
        return int(request.code or 0)
    except BaseException as error:  # a Rust panic is not an Exception
        if "--debug" in arguments:
            raise
        click.echo(f"Error: {_format_error(error, arguments)}", err=True)
        return 2 if isinstance(error, UsageError) else 1
    return status if isinstance(status, int) else 0


def _format_error(error: BaseException, arguments: list[str]) -> str:
    if isinstance(error, AmbiguousInputError):
        message = error.format_message(shlex.join(["rulerank", *map(mask_password, arguments)]) + " ")
    elif isinstance(error, RulerankError):
        message = str(error)
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Raise --min-support, or lower --max-length."
    else:
        message = f"Unexpected {type(error).__name__}: {error}. This is a bug; --debug shows where."
    return "\n".join(map(escape_terminal, _mask_passwords(message, arguments).split("\n")))


def _mask_passwords(message: str, arguments: list[str]) -> str:
    """A URL may be quoted by code that expects something else, such as the path of a rule file."""
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        message = message.replace(value, mask_password(value))
    return message
