"""Time intervals as ISO 8601 text."""

import struct

import pyarrow as pa


def format_interval(months: int, days: int, nanoseconds: int) -> str:
    """Return text such as P1M2DT3.5S. A negative `nanoseconds` requires `months` and `days` to be 0."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    date = (f"{months}M" if months else "") + (f"{days}D" if days else "")
    time = f"T{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S" if nanoseconds or not date else ""
    return f"{'-' if nanoseconds < 0 else ''}P{date}{time}"


def decode_intervals(column: pa.ChunkedArray) -> pa.Array:
    """Convert Parquet's INTERVAL type, which pyarrow reads as 12 bytes and cannot write back, to text."""

    def decode(value: bytes) -> str:
        months, days, milliseconds = struct.unpack("<III", value)
        return format_interval(months, days, milliseconds * 10**6)

    return pa.array([value and decode(value) for value in column.to_pylist()], pa.string())
