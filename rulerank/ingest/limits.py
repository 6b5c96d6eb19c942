"""The sizes beyond which data is refused."""

from rulerank.errors import LimitError

MAX_LINE_BYTES = 16 << 20
MAX_COLUMNS = 100_000
MAX_ITEMS = 10_000_000
MAX_BINS = 1_000
# No EXPANSION_WINDOW_BYTES of output may be more than this many times its compressed size. DEFLATE has the
# lower limit because it compresses even a repeated line only 100 to 1,000 times.
EXPANSION_WINDOW_BYTES = 128 << 20
MAX_EXPANSION_RATIOS = {"gzip": 100, "zip": 100, "bzip2": 1024, "xz": 1024, "zstd": 1024}
MAX_JSON_DEPTH = 32
# Sparse input is expanded to a table. Above MAX_SPARSE_CELLS, its cells must be in proportion to the input.
MAX_SPARSE_CELLS = 5_000_000
MAX_CELLS_PER_JSON_BYTE = 20
MAX_CELLS_PER_SHEET_VALUE = 200
MAX_SPARSE_ARFF_CELLS = 500_000_000


def check_columns(count: int, label: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"{label} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export it with an id and an item on each row."
        )


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise LimitError(
            f"The data has {count:,} distinct items, and the limit is {MAX_ITEMS:,}. "
            "Check --layout and --item-column: ids or free text are probably being read as items."
        )
