from collections import Counter

import pytest

from rulerank.errors import InputError


def test_item_names(decode):
    baskets = decode(name="spmf_item_names.txt").data["items"]
    assert (len(baskets), Counter(baskets.explode())) == (5, {"chalk": 4, "slate": 4, "sponge": 2})


def test_codes_with_one_name_stay_distinct(decode):
    table = decode("@ITEM=1=chalk\n@ITEM=7=chalk\n@ITEM=2=a=b\n1 7\n2 9\n")
    assert table.data["items"].to_list() == [["chalk (1)", "chalk (7)"], ["a=b", "9"]]


def test_utilities(decode):
    table = decode(name="spmf_utility.txt")
    assert table.options == {"layout": "long", "id_column": "transaction", "item_column": "item"}
    assert Counter(table.data["item"]) == dict.fromkeys("1234", 3)
    assert table.data.filter(item="3")[table.value_column].sum() == 27


def test_negative_utilities_with_names(decode):
    assert decode("@ITEM=1=tea\n1 2:5:5 -2\n").data.rows() == [(2, "tea", 5), (2, "2", -2)]


@pytest.mark.parametrize("row", ["1 2:5:5", "1 2", "1 2:5:5 x", "a:5:5"])
def test_errors_name_the_line(decode, row):
    with pytest.raises(InputError, match="line 1"):
        decode(f"{row}\n1 2:3:1 2\n1:4:4\n")
