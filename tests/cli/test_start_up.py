"""Every stage of a pipe pays for its imports, so the common ones load only what they use."""

import os

import naive
import pytest

SLOW = {"pandas.core", "polars", "rich", "scipy", "numpy", "pyarrow", "pyarrow.compute"}
BASKETS = naive.SAMPLES / "baskets.csv"


def imported(*arguments, **settings):
    done = naive.run(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, **settings)
    assert done.returncode == 0
    return SLOW & {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_help_loads_no_library():
    assert imported("--help") == set()


def test_mining_baskets_loads_no_table_library():
    assert imported("mine", BASKETS) == {"numpy", "pyarrow"}


@pytest.mark.parametrize(("command", "extra"), [("score", set()), ("select-top-k", {"pyarrow.compute"})])
def test_default_ranking_loads_neither_polars_nor_scipy(command, extra):
    assert imported(command, input=naive.run("mine", BASKETS).stdout) == {"numpy", "pyarrow"} | extra
