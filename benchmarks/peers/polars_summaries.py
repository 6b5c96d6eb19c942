"""Group-bys with polars, ranked by surprise: DATA MAX_LENGTH OUTPUT. It looks for no peculiar cells."""

import sys
from itertools import combinations

import polars as pl

path, length, output = sys.argv[1:]
frame = pl.read_csv(path).cast(pl.Categorical)
names = frame.columns
n = pl.col("len")


def summary(columns: tuple[str, ...]) -> pl.DataFrame:
    share = n / n.sum()
    independent = sum((n.sum().over(column) / n.sum()).log(2) for column in columns)
    surprise = (share * (share.log(2) - independent)).sum()
    return frame.group_by(columns).len().select(group_by=pl.lit(",".join(columns)), surprise=surprise)


group_bys = [columns for size in range(1, int(length) + 1) for columns in combinations(names, size)]
pl.concat(map(summary, group_bys)).sort("surprise", descending=True).write_parquet(output)
