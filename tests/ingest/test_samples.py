"""Small made-up files in the shapes that people save, with counts worked out from their text."""

import json
import re

import pytest
from msgspec import structs

from rulerank.cli.main import main
from rulerank.diagnostics import DropCause, DropReason, RowsDropped
from rulerank.errors import InputError
from rulerank.model.provenance import SourceRecord, decode_record, encode_record


def long(id_column, item_column, **more):
    return {"id_column": id_column, "item_column": item_column, **more}


PARTS = {f"part{n:02}": 2 for n in range(1, 41)}
SAMPLES = [
    ("basket_ragged.csv", {}, 5, {"tea": 4, "lemon": 3, "honey": 2, "oats": 2, "ginger": 1}),
    ("basket_trailing_commas.csv", {}, 5, {"rice": 4, "beans": 3, "salsa": 2, "lime": 2}),
    ("basket_quoted.csv", {}, 4, {"painter's tape": 3, "screws, brass": 2, 'brush 2" flat': 2, "primer": 2}),
    ("basket_duplicates.csv", {}, 5, {"crisps": 4, "dip": 3, "cola": 2}),
    ("basket_space_separated.dat", {}, 5, {"4": 4, "10": 4, "1": 3, "21": 2, "2": 1}),
    ("basket_list_in_cell.csv", {}, 4, {"paper": 3, "pen": 2, "ink": 2, "stapler": 1}),
    ("basket_list_in_cell.csv", long("order", "items"), 4, {"paper": 3, "pen": 2, "ink": 2, "stapler": 1}),
    ("basket_list_in_cell.csv", {"id_column": "order"}, 4, {"paper": 3, "pen": 2, "ink": 2, "stapler": 1}),
    ("basket_item_order.csv", {}, 3, {"nut": 3, "bolt": 3}),
    ("basket_support_boundary.csv", {}, 100, {"rope": 93, "torch": 7, "battery": 7}),
    ("basket_confidence_boundary.csv", {}, 5, {"soap": 4, "towel": 3, "comb": 1}),
    ("basket_bulk_orders.csv", {}, 10, {"glue": 8, "clamp": 5, **PARTS}),
    (
        "long_invoices_returns.csv",
        long("invoice", "product"),
        4,
        {"mug": 3, "coaster": 2, "teapot": 1, "tray": 1},
    ),
    (
        "long_invoices_returns.csv",
        long("invoice", "product", ignore_column=["quantity"]),
        6,
        {"mug": 4, "coaster": 4, "teapot": 2, "tray": 1},
    ),
    (
        "long_invoices_returns.csv",
        long(" INVOICE", "Product ", where="Quantity > 0"),
        4,
        {"mug": 3, "coaster": 2, "teapot": 1, "tray": 1},
    ),
    ("long_leading_zeros.csv", long("order", "sku"), 4, {"0042": 3, "42": 2, "00420": 2, "12E3": 1}),
    (
        "long_semicolon_cp1252.csv",
        long("Bon", "Artikel", encoding="cp1252"),
        4,
        {"Brötchen": 3, "Käse": 2, "Milch 1,5%": 2, "Müsli": 1},
    ),
    ("long_bom.csv", long("ticket", "dish"), 3, {"café": 3, "crêpe": 2, "抹茶": 1}),
    (
        "long_utf16.txt",
        long("sale", "article", encoding="utf-16"),
        3,
        {"tortilla": 3, "jalapeño": 2, "queso": 1},
    ),
    ("long_title_above_header.csv", long("Receipt", "Product"), 3, {"seeds": 3, "compost": 2, "trowel": 1}),
    (
        "long_title_above_header.csv",
        long("Receipt", "Product", skip_lines=3),
        3,
        {"seeds": 3, "compost": 2, "trowel": 1},
    ),
    ("long_blank_cells.csv", long("basket", "item"), 3, {"flour": 3, "yeast": 1, "salt": 1}),
    ("onehot_true_false_index.csv", {}, 5, {"apple": 3, "pear": 2, "plum": 2}),
    ("onehot_yes_no.csv", {}, 4, {"bus": 3, "train": 2, "bike": 1}),
    ("onehot_yes_no.csv", {"id_column": "response"}, 4, {"bus": 3, "train": 2, "bike": 1}),
    ("onehot_t_question.arff", {}, 5, {"water": 4, "ice cream": 3, "sun hat": 2}),
    ("onehot_quantities.csv", {}, 4, {"nails": 3, "hinge": 3, "latch": 2}),
    (
        "table_na_is_a_value.csv",
        {},
        5,
        {"region=NA": 3, "region=EU": 2, "plan=None": 2, "plan=basic": 2}
        | {"branch=007": 3, "branch=012": 2, "renewed=yes": 3, "renewed=no": 2},
    ),
    (
        "table_numeric_decimal_comma.csv",
        {"id_column": "batch", "bins": ["weight=12,", "rework_hours=2"]},
        10,
        {"line=A": 5, "line=B": 5, "failed=0": 7, "failed=1": 3}
        | {"weight=(-inf,12)": 6, "weight=[12,inf)": 3, "rework_hours=0": 8, "rework_hours=(0,inf)": 2},
    ),
    (
        "table_simpson.csv",
        {},
        200,
        {"carrier=A": 100, "carrier=B": 100, "route=local": 100, "route=remote": 100}
        | {"on_time=yes": 140, "on_time=no": 60},
    ),
]


@pytest.mark.parametrize(("name", "options", "total", "items"), SAMPLES, ids=[case[0] for case in SAMPLES])
def test_sample(fixtures, read, counts, baskets, name, options, total, items):
    path = fixtures / name
    assert counts(path, **options) == (total, items)
    assert counts(path, **options, layout=name.split("_")[0]) == (total, items)
    first = read(path, **options)
    again = read(path, like=decode_record(json.loads(json.dumps(encode_record(first.source))), SourceRecord))
    assert baskets(again.transactions) == baskets(first.transactions)
    assert structs.replace(again.source, dropped_rows=first.source.dropped_rows) == first.source


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("error_header_only.csv", long("invoice", "product"), "no transactions"),
        ("error_unclosed_quote.csv", long("order", "item"), r"line 3: \D*quote"),
        ("error_unquoted_comma.csv", long("order", "item"), r"line 3: 4 .* 3"),
        ("error_duplicate_columns.csv", {"layout": "onehot"}, r"line 1.*'milk'"),
        ("long_semicolon_cp1252.csv", long("Bon", "Artikel"), "line 1.*--encoding"),
        ("long_utf16.txt", long("sale", "article"), "--encoding"),
    ],
)
def test_refused_with_or_without_options(fixtures, read, name, options, message):
    for read_options in (options, {}):
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read(fixtures / name, **read_options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("long_invoices_returns.csv", "--id-column invoice --item-column product"),
        ("long_leading_zeros.csv", "--id-column order --item-column sku"),
        ("long_bom.csv", "--id-column ticket --item-column dish"),
        ("long_title_above_header.csv", "--id-column Receipt --item-column Product"),
        ("long_blank_cells.csv", "--id-column basket --item-column item"),
    ],
)
def test_long_file_without_options_prints_the_command(fixtures, capsys, name, options):
    assert main(["mine", str(fixtures / name)]) == 1
    assert re.search(f"rulerank mine .*{name}'? {options}", capsys.readouterr().err)


def test_dropped_rows_and_returns_are_reported(fixtures, read):
    blanks = read(fixtures / "long_blank_cells.csv", **long("basket", "item"))
    assert blanks.source.dropped_rows == {"with no basket": 2, "with no item": 1}
    returns = read(fixtures / "long_invoices_returns.csv", **long("invoice", "product"))
    assert returns.dropped == [RowsDropped(DropCause(DropReason.RETURN, "quantity"), 4)]
