"""Text for column types that other tools add to a rule file and that CSV and JSON cannot hold."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from rulerank.rulefile.intervals import format_interval

_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def to_printable(table: pa.Table) -> pa.Table:
    """Convert UUIDs and JSON to their text, durations to ISO 8601 and other bytes to hex, at any depth."""
    for index, field in enumerate(table.schema):
        if _needs_conversion(field.type):
            table = table.set_column(index, field.name, _convert(table[index].combine_chunks()))
    return table


def _needs_conversion(data_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(data_type):
        return _needs_conversion(data_type.value_type)
    return (
        isinstance(data_type, pa.BaseExtensionType | pa.MapType)
        or _get_formatter(data_type) is not None
        or any(_needs_conversion(data_type.field(index).type) for index in range(data_type.num_fields))
    )


def _get_formatter(data_type: pa.DataType) -> Callable[[Any], str] | None:
    """Return the function that formats a non-null scalar of this type, if the type is printed as text."""
    if isinstance(data_type, pa.UuidType | pa.Decimal256Type):
        return lambda scalar: str(scalar.as_py())
    if isinstance(data_type, pa.DurationType):
        return lambda scalar: format_interval(0, 0, scalar.value * _NANOSECONDS[data_type.unit])
    if data_type in _BINARY_TYPES or pa.types.is_fixed_size_binary(data_type):
        return lambda scalar: scalar.as_py().hex()
    return None


def _convert(array: pa.Array) -> pa.Array:
    if not _needs_conversion(array.type):
        return array
    if formatter := _get_formatter(array.type):
        return pa.array([formatter(scalar) if scalar.is_valid else None for scalar in array], pa.string())
    if isinstance(array, pa.ExtensionArray):
        return _convert(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _convert(array.dictionary).take(array.indices)
    if isinstance(array, pa.StructArray):
        children = [_convert(child) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, array.type.names, mask=array.is_null())
    lists = array.cast(pa.list_(array.type.field(0).type))  # a map becomes a list of its entries
    offsets = pa.array(lists.offsets.to_numpy())  # from_arrays rejects a mask with sliced offsets
    return pa.ListArray.from_arrays(offsets, _convert(lists.values), mask=lists.is_null())
