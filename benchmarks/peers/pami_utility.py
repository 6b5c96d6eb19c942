"""PAMI's EFIM, long CSV to Parquet: DATA MIN_UTILITY MAX_LENGTH OUTPUT. It has no length limit of its own."""

import gc
import sys

gc.disable()
import polars as pl  # noqa: E402
from PAMI.highUtilityPattern.basic.EFIM import EFIM  # noqa: E402

path, least, length, output = sys.argv[1:]
invoices = pl.read_csv(path).group_by("invoice").agg("product", value=pl.col("quantity") * pl.col("price"))
items, values = (pl.col(name).cast(pl.List(pl.String)).list.join(" ") for name in ("product", "value"))
lines = invoices.select(items, pl.col("value").list.sum().alias("total"), values)
lines.write_csv("pami.txt", separator=":", include_header=False)
miner = EFIM("pami.txt", int(float(least)), " ")
miner.mine()
results = [(key.split(), float(utility)) for key, utility in miner.getPatterns().items()]
results = [row for row in results if len(row[0]) <= int(length)]
pl.DataFrame(results, ["itemset", "utility"], orient="row").write_parquet(output)
