"""Builds the click command for a declaration.

A command whose output is not simply a rule file has a `shell.py`. Its `run(invocation, ...)` calls the
declared function and writes the result; its annotated parameters are options that only the shell has.
"""

import inspect
import os
import re
import sys
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import click
from click.core import ParameterSource

from rulerank.console.invocation import Invocation
from rulerank.console.progress import progress_bar
from rulerank.declaration.command import Declaration
from rulerank.declaration.parameters import REQUIRED, Parameter, read_parameters
from rulerank.errors import UsageError
from rulerank.option import Option
from rulerank.output import choose_output_format, validate_extension
from rulerank.runtime import using_threads
lazy from rulerank.execution.resources import using_memory_limit, using_resources
lazy from rulerank.model.database import Database

_OUTPUT = Parameter(
    "output", Option("Write here instead of to standard output.", "PATH", flags=("-o", "--output")), (str,)
)
SCALE_PARAMETERS = [
    Parameter(
        "memory_limit",
        Option(
            "Such as 2GB, for each process. Larger data is read in batches and spills to $TMPDIR.",
            metavar="SIZE",
            default="half of the memory",
        ),
        (str,),
    ),
    Parameter(
        "cluster", Option("Read and count on this Dask scheduler's workers, or 'local'.", "ADDRESS"), (str,)
    ),
]
# For a command that reads data, but not in batches.
MEMORY_PARAMETER = Parameter(
    "memory_limit",
    Option("Such as 2GB. Data that needs more is refused.", metavar="SIZE", default="all of the memory"),
    (str,),
)
# For a command that has a data option and no reading options.
DATABASE_PARAMETERS = [
    Parameter(
        "table",
        Option("Table or view to read, if the data is a database.", "NAME", default="the stored one"),
        (str,),
    ),
    Parameter(
        "query", Option("SELECT statement that gives the rows, if the data is a database.", "SQL"), (str,)
    ),
]
COMMON_PARAMETERS = [
    Parameter("threads", Option("Threads to use.", default="all cores", ge=1, le=1024), (int,)),
    Parameter("quiet", Option("Print no summary and no progress.", flags=("-q", "--quiet")), (bool,)),
    Parameter("debug", Option("Show a traceback on failure."), (bool,)),
]


class ShellCommand(click.Command):
    def __init__(self, declaration: Declaration[..., Any]) -> None:
        self.declaration = declaration
        module_name = declaration.function.__module__.removesuffix("command") + "shell"
        self.shell = import_module(module_name) if find_spec(module_name) else None
        self.shell_parameters = read_parameters(self.shell.run) if self.shell else []
        declared = [
            _hide(parameter) if parameter.is_reading and parameter.name in declaration.rejects else parameter
            for parameter in (*declaration.parameters, *self.shell_parameters)
        ]
        self.data_options = [parameter for parameter in declared if _is_data_option(parameter)]
        self.has_reading_options = any(parameter.is_reading for parameter in declared)
        reads_data = self.has_reading_options or bool(self.data_options)
        self.parameters = [
            *declared,
            *(DATABASE_PARAMETERS if self.data_options and not self.has_reading_options else ()),
            *(SCALE_PARAMETERS if declaration.is_scalable else [MEMORY_PARAMETER] * reads_data),
            *_build_output_parameters(declaration),
            *COMMON_PARAMETERS,
        ]
        docstring = declaration.function.__doc__
        super().__init__(
            declaration.name,
            params=list(map(_build_click_parameter, self.parameters)),
            help=re.sub(r"(?m)^(?=Examples?:)", "\b\n", inspect.cleandoc(docstring or "")),
            epilog=getattr(self.shell, "EPILOG", None),
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the reading options last, under their own heading."""
        reading_names = {parameter.name for parameter in self.parameters if parameter.is_reading}
        sections: dict[bool, list[tuple[str, str]]] = {False: [], True: []}
        for option in self.get_params(ctx):
            if record := option.get_help_record(ctx):
                sections[option.name in reading_names].append(record)
        for is_reading, records in sections.items():
            if records:
                with formatter.section("Reading options" if is_reading else "Options"):
                    formatter.write_dl(records)

    def invoke(self, ctx: click.Context) -> Any:
        values = self._collect_values(ctx)
        self._bind_database_options(values)
        invocation = self._build_invocation(values)
        if threads := values.get("threads"):
            os.environ["POLARS_MAX_THREADS"] = str(threads)
        limits = values.get("memory_limit"), values.get("cluster")
        with (
            using_threads(threads),
            progress_bar(shown=sys.stderr.isatty() and not invocation.is_quiet),
            using_resources(*limits) if self.declaration.is_scalable else nullcontext(),
            using_memory_limit(limits[0]) if limits[0] else nullcontext(),
        ):
            if self.shell:
                return self.shell.run(invocation, **_select_values(values, self.shell_parameters))
            invocation.protect_inputs(may_replace_rules=True)
            return invocation.write_rules(self.declaration.run(*invocation.arguments, **invocation.options))

    def _collect_values(self, ctx: click.Context) -> dict[str, Any]:
        """Return the arguments, and the options that the user gave, validated."""
        values = {}
        for parameter in self.parameters:
            value = ctx.params[parameter.name]
            if parameter.is_positional and parameter.default is REQUIRED:
                paths = (value or ("-",)) if parameter.is_variadic else (value,)
                if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
                    raise click.UsageError("Name a file to read, or pipe one in.", ctx)
                values[parameter.name] = paths if parameter.is_variadic else value
            elif ctx.get_parameter_source(parameter.name) is not ParameterSource.DEFAULT:
                parameter.validate(value)
                values[parameter.name] = value
        return values

    def _bind_database_options(self, values: dict[str, Any]) -> None:
        """Move --table and --query into the value of each data option, such as --data."""
        if not values.keys() & {"table", "query"}:
            return
        if names := [parameter.name for parameter in self.data_options if parameter.name in values]:
            table, query = values.pop("table", None), values.pop("query", None)
            values |= {name: Database(values[name], table, query) for name in names}
        elif not self.has_reading_options:
            raise UsageError(
                f"--table and --query need the database. Name it with {self.data_options[0].flags[-1]}."
            )

    def _build_invocation(self, values: dict[str, Any]) -> Invocation:
        output = None if values.get("output") == "-" else values.get("output")
        formats = self.declaration.formats or ("",)
        output_format = values.get("format") or choose_output_format(output or "", formats)
        if output and output_format:
            validate_extension(output, output_format)
        options, arguments = _select_values(values, self.declaration.parameters), []
        for parameter in self.declaration.parameters:
            if parameter.is_positional and parameter.name in options:
                arguments += _list_values(options.pop(parameter.name))
        input_paths = {
            name: ["/dev/stdin" if path == "-" else path for path in _list_values(values[name])]
            for name in (parameter.name for parameter in self.parameters if parameter.option.is_path)
            if values.get(name)
        }
        return Invocation(
            self.declaration.name,
            arguments,
            options,
            input_paths,
            output,
            "output" in values,
            output_format,
            "quiet" in values,
        )


def _hide(parameter: Parameter) -> Parameter:
    """A hidden option is still parsed, so that the reader can say why it does not apply."""
    return parameter._replace(option=parameter.option._replace(is_hidden=True))


def _is_data_option(parameter: Parameter) -> bool:
    return parameter.option.is_path and not parameter.is_positional and parameter.name.endswith("data")


def _select_values(values: dict[str, Any], parameters: list[Parameter]) -> dict[str, Any]:
    return {parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values}


def _list_values(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple) else [value]


def _build_output_parameters(declaration: Declaration[..., Any]) -> list[Parameter]:
    formats = tuple(declaration.formats)
    if len(formats) < 2:
        return [_OUTPUT] if formats else []
    option = Option("The output format.", default=f"from the extension of -o, else {formats[0]}")
    return [Parameter("format", option, (Literal.__getitem__(formats),)), _OUTPUT]


def format_metavar(parameter: Parameter) -> str:
    if parameter.is_flag:
        return ""
    if parameter.choices:
        return f"[{'|'.join(parameter.choices)}]"
    number_name = "FRACTION" if parameter.is_fraction else "N" if parameter.number_type is int else "NUMBER"
    text_name = "PATH" if parameter.option.is_path else "TEXT"
    return parameter.option.metavar or (number_name if parameter.number_type else text_name)


def format_default(parameter: Parameter) -> str:
    """Return the default as the help shows it; empty if there is none."""
    has_value = isinstance(parameter.default, str | int | float) and not parameter.is_flag
    return parameter.option.default or (str(parameter.default) if has_value else "")


def _build_click_parameter(parameter: Parameter) -> click.Parameter:
    option = parameter.option
    is_path = option.is_path or parameter is _OUTPUT
    value_type = click.Path() if is_path else parameter.number_type or str
    if parameter.is_variadic:
        return click.Argument([parameter.name], type=value_type, nargs=-1)
    if parameter.is_positional:
        default = "-" if parameter.default is REQUIRED else None
        if option.is_required:
            return click.Argument([parameter.name], type=value_type)
        return click.Argument([parameter.name], type=value_type, default=default, required=False)
    names, default = [*parameter.flags, parameter.name], format_default(parameter)
    help_text = option.help + (f"  [default: {default}]" if default else "")
    if parameter.is_flag:
        return click.Option(names, is_flag=True, help=help_text, hidden=option.is_hidden)
    settings: dict[str, Any] = (
        {"is_flag": False, "flag_value": option.bare_value} if option.bare_value else {}
    )
    if parameter.choices:
        settings["shell_complete"] = partial(_complete_choice, parameter)
    elif parameter.is_repeatable or not parameter.number_type:
        settings |= {"multiple": True, "callback": partial(_convert_occurrences, parameter)}
    return click.Option(
        names,
        type=value_type,
        metavar=format_metavar(parameter),
        help=help_text,
        hidden=option.is_hidden,
        required=parameter.default is REQUIRED,
        **settings,
    )


def _complete_choice(parameter: Parameter, _ctx: Any, _option: Any, prefix: str) -> list[str]:
    return [choice for choice in parameter.choices if choice.startswith(prefix)]


def _convert_occurrences(parameter: Parameter, _ctx: Any, _option: Any, values: tuple[str, ...]) -> Any:
    """Reject a second name or path for a single-valued option, of which click would keep only the last."""
    if parameter.is_repeatable:
        return parameter.option.parse(values) if parameter.option.parse else values
    if len(values) > 1:
        raise UsageError(f"{parameter.flags[-1]} takes one value, and is given more than once.")
    return values[0] if values else None
