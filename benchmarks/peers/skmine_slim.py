"""scikit-mine's SLIM: DATA. Prints its itemsets and, by rulerank's formula, their size in bits."""

import sys
from collections import Counter
from math import log2

from skmine.itemsets import SLIM

path = sys.argv[1]
with open(path) as lines:
    baskets = [
        [item.strip() for item in line.split("," if path.endswith(".csv") else None)] for line in lines
    ]
everywhere = set(baskets[0]).intersection(*baskets)  # which `compress` leaves out too
baskets = [[item for item in basket if item not in everywhere] for basket in baskets]
usage = {itemset: len(rows) for itemset, rows in SLIM().fit(baskets).codetable_.items() if len(rows)}
counts, total = Counter(item for basket in baskets for item in set(basket)), sum(usage.values())
bits = sum(log2(counts.total() / counts[item]) for itemset in usage for item in itemset)
bits += sum((used + 1) * log2(total / used) for used in usage.values())
print(sum(len(itemset) > 1 for itemset in usage), bits)
