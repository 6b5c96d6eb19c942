"""Files of every kind that rulerank writes, for the tests of the report."""

import csv

import numpy as np
import polars as pl
from naive import SAMPLES
from stages import (
    compare,
    compress,
    find_actions,
    find_exceptions,
    find_redescriptions,
    find_simpson,
    find_unexpected,
    learn_rules,
    mine,
    select_top_k,
    summarize,
)

from rulerank.rulefile.write import write_rules

BASKETS, TITANIC, LOANS = (SAMPLES / f"{name}.csv" for name in ("baskets", "titanic", "loans"))
HOSTILE = [
    "<script>document.title='run'</script>",
    "\"><img src=x onerror=document.title='run'>",
    "</title></svg><b>bold",
    "$x^2$ & {{ 7*7 }}",
    "寿司",
    "שלום",
    "w" * 250,
]


def compare_all_rows_with_men(**options):
    rows = pl.read_csv(TITANIC)
    men = rows.filter(pl.col("sex") == "male")
    data = {} if options else {"old_data": rows, "new_data": men}
    return compare(mine(rows), mine(men), **data, **options)


FINDERS = {
    "exceptions": lambda: find_exceptions(TITANIC, target="survived"),
    "paradoxes": lambda: find_simpson(SAMPLES / "admissions.csv"),
    "unexpected": lambda: find_unexpected(TITANIC, knowledge=SAMPLES / "titanic.toml"),
    "actions": lambda: find_actions(SAMPLES / "churn.csv", target="churn=no", flexible=["plan,contract"]),
    "redescriptions": lambda: find_redescriptions(
        SAMPLES / "sites.csv", left=["terrain"], right=["tree,bird"]
    ),
    "list": lambda: learn_rules(LOANS, target="risk"),
    "summaries": lambda: summarize(TITANIC),
    "changes": compare_all_rows_with_men,
    "differences": lambda: compare_all_rows_with_men(exact=True),
    "lists compared": lambda: compare(*(learn_rules(LOANS, target="risk", max_length=n) for n in (2, 4))),
}
KINDS = FINDERS | {
    "rules": lambda: mine(TITANIC),
    "ranked": lambda: select_top_k(mine(TITANIC), by="lift"),
    "itemsets": lambda: mine(TITANIC, itemsets="closed"),
    "code table": lambda: compress(TITANIC),
}


def saved(file, path):
    with open(path, "wb") as stream:
        write_rules(file, stream)
    return path


def hostile_rules(directory):
    """Pair each hostile name with a distinct item, so that each is in a finding."""
    rows = [[name, f"partner{index}"] for index, name in enumerate(HOSTILE) for _ in range(20 + index)]
    with open(directory / "hostile.csv", "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return mine(directory / "hostile.csv", layout="basket")


def emptied(file):
    return file.where(np.zeros(len(file), bool))
