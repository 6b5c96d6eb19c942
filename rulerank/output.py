"""Atomic file output, and validation of the file extension against the format."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from rulerank.errors import UsageError
from rulerank.temporary import reserve_temporary_path

_SUFFIXES = {
    "parquet": ".parquet",
    "table": ".txt",
    "csv": ".csv",
    "json": ".json",
    "markdown": ".md",
    "toml": ".toml",
    "knowledge": ".toml",  # the later format is the one that the extension implies
    "html": ".html",
    "sql": ".sql",
    "xlsx": ".xlsx",
    "junit": ".xml",
}
_ALIASES = {".pq": "parquet", ".parq": "parquet", ".markdown": "markdown", ".htm": "html", ".text": "table"}
# Extensions of formats that rulerank never writes.
_FOREIGN_SUFFIXES = (
    ".db .db3 .sqlite .sqlite3 .duckdb .ddb .mdb .accdb .dbf "
    ".xlsm .xlsb .xls .ods .numbers .doc .docx .odt .rtf .ppt .pptx .pdf .tex .ipynb "
    ".tsv .tab .psv .jsonl .ndjson .pmml .yaml .yml .arff .graphml .gexf .dot "
    ".arrow .arrows .feather .ipc .orc .avro .h5 .hdf5 .nc .npy .npz .pkl .pickle .msgpack "
    ".rds .rda .rdata .sav .dta .sas7bdat .xpt .mat .png .jpg .jpeg .gif .svg .webp "
    ".gz .gzip .tgz .zst .zstd .bz2 .xz .lzma .lz4 .br .snappy .zip .7z .rar .tar"
)


def infer_output_format(path: str | os.PathLike[str]) -> str:
    """Return the output format that the extension implies, an unsupported extension itself, or ''."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _FOREIGN_SUFFIXES.split():
        return suffix
    return ({extension: output_format for output_format, extension in _SUFFIXES.items()} | _ALIASES).get(
        suffix, ""
    )


def choose_output_format(path: str, formats: Sequence[str]) -> str:
    """Return the one of `formats` that has the extension of `path`, else the first."""
    suffix = _SUFFIXES.get(infer_output_format(path))
    return next((name for name in formats if suffix and _SUFFIXES.get(name) == suffix), formats[0])


def validate_extension(path: str | os.PathLike[str], output_format: str) -> None:
    """Raise UsageError if the extension of `path` contradicts `output_format`. Any text may be .txt."""
    implied_format = infer_output_format(path)
    has_same_suffix = _SUFFIXES.get(implied_format) == _SUFFIXES[output_format]
    is_text = output_format not in ("parquet", "xlsx")
    if not implied_format or has_same_suffix or (implied_format == "table" and is_text):
        return
    hint = f"Use a {_SUFFIXES[output_format]} name"
    if output_format == "parquet":
        text_format = (
            implied_format
            if implied_format in ("table", "json", "markdown", "knowledge", "sql", "xlsx")
            else "csv"
        )
        name = os.path.splitext(path)[0] + _SUFFIXES[text_format]
        hint += f", or pipe into `rulerank show --format {text_format} -o {name}`"
    raise UsageError(f"The output is {output_format}, so {os.fspath(path)} would be misnamed. {hint}.")


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the target and rename. Devices and named pipes are written in place."""
    old_stat = os.stat(path) if os.path.exists(path) else None
    if old_stat and not stat.S_ISREG(old_stat.st_mode):
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    with reserve_temporary_path(os.path.dirname(target), ".rulerank-", ".tmp") as temporary_path:
        try:
            with open(temporary_path, "xb") as stream:
                if old_stat:
                    os.chmod(temporary_path, stat.S_IMODE(old_stat.st_mode))
                yield stream
            os.replace(temporary_path, target)
        except OSError as error:
            if error.filename in (temporary_path, None):
                error.filename = os.fspath(path)
            raise
