import naive
import numpy as np
import polars as pl

import rulerank


def test_default_is_short_distinct_and_free_of_definitions():
    table = pl.read_csv(naive.SAMPLES / "bookings.csv").select(
        "segment", "channel", "customer", "adults", "room_booked", "meal"
    )
    every, listed = (rulerank.find_exceptions(table, **options) for options in ({"all": True}, {"k": 3}))
    assert listed["exception_rank"].to_list() == [1, 2, 3] and len(every) > 20

    def list_itemsets(rules):
        return [
            dict(item.split("=") for item in row["antecedent"] + row["consequent"])
            for row in rules.to_dicts()
        ]

    assert any({"segment", "channel"} <= items.keys() for items in list_itemsets(every))
    itemsets = list_itemsets(listed)
    assert not any({"segment", "channel"} <= items.keys() for items in itemsets)


def test_override_is_not_displaced_by_its_converse():
    rng = np.random.default_rng(0)
    is_member, is_late = rng.random((2, 5000)) < [[0.35], [0.2]]
    renews = rng.random(5000) < np.where(is_member & ~is_late, 0.9, 0.2)
    columns = {"member": is_member, "late": is_late, "renews": renews}
    table = pl.DataFrame({name: np.where(values, "a", "b") for name, values in columns.items()})
    rows = rulerank.find_exceptions(table).to_dicts()
    assert (["late=a", "member=a"], ["renews=b"]) in [(row["antecedent"], row["consequent"]) for row in rows]
