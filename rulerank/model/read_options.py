"""How to read data. The names are those of the command-line options."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict, Union, cast, get_args, get_origin

from rulerank.errors import UsageError, format_choices_hint
from rulerank.option import Option, format_flag

LAYOUTS = ("basket", "long", "onehot", "table")
NO_ENTITY = "none"


class ReadOptions(TypedDict, total=False):
    """None, False and an empty list mean that an option was not given."""

    layout: Annotated[
        Literal["auto", "basket", "long", "onehot", "table"] | None,
        Option(
            "A basket per line; an id and an item per row; a column per item; or a column per attribute.",
            default="auto",
        ),
    ]
    id_column: Annotated[
        str | list[str] | None,
        Option("Column that identifies a transaction. Repeat it where several do together.", "COLUMN"),
    ]
    item_column: Annotated[str | None, Option("Column holding an item, or a list of items.", "COLUMN")]
    weight_column: Annotated[str | None, Option("Column saying how many times each row counts.", "COLUMN")]
    entity_column: Annotated[
        str | None,
        Option(
            "Column of the customer, patient or device that several transactions belong to, or 'none'. "
            "Tests treat these entities as the independent units.",
            "COLUMN",
            default="detected",
        ),
    ]
    time_column: Annotated[
        str | None,
        Option("Column of dates or numbers. Rules then predict an entity's later transactions.", "COLUMN"),
    ]
    within: Annotated[
        str | None,
        Option(
            "How much later, such as 30d, 12h or 2w; for numbers, in their unit.", "TIME", default="any time"
        ),
    ]
    attribute_column: Annotated[
        list[str], Option("Column that describes a whole basket, and gives an item. Repeatable.", "COLUMN")
    ]
    ignore_column: Annotated[list[str], Option("Column to leave out. Repeatable.", "COLUMN")]
    where: Annotated[
        str | list[str] | None, Option('Keep only these data rows, as in "quantity > 0". Repeatable.', "SQL")
    ]
    separator: Annotated[str | None, Option("One character, 'tab' or 'space'.", "CHAR", default="detected")]
    encoding: Annotated[str | None, Option("Such as cp1252 or utf-16.", "NAME", default="utf-8")]
    skip_lines: Annotated[
        int | None, Option("Lines above the header or the first basket.", default="detected", ge=0)
    ]
    sheet: Annotated[str | None, Option("Sheet to read, in a workbook that has several.", "NAME")]
    table: Annotated[str | None, Option("Table or view to read, in a database that has several.", "NAME")]
    query: Annotated[str | None, Option("SELECT statement that gives the rows of a database.", "SQL")]
    decimal_mark: Annotated[str | None, Option("Settles what 1,234 or 1.234 means.", "[.|,]")]
    bins: Annotated[
        list[str],
        Option(
            "How to cut numbers: 5 (that many bins), age=5, age=18,40,65 (edges), zip=category; "
            "or dates: day=month, also year, quarter, weekday, hour. Repeatable.",
            "[COLUMN=]HOW",
        ),
    ]
    missing: Annotated[list[str], Option("Text that means no value, or an item to leave out. Repeatable.")]
    case_sensitive: Annotated[bool, Option("Keep apart items that differ only in letter case.")]
    labels: Annotated[
        str | None, Option("Table of item codes and their names. Items are shown by name.", is_path=True)
    ]


def _get_value_type(annotation: Any) -> type:
    """The type of an option's normalized value: list if it may be repeated, else int, bool or str."""
    declared = get_args(annotation)[0]
    members = get_args(declared) if get_origin(declared) is Union else [declared]
    types = {get_origin(member) or member for member in members}
    return next((value_type for value_type in (list, int, bool) if value_type in types), str)


_TYPES = {name: _get_value_type(annotation) for name, annotation in ReadOptions.__annotations__.items()}
_EXPECTED = {str: "text", list: "text, or a list of texts", int: "a whole number", bool: "True or False"}
_EXAMPLES = {
    "bins": ', as in ["5", "age=18,40,65"]',
    "where": ', in SQL, as in "quantity > 0"',
    "within": ', as in "30d"',
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}


def normalize_options(options: Mapping[str, Any]) -> ReadOptions:
    """Return the options that are set: validated, in canonical spelling and order."""
    for name in sorted(options.keys() - _TYPES.keys()):
        raise UsageError(f"{name!r} is not a reading option. {format_choices_hint(name, _TYPES)}")
    normalized: dict[str, Any] = {}
    for name, value_type in _TYPES.items():
        value: Any = options.get(name)
        if value is None or value is False or (isinstance(value, str | tuple | list) and not value):
            continue
        if name == "labels" and isinstance(value, os.PathLike):
            value = os.fspath(value)
        if (name, type(value)) in (("bins", int), ("within", int), ("within", float)):
            value = str(value)
        if value_type is list and isinstance(value, str | tuple):
            value = [value] if isinstance(value, str) else list(value)
        texts = value if isinstance(value, list) else []
        if not isinstance(value, value_type) or not all(isinstance(text, str) for text in texts):
            raise UsageError(
                f"{format_flag(name)} cannot be {value!r}. Give {_EXPECTED[value_type]}{_EXAMPLES.get(name, '')}."
            )
        if name in ("id_column", "where"):  # one value is kept as plain text
            texts = [text for text in texts if text]
            value = texts[0] if len(texts) == 1 else texts
        if value != [] and (name, value) != ("layout", "auto"):
            normalized[name] = value
    if separator := normalized.get("separator"):
        normalized["separator"] = separator = _SEPARATORS.get(separator.lower(), separator)
        if len(separator.encode(errors="replace")) != 1 or separator in '"\r\n':
            raise UsageError(f"--separator takes one ASCII character, 'tab' or 'space', not {separator!r}.")
    for name, choices in (("layout", LAYOUTS), ("decimal_mark", (".", ","))):
        if normalized.get(name, choices[0]) not in choices:
            raise UsageError(
                f"{format_flag(name)} cannot be {normalized[name]!r}. {format_choices_hint(normalized[name], choices)}"
            )
    if normalized.get("skip_lines", 0) < 0:
        raise UsageError("--skip-lines cannot be negative.")
    return cast(ReadOptions, normalized)


def list_option_values(value: str | list[str] | None) -> list[str]:
    """The values of an option that may be repeated."""
    return [value] if isinstance(value, str) else value or []


def get_id_column_name(options: ReadOptions) -> str:
    """The name of the id column, or of the one that is made from several. Empty if there is none."""
    return " + ".join(list_option_values(options.get("id_column")))


def get_entity_column(options: ReadOptions) -> str | None:
    name = options.get("entity_column")
    return None if name == NO_ENTITY else name


def list_named_columns(options: ReadOptions) -> list[str]:
    """The columns that the options give a role."""
    roles = [
        *list_option_values(options.get("id_column")),
        options.get("item_column"),
        options.get("weight_column"),
        get_entity_column(options),
        options.get("time_column"),
        *options.get("attribute_column", []),
    ]
    return [name for name in roles if name] + options.get("ignore_column", [])
