"""The rarer refusals: each way that they offer loads that very file. The common ones are tested beside their cases."""

import pytest
from support.advice import load_as_advised

import milkrun

FIXED = {"format": "fixed", "widths": {"code": 5, "city": 6}}


@pytest.mark.parametrize(
    ("name", "text", "keys", "choice", "offered", "rows"),
    [
        ("a.txt", "Shops      \ncode city  \nA    Ulm   \n", FIXED, 0, "skip_rows", [("A", "Ulm")]),
        ("a.csv", '"size,n\n5,1\n6,2\n', {}, -1, "quotes", [(5, 1), (6, 2)]),
        ("a.json", '{"page": 1, "data": [{"n": 2}]}', {}, -1, "records", [(1, '[{"n":2}]')]),
        (
            "a.csv",
            "Sales\nname,n\nann,1,5\nbob,2,6\ncy,3,7\n",
            {},
            0,
            "skip_rows",
            [("ann", 1, 5), ("bob", 2, 6), ("cy", 3, 7)],
        ),
        ("a.csv", "k;v\na;1,5\n", {"decimal": {"v": "."}, "columns": {"v": "float"}}, 0, "decimal", [("a", 1.5)]),
    ],
)
def test_the_advice_loads_the_file(project, name, text, keys, choice, offered, rows):
    loaded_with = load_as_advised(project, project.write(name, text.encode()), choice, **keys)
    assert loaded_with[offered] != keys.get(offered)
    assert project.sql("select * exclude (_file) from t") == rows


def test_the_advice_on_rows_of_unknown_origin_lets_the_late_file_win(project):
    merge = {"mode": "merge", "key": "id"}
    milkrun.Project(project.root).load(project.write("part_10.csv", "id,v\n2,b\n"), "t", **merge)
    project.cli("sql", "insert into t (id, v) values (1, 'by hand')")
    late = project.write("part_5.csv", "id,v\n1,late\n")
    assert load_as_advised(project, late, -1, **merge)["order_by"] == "modified"
    assert project.sql("select v from t where id = 1") == [("late",)]
