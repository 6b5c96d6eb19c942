"""rusket, long CSV to Parquet: DATA MIN_UTILITY MAX_LENGTH OUTPUT."""

import gc
import sys

gc.disable()
import polars as pl  # noqa: E402
from rusket import HUPM  # noqa: E402

path, least, length, output = sys.argv[1:]
value = (pl.col("quantity") * pl.col("price")).cast(pl.Float64)
invoices = pl.read_csv(path).group_by("invoice").agg("product", value=value)
miner = HUPM(invoices["product"].to_list(), invoices["value"].to_list(), float(least), int(length))
miner.mine().to_parquet(output)
