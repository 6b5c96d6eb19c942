"""PyFIM, file to Parquet: DATA MIN_COUNT MIN_CONFIDENCE|all|closed|maximal|free MAX_LENGTH OUTPUT."""

import gc
import sys

gc.disable()
import fim  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402

path, count, confidence_or_kind, length, output = sys.argv[1:]
with open(path) as lines:
    baskets = [line.rstrip("\n").split(",") if path.endswith(".csv") else line.split() for line in lines]
limits = {"supp": -int(count), "zmax": int(length)}
if target := {"all": "s", "closed": "c", "maximal": "m", "free": "g"}.get(confidence_or_kind):
    results, names = fim.fpgrowth(baskets, target=target, report="a", **limits), ["items", "count"]
else:
    results = fim.arules(
        baskets, conf=100 * float(confidence_or_kind), zmin=2, report="abh", mode="o", **limits
    )
    names = ["consequent", "antecedent", "n_both", "n_antecedent", "n_consequent"]
pq.write_table(pa.table({name: [row[i] for row in results] for i, name in enumerate(names)}), output)
