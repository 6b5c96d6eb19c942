import datetime as dt
import random

import arff
import pytest

from rulerank.errors import InputError

HEADER = "@relation r\n@attribute a {x,y}\n\t@attribute b {p,q}\n@data\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arff_trailing_comment.arff", {"stamps": 4, "post cards": 4, "maps": 2}),
        ("arff_brace_no_space.arff", {"rug": 4, "cups": 3, "flask": 2}),
        ("arff_space_separated.arff", {"deck": 5, "sea": 5, "seasick": 5}),
        ("total_holds_words.arff", {"rice": 4, "oil": 5, "gum": 4, "total": 8}),
    ],
)
def test_public_files(decode, name, expected):
    table = decode(name=name)
    assert table.data.count().row(0, named=True) == expected
    assert table.categories == set(expected)


@pytest.mark.parametrize(
    "rows",
    ["x\tp\ny\tq", "x , 'p' % it's one\r\n% two\r\ny q%three", "{}\n{0 y, 1 'q'}", "x,p\n{0 y 1 q}"],
)
def test_row_syntax(decode, rows):
    assert decode(HEADER + rows).data.rows() == [("x", "p"), ("y", "q")]


@pytest.mark.parametrize("rows", ["y,p,{5}\nx,q", "{0 y}, {5.0}\n{1 q}"])
def test_weights(decode, rows):
    table = decode(HEADER + rows)
    assert table.data.rows() == [("y", "p", 5), ("x", "q", 1)]
    assert table.options == {"weight_column": table.data.columns[2]}
    assert table.line_numbers.tolist() == [5, 6]


def test_types_and_escapes(decode):
    table = decode(
        r"""@relation r
        @attribute "my day" date "dd/MM/yyyy"
        @attribute at DATE "yyyy-MM-dd'T'HH:mm"
        @attribute 'it\'s' {'a, b','5\%',50%}
        @attribute id integer
        @attribute note string
        @data
        01/02/2024,2024-03-01T09:30,'a, b',9007199254740993,light rain
        ?,?,50%,?,'?'
        ?,?,'5\%',1,"back\\slash % \"q\""
        """
    )
    assert table.data.to_dict(as_series=False) == {
        "my day": [dt.date(2024, 2, 1), None, None],
        "at": [dt.datetime(2024, 3, 1, 9, 30), None, None],
        "it's": ["a, b", "50%", "5%"],
        "id": [9007199254740993, None, 1],
        "note": ["light rain", "?", 'back\\slash % "q"'],
    }


@pytest.mark.parametrize(("declaration", "mark"), [("{0,1}", "1"), ("numeric", "1"), ("{t}", "t")])
def test_sparse_presence_becomes_baskets(decode, declaration, mark):
    header = "".join(f"@attribute i{index} {declaration}\n" for index in range(3000))
    table = decode(f"@relation r\n{header}@data\n{{0 {mark}, 2999 {mark}}}\n{{}}\n{{5 ?}}")
    assert table.data["items"].to_list() == [["i0", "i2999"], [], []]


@pytest.mark.parametrize(
    "row", ["1", "1,2,3", "1,many", "7,1", "{2 1}", "{0 1", "{1}", "{0 7}", "{0 t}", "1,1,{0.5}"]
)
def test_errors_name_the_line(decode, row):
    first = "{0 1}" if row[0] == "{" else "0,1"
    with pytest.raises(InputError, match="line 7"):
        decode(f"@relation r\n@attribute a {{0,1}}\n@attribute b real\n@data\n{first}\n\n{row}\n")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_rows_written_by_liac_arff(decode, is_sparse):
    rng = random.Random(0)
    skies = ["sun", "light rain", "it's", 'a "b", c', "back\\slash", "50%"]
    rows = [(rng.choice([*skies, None]), rng.choice([0, -1.5, 2e9, None]), "k") for _ in range(60)]
    attributes = [("sky", skies), ("t", "REAL"), ("kind", ["j", "k"])]
    sparse = [{index: value for index, value in enumerate(row) if value not in ("sun", 0)} for row in rows]
    text = arff.dumps({"relation": "r", "attributes": attributes, "data": sparse if is_sparse else rows})
    assert decode(text).data.rows() == rows


def test_no_rows(decode):
    assert decode(HEADER).data.shape == (0, 2)
