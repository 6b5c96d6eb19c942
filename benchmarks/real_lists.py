"""The default list on real data: definitions, repeats, planted interactions and null data."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import rulerank
from benchmarks.datasets import fetch_table, load_complete_journey
from benchmarks.harness import Bench, format_target_status, print_row, print_table_header
from rulerank.commands.score.swaps import SwapSampler
from rulerank.ingest.load import load_dataset
from rulerank.model.dataset import Dataset

_TELCO_SERVICES = "online_security online_backup device_protection tech_support streaming_tv streaming_movies"
# Model-labelled from each table's documentation: within a group, any two columns restate each other, wholly or
# in some values.
DEFINITIONS = {
    "adult.csv": ["education education-num", "relationship marital-status", "relationship sex"],
    "modeldata/wa_churn": [
        f"internet_service {_TELCO_SERVICES}",
        "phone_service multiple_lines",
        "tenure total_charges",
        "internet_service monthly_charges",
    ],
    "modeldata/ames": [
        "Pool_Area Pool_QC",
        "Misc_Feature Misc_Val",
        "Mas_Vnr_Type Mas_Vnr_Area",
        "Garage_Type Garage_Finish Garage_Cars Garage_Area Garage_Cond",
        "Bsmt_Cond Bsmt_Exposure BsmtFin_Type_1 BsmtFin_Type_2",
        "BsmtFin_Type_1 BsmtFin_SF_1",
        "BsmtFin_Type_2 BsmtFin_SF_2",
        "MS_SubClass Bldg_Type",
        "MS_SubClass House_Style Second_Flr_SF",
        "MS_SubClass Year_Built",
        "Neighborhood Latitude",
        "Neighborhood Longitude",
        "Sale_Type Sale_Condition",
        "Year_Built Year_Remod_Add",
    ],
    "nycflights13/flights": [
        "hour sched_dep_time dep_time sched_arr_time arr_time",
        "air_time distance dest",
        "dep_delay arr_delay",
        "tailnum carrier",
    ],
    "ggplot2/diamonds": ["carat x y z"],
    "modeldata/attrition": [
        "Department JobRole",
        "JobLevel MonthlyIncome",
        "PercentSalaryHike PerformanceRating",
    ],
    # No parameter was chosen on the tables below.
    "modeldata/credit_data": [],
    "modeldata/mlc_churn": [
        "voice_mail_plan number_vmail_messages",
        *(f"total_{period}_minutes total_{period}_charge" for period in ("day", "eve", "night", "intl")),
    ],
    "modeldata/lending_club": ["int_rate sub_grade", "open_il_12m open_il_24m", "acc_now_delinq delinq_amnt"],
    "ISLR/Wage": ["wage logwage"],
    "AER/NMES1988": [],
    "stevedata/TV16": [f"lrelig {name}" for name in ("religimp", "churchatd", "prayerfreq")]
    + ["lcograc whiteadv", "lcograc racerare", "lemprac angryracism", "lemprac fearraces"],
}
_MAX_PLANTED_ROWS = 20_000


def iterate_tables(bench: Bench) -> Iterator[tuple[str, Path]]:
    for name in DEFINITIONS:
        if bench.is_selected(name) and (
            path := fetch_table(name) if "/" in name else bench.find_dataset(name)
        ):
            yield name, path


def list_itemsets(data, **options) -> list[set[str]]:
    rows = rulerank.select_top_k(rulerank.mine(data, **options)).to_dicts()
    return [{*row["antecedent"], *row["consequent"]} for row in rows]


def count_obvious_rows(itemsets: list[set[str]], groups: list[str]) -> int:
    column_sets = [{item.partition("=")[0] for item in items} for items in itemsets]
    return sum(
        columns in column_sets[:index] or any(len(columns & set(group.split())) > 1 for group in groups)
        for index, columns in enumerate(column_sets)
    )


def plant_interaction(
    frame: pl.DataFrame, dataset: Dataset, rng: np.random.Generator
) -> tuple[pl.DataFrame, set[str]]:
    """Pick nearly independent values a, b and c, where a and b together are in 2% to 6% of the rows and c in 8%
    to 30%. Swap cells of c's column until 80% of the rows with a and b have c."""
    values = [
        (column, name, attribute.codes == code)
        for column, attribute in dataset.columns.items()
        for code, name in enumerate(attribute.names)
        if 0.05 < (attribute.codes == code).mean() < 0.6
    ]
    while True:
        columns, names, masks = zip(
            *(values[i] for i in rng.choice(len(values), 3, replace=False)), strict=True
        )
        covered, outcome = masks[0] & masks[1], masks[2]
        if len(set(columns)) < 3 or not (0.02 <= covered.mean() <= 0.06 and 0.08 <= outcome.mean() <= 0.3):
            continue
        if all(abs(np.corrcoef(*pair)[0, 1]) < 0.05 for pair in combinations(masks, 2)):
            break
    swap_count = int(np.ceil(0.8 * covered.sum())) - (covered & outcome).sum()
    first, second = (
        rng.choice(np.flatnonzero(rows), swap_count, replace=False)
        for rows in (covered & ~outcome, outcome & ~covered)
    )
    order = np.arange(len(frame))
    order[first], order[second] = second, first
    return frame.with_columns(pl.col(columns[2]).gather(order)), set(names)


def is_listed(items: set[str], frame: pl.DataFrame) -> bool:
    """Whether the list of `frame` has `items`. An item may be replaced by one with exactly the same rows."""
    data = load_dataset(frame, {}).transactions
    expected, *listed = (
        {data.item_rows[data.codes[item]].tobytes() for item in itemset}
        for itemset in [items, *list_itemsets(frame)]
    )
    return expected in listed


def report_tables(bench: Bench) -> None:
    print_table_header(
        "Real tables",
        "Table",
        "Rows listed",
        "Definitions or repeats",
        "Target",
        "Planted interactions found",
    )
    found_total = trial_total = 0
    for name, path in iterate_tables(bench):
        itemsets = list_itemsets(path)
        obvious_count = count_obvious_rows(itemsets, DEFINITIONS[name])
        frame, rng = pl.read_csv(path, infer_schema_length=None), np.random.default_rng(bench.seed)
        frame = frame.sample(min(len(frame), _MAX_PLANTED_ROWS), seed=bench.seed)
        dataset, trial_count = load_dataset(frame, {}), bench.scale_size(5)
        trials = (plant_interaction(frame, dataset, rng) for _ in range(trial_count))
        found_count = sum(is_listed(items, planted) for planted, items in trials)
        found_total, trial_total = found_total + found_count, trial_total + trial_count
        status = format_target_status("at most 1", obvious_count <= 1)
        print_row(name, len(itemsets), obvious_count, status, f"{found_count} of {trial_count}")
    print_row(
        "all",
        "",
        "",
        format_target_status("90% found", found_total >= 0.9 * trial_total),
        f"{found_total} of {trial_total}",
    )


def iterate_baskets(bench: Bench) -> Iterator[tuple[str, object]]:
    yield from (
        (name, path) for name in ("groceries.csv", "retail.dat") if (path := bench.find_dataset(name))
    )
    purchases = load_complete_journey().drop_nulls("product_type")
    for level in ("product_category", "product_type"):
        yield (
            f"Complete Journey, {level}",
            purchases.group_by("basket_id").agg(level).sort("basket_id")[[level]],
        )
    ratings = pl.read_csv(fetch_table("dslabs/movielens"), schema_overrides={"title": pl.String}).drop_nulls(
        "title"
    )
    yield (
        "MovieLens, films rated 5",
        ratings.filter(rating=5).group_by("userId").agg("title").sort("userId")[["title"]],
    )


def report_baskets(bench: Bench) -> None:
    print_table_header("Real baskets", "Data", "Rules listed", "Empty after swaps", "Target")
    for name, data in iterate_baskets(bench):
        if not bench.is_selected(name):
            continue
        itemsets, rng = list_itemsets(data), np.random.default_rng(bench.seed)
        transactions = load_dataset(data, {}).transactions
        sampler, run_count = (
            SwapSampler(transactions.rows, rng),
            bench.scale_size(20 if transactions.total < 10_000 else 4),
        )
        empty_count = 0
        for _ in range(run_count):
            rows = sampler.draw_sample(rng)
            copy = pl.DataFrame({"basket": rows.row_indices, "item": rows.codes})
            empty_count += not list_itemsets(copy, id_column="basket", item_column="item")
        status = format_target_status("95%", empty_count >= 0.95 * run_count)
        if name == "groceries.csv":
            is_met = len(itemsets) >= 12 and {"flour", "sugar"} in itemsets
            status += "; " + format_target_status("12 rules, with flour and sugar", is_met)
        print_row(name, len(itemsets), f"{empty_count} of {run_count}", status)


def report_coin_flips(bench: Bench) -> None:
    print_table_header(
        "A coin flip per household, as the target", "Complete Journey", "Empty lists", "Target"
    )
    purchases, rng = load_complete_journey().filter(pl.col("week") <= 18), np.random.default_rng(bench.seed)
    households = purchases["household_id"].unique().sort()
    for level in ("product_category", "product_id"):
        lines = purchases.select("basket_id", "household_id", item=pl.col(level).cast(pl.String)).drop_nulls()
        baskets = lines.select("basket_id", "household_id").unique(maintain_order=True)
        run_count, empty_count = bench.scale_size(10), 0
        for _ in range(run_count):
            winners = households.filter(rng.random(len(households)) < 0.5)
            flips = baskets.filter(pl.col("household_id").is_in(winners.implode())).with_columns(
                item=pl.lit("heads")
            )
            empty_count += not list_itemsets(
                pl.concat([lines, flips]), id_column="basket_id", item_column="item", target="heads"
            )
        print_row(
            level,
            f"{empty_count} of {run_count}",
            format_target_status("95%", empty_count >= 0.95 * run_count),
        )
