"""Mixed-radix packing of low-cardinality columns into one code, so that one pass counts many tables."""

from collections.abc import Sequence


def pack_columns(radices: Sequence[int], max_codes: float) -> list[list[int]]:
    """Return the columns of each block, assigned by first-fit decreasing. A block has at most `max_codes` codes."""
    blocks: list[list[int]] = []
    code_counts: list[int] = []
    for column in sorted(range(len(radices)), key=lambda column: -radices[column]):
        fitting = (index for index, count in enumerate(code_counts) if count * radices[column] <= max_codes)
        if (block := next(fitting, len(blocks))) == len(blocks):
            blocks.append([])
            code_counts.append(1)
        blocks[block].append(column)
        code_counts[block] *= radices[column]
    return blocks
