"""Two-view rules from PyFIM's itemsets and Python integers as bitsets: DATA MIN_COUNT compression|jaccard.

Items that end in an even digit are the left view. Prints the bits after compression, or the best Jaccard index.
"""

import sys
from collections import defaultdict
from functools import cache, reduce
from math import log2
from operator import and_

import fim

path, count, by = sys.argv[1:]
with open(path) as lines:
    baskets = [line.split() for line in lines]
total = len(baskets)
flags = defaultdict(lambda: bytearray(total // 8 + 1))
for row, basket in enumerate(baskets):
    for item in basket:
        flags[item][row // 8] |= 1 << row % 8
tidsets = {item: int.from_bytes(bitmap, "little") for item, bitmap in flags.items()}
tidsets = {item: bitset for item, bitset in tidsets.items() if bitset.bit_count() < total}
bits = {item: log2(total / bitset.bit_count()) for item, bitset in tidsets.items()}
fim_options = {"target": "c"} if by == "compression" else {"target": "s", "zmax": 4}
pairs = []
for items, both in fim.fpgrowth(
    [[i for i in b if i in tidsets] for b in baskets], supp=-int(count), **fim_options
):
    left, right = (tuple(sorted(i for i in items if int(i[-1]) % 2 == odd)) for odd in (0, 1))
    if left and right:
        pairs.append((left, right, both))


@cache
def rows(items: tuple[str, ...]) -> int:
    return reduce(and_, map(tidsets.get, items))


@cache
def saved_on(source: tuple[str, ...], item: str) -> float:
    new = rows(source) & unpredicted[item]
    return bits[item] * (2 * (new & tidsets[item]).bit_count() - new.bit_count())


def best_rule(left: tuple[str, ...], right: tuple[str, ...]) -> tuple[float, list]:
    forward, backward = sum(saved_on(left, i) for i in right), sum(saved_on(right, i) for i in left)
    cost, there, back = sum(bits[i] for i in left + right), (left, right), (right, left)
    return max(
        (forward - cost - 2, [there]),
        (backward - cost - 2, [back]),
        (forward + backward - cost - 1, [there, back]),
    )


def agreement(left: tuple[str, ...], right: tuple[str, ...], both: int) -> tuple[bool, float]:
    either = (rows(left) | rows(right)).bit_count()
    return 2 * both >= either and total - either >= max(int(count), either - both), both / either


if by == "jaccard":
    print(max((index for accurate, index in (agreement(*pair) for pair in pairs) if accurate), default=0))
else:
    unpredicted = dict.fromkeys(tidsets, (1 << total) - 1)
    length = sum(bits[item] * bitset.bit_count() for item, bitset in tidsets.items())
    while (best := max((best_rule(*pair[:2]) for pair in pairs), default=(0, [])))[0] > 1e-6:
        length -= best[0]
        for source, target in best[1]:
            for item in target:
                unpredicted[item] &= ~rows(source)
        saved_on.cache_clear()
    print(length)
