"""What is known of a file, or of all the files of a directory, before any row is read."""

from copy import replace
from functools import reduce

from msgspec import Struct, field

from rulerank.errors import InputError
from rulerank.ingest.formats.text_format import TextFormat
from rulerank.model.items import fold_name
from rulerank.model.read_options import ReadOptions


class Schema(Struct, frozen=True):
    label: str
    names: list[str] | None  # None for a basket on each line
    text_format: TextFormat | None = None
    list_columns: frozenset[str] = frozenset()
    numeric_columns: frozenset[str] = frozenset()  # stored as numbers
    categories: frozenset[str] = frozenset()  # declared categorical
    options: ReadOptions = field(default_factory=ReadOptions)  # declared by the file
    value_column: str | None = None
    excluded_columns: tuple[str, ...] = ()
    stored_column_count: int | None = None  # the other names come from `key=value` directories

    @property
    def stored_names(self) -> list[str]:
        return (self.names or [])[: self.stored_column_count]


def merge_schemas(schemas: list[Schema], reference: Schema, required: list[str]) -> Schema:
    """One schema for a directory. A file may lack columns that another has, except those `required`."""
    widest = max(schemas, key=lambda schema: len(schema.names or ()))
    spellings = {fold_name(name): name for name in widest.names or ()}
    if len(schemas) == 1:
        return widest

    def rename(names: frozenset[str] | list[str] | None) -> frozenset[str]:
        return frozenset(spellings.get(fold_name(name), name) for name in names or ())

    for schema in schemas:
        names = rename(schema.names)
        is_complete = names >= rename(required) & rename(widest.names) and 2 * len(names) > len(spellings)
        is_similar = names <= rename(widest.names) and (
            is_complete or bool(required and names >= rename(required))
        )
        if not (schema.names is widest.names is None or (schema.names and is_similar)):
            raise InputError(
                f"{schema.label} and {widest.label} have different columns or layouts. Move one out of the "
                "directory, or give --layout and --separator."
            )
        if rename(schema.list_columns) != widest.list_columns & names:
            raise InputError(
                f"Only one of {schema.label} and {widest.label} stores lists. Convert one, or move it out of the "
                "directory."
            )
    numeric = reduce(frozenset.intersection, (rename(schema.numeric_columns) for schema in schemas))
    return replace(widest, text_format=reference.text_format, numeric_columns=numeric)
