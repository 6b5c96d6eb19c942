"""The bytes of a file, or of one batch of its lines."""

import codecs
import mmap
import re
from collections.abc import Callable
from copy import replace
from pathlib import Path

from msgspec import Struct

from rulerank.errors import InputError, LimitError, UsageError
from rulerank.ingest.limits import MAX_LINE_BYTES

type Bytes = bytes | mmap.mmap


class Content(Struct, frozen=True):
    data: Bytes
    label: str  # for messages
    path: Path | None = None  # a regular file that holds exactly these bytes
    count_preceding_lines: Callable[[], int] = int  # called only for a message
    separator: str | None = None  # of text that was converted from another format

    @property
    def suffix(self) -> str:
        return Path(re.sub(r"\.(gz|bz2|xz|zstd?)$", "", self.label.lower())).suffix

    @property
    def readable(self) -> Path | bytes:
        """What to hand to polars, which maps a file rather than copying it, but needs a UTF-8 path."""
        return (
            self.path if self.path and not re.search("[\udc80-\udcff]", str(self.path)) else bytes(self.data)
        )

    @property
    def terminated(self) -> memoryview:
        """The bytes with a line feed at their end, on which kernels rely."""
        return memoryview(self.data if self.data[-1:] == b"\n" else self.data[:] + b"\n")

    @property
    def is_parquet(self) -> bool:
        return self.data[:4] == self.data[-4:] == b"PAR1"

    @property
    def has_bare_returns(self) -> bool:
        return bool(re.search(rb"\r[^\n]", self.data[: 1 << 16]))

    def with_data(self, data: bytes) -> Content:
        return replace(self, data=data, path=None)

    def get_line_number(self, offset: int) -> int:
        return self.count_preceding_lines() + self.data[:offset].count(b"\n") + 1

    def skip_lines(self, line_count: int) -> int:
        """The offset after `line_count` lines."""
        offset = 0
        for _ in range(line_count):
            if (offset := self.data.find(b"\n", offset) + 1) == 0:
                return len(self.data)
        return offset

    def decode(self, encoding: str | None = None, end: int | None = None) -> str:
        """The text up to the offset `end`."""
        encoding = encoding or "utf-8"
        try:
            return self.data[:end].decode(encoding).removeprefix("\ufeff")
        except LookupError as error:
            raise UsageError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
        except UnicodeError as error:
            raise self.create_encoding_error(getattr(error, "start", 0), encoding) from error

    def transcode(self, encoding: str | None) -> Content:
        """As UTF-8 without a byte-order mark."""
        if encoding:
            return self.with_data(self.decode(encoding).encode(errors="backslashreplace"))
        return self.with_data(self.data[3:]) if self.data[:3] == codecs.BOM_UTF8 else self

    def normalize_lines(self) -> Content:
        """With lines that end in a line feed and are no longer than the limit."""
        content, start = self, 0
        if self.has_bare_returns:
            content = self.with_data(self.data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        while len(content.data) - start > MAX_LINE_BYTES:
            if (end := content.data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
                raise LimitError(
                    f"{self.label}, line {content.get_line_number(start)}: the line is longer than the limit of "
                    f"{MAX_LINE_BYTES >> 20} MB. Check that this is a text file with a row on each line."
                )
            start = end + 1
        return content

    def create_encoding_error(self, offset: int, encoding: str = "utf-8") -> InputError:
        return InputError(
            f"{self.label}, line {self.get_line_number(offset)}: this is not {encoding} text. Name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
        )

    def create_quote_error(self, offset: int) -> InputError:
        return InputError(
            f"{self.label}, line {self.get_line_number(offset)}: a quote opens here and is not closed at the end "
            'of its field. Close it, and write a quote inside a quoted field as "".'
        )
