import bz2
import gzip
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support.files import workbook, zipped

from milkrun.config.model.load import Load
from milkrun.core.errors import Stopped
from milkrun.core.stop import Stop
from milkrun.core.text import plain
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers import parquet as parquet_reader
from milkrun.tasks.load.readers.detect import read_file

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture
def rows(project):
    return lambda: project.sql("select * exclude (_file) from t")


@pytest.fixture
def load_with(inbox):
    def load_with(keys, name, content, code=0):
        inbox.write(f"inbox/{name}", content)
        inbox.pipeline(f"tasks:\n  l:\n    load: {{stage: inbox, pattern: '*', table: t, {keys}}}")
        return inbox.run(code=code)

    return load_with


@pytest.mark.parametrize("ending", PACKERS)
def test_every_member_of_a_compressed_file_is_read(load, rows, ending):
    load(PACKERS[ending](b"a,b\n1,x\n") + PACKERS[ending](b"2,y\n"), name=f"A.CSV.{ending.upper()}")
    assert rows() == [(1, "x"), (2, "y")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"a.csv.{ending}", pack(b"a\n" + b"1\n" * 99)) for ending, pack in PACKERS.items()),
        ("a.zip", zipped({"a.csv": "a\n1\n"})),
        ("a.parquet", parquet({"a": [1]})),
        ("a.xlsx", workbook([["a"], [1]])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_truncated_file_fails(load, name, content):
    assert "cut short or damaged" in load(content[:-3], name=name, code=1).text


def test_a_zip_needs_member_only_when_it_holds_several_files(load, load_with, rows):
    content = zipped({"d/": "", "__MACOSX/d/._a.json": "x", "d/a.parquet": parquet({"a": [1]}), "d/b.csv": "a\n2\n"})
    assert 'set `member: "d/b.csv"`' in load(content, name="a.zip", code=1).text
    load_with("member: 'a.*'", "a.zip", content)
    assert rows() == [(1,)]


@pytest.mark.parametrize("between", [0, 200_000])
def test_json_keys_that_differ_in_case_between_records_fill_one_column(project, load_with, between):
    records = [{"ID": 1, "v": "a"}, *[{"ID": 0}] * between, {"id": 2.5, "V ": "b"}]
    load_with("", "a.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    assert project.sql("select * exclude (_file) from t where id > 0") == [("1.0", "a"), ("2.5", "b")]


def test_json_keys_that_one_record_tells_apart_stay_apart_in_later_files_too(load_with, rows):
    load_with("", "a.json", '[{"t": 1}, {"t": 2, "T": 3}]')
    load_with("", "b.json", '[{"T": 4}, {"t": 5}]')
    assert rows() == [(1, None), (2, 3), (None, 4), (5, None)]


def test_a_bomb_is_refused(load):
    assert "times its size" in load(PACKERS["zst"](b" " * 2**20) * 5000, name="a.json.zst", code=1).text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", workbook([["a"]]), "an Excel workbook or a zip archive"),
        ("a.csv", gzip.compress(b"a\n1\n"), "compressed with gzip"),
        ("a.xlsx", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), "cut short or damaged"),
        ("a.xlsx", b"name,amount\nx,1\n", "is not xlsx"),
        ("a.json", b'{"next": 2, "data": [{"a": 1}]}', "`records: data`"),
        ("a.json", b'{"data": [{"a": 1}], "data": [{"a": 2}]}', "stands twice"),
        ("a.json", b'[\n{"a": 1},\n{"a": 1, "a": 2}]', 'a.json:3: the key "a" stands twice'),
        ("a.json", b'[{"a": 1},\n{"a": 2}', "a.json:2: this is not valid JSON"),
        ("a.json", b'[{"a": 1}, 2]', "not a JSON object"),
        ("a.jsonl", b'{"a": 1}\n\n{"a": }\n{"a": 3}\n', "a.jsonl:3: this is not valid JSON"),
        ("a.jsonl", b'{"a": 1}\n{"a": "\\ud800"}\n', "a.jsonl:2: this is not valid JSON"),
        ("a.jsonl", b'{"a": 1}\n{"a": 2', "ends in the middle"),
        ("a.jsonl", b'{"a": %s}\n' % (b"[" * 65 + b"]" * 65), "nested deeper"),
        ("a.jsonl", b'{"a": "%s"}\n' % (b"x" * 15_999_992), "a.jsonl:1: the line is longer"),
        ("a.json", b"[" * 100_000, "nested deeper"),
        ("a.json", json.dumps([dict.fromkeys(range(10_001))]).encode(), "more columns than the limit"),
        ("a.parquet", parquet({"a": [b"\xff"]}), 'column "a" cannot be read as text'),
        ("a.xlsx", workbook([["a"], ["=1+1"]]), "the formula in A2 has no saved result"),
        ("a.xlsx", workbook([["a"]], lambda book: book.active.cell(10**6, 9000, 1)), "25,000,000 cells"),
        (
            "a.xlsx",
            workbook([["a", "b"], ["x", 1], [], ["y", 2], ["Total", 3]]),
            "a.xlsx:5: the row looks like a total",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_exactly_gets_a_message(load, name, content, message):
    assert message in load(content, name=name, code=1).text


@pytest.mark.parametrize(
    "content",
    [
        '[{"a": 1}, {"b": "é\\n", "a": 2}]',
        '{"a": 1}\r\n\r\n{"a": 2, "b": "\\u00e9\\n"}',
        '{\n "a": 1\n}\n{\n "a": 2,\n "b": "é\\n"\n}\n',
        '\ufeff{"rows": [{"a": 1, "b": null}, {"a": 2, "b": "é\\n"}]}',
    ],
)
def test_every_shape_of_json_gives_the_same_rows(load, rows, content):
    load(content, name="a.json")
    assert rows() == [(1, None), (2, "é\n")]


def test_json_values_are_kept_exactly(load, rows):
    load(
        '{"big": 123456789012345678901, "n": 1.10, "s": "123", "d": "2024-01-02", "o": {"k": [1.50]}, "N": 1E2}',
        name="a.json",
    )
    assert rows() == [("123456789012345678901", "1.10", "123", "2024-01-02", '{"k":[1.50]}', 100)]


def test_a_key_or_a_string_may_first_appear_in_the_last_line(load, project, types):
    load('{"a": 1}\n' * 150_000 + '{"a": "2", "late": true}\n', name="a.jsonl")
    assert (types()["a"], types()["late"]) == ("VARCHAR", "BOOLEAN")
    assert project.sql("select count(*), count(late) from t") == [(150_001, 1)]


def test_records_names_the_array_and_its_last_row_wins_a_merge(load_with, rows):
    content = b'{"n": 2, "page": {"items": [{"k": 1, "v": 1}, {"k": 1, "v": 2}]}}'
    load_with("records: page.items, mode: merge, key: [k]", "a.json", content)
    assert rows() == [(1, 2)]


def test_parquet_keeps_its_types(load, project, types):
    columns = {
        "code": (pa.array(["123"]).dictionary_encode(), "VARCHAR"),
        "ratio": (pa.array([0.1 + 0.2]), "DOUBLE"),
        "tiny": (pa.array([Decimal("1e-10")], pa.decimal128(12, 10)), "DECIMAL(18,10)"),
        "huge": (pa.array([2**64 - 1], pa.uint64()), "DECIMAL(38,0)"),
        "clock": (pa.array([time(1, 2, 3, 4)]), "TIME"),
        "moment": (pa.array([datetime(2024, 1, 2, 3)], pa.timestamp("ns")), "TIMESTAMP"),
    }
    zoned = pa.array([datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("ms", "Asia/Kolkata"))
    load(parquet({name: values for name, (values, _) in columns.items()} | {"zoned": zoned}), name="a.parquet")
    for name, (values, kind) in columns.items():
        [(loaded,)] = project.sql(f"select {name} from t")
        assert (types()[name], str(loaded)) == (kind, str(plain(values[0].as_py())))
    assert project.sql("select epoch(zoned) from t") == [(1704067200,)]


def test_nested_parquet_becomes_json(load, rows):
    values = [{"l": [1, None], "s": 'a"b'}, None, {"l": None, "s": None}, {"l": [], "s": ""}]
    maps = pa.array([[(1, 0.5)], None, [], [(2, None)]], pa.map_(pa.int8(), pa.float64()))
    load(parquet({"v": values, "m": maps}, row_group_size=3), name="a.parquet")
    assert [v and json.loads(v) for v, _ in rows()] == values
    assert [m for _, m in rows()] == ['{"1":0.5}', None, "{}", '{"2":null}']


def test_nanoseconds_are_not_dropped(load):
    assert "a.parquet:2" in load(parquet({"a": pa.array([0, 1], pa.timestamp("ns"))}), name="a.parquet", code=1).text


@pytest.mark.parametrize("change", [None, lambda book: setattr(book, "epoch", CALENDAR_MAC_1904)])
def test_cells_load_as_a_spreadsheet_shows_them(load, rows, types, change):
    cells = [3, "00501", "10001", date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(5, 6), True, "#DIV/0!"]
    sheet = [["Sales"], [], list("abcdefghij"), [*cells, 0.1 + 0.2, timedelta(hours=30)]]
    load(workbook([*sheet, sheet[-1]], change), name="a.xlsx")
    moments = ("2024-01-02", "2024-01-02T03:04:00", "05:06:00")
    assert rows() == [(3, "00501", "10001", *moments, True, "#DIV/0!", "0.3", "30:00:00")] * 2
    assert [types()[name] for name in "def"] == ["DATE", "TIMESTAMP", "TIME"]


def test_several_sheets_with_data_need_sheet(load, load_with, rows):
    def add_sheets(book):
        book.create_sheet("Empty")
        book.create_sheet("Other").append(["b"])
        book["Other"].append([2])

    content = workbook([["a"], [1]], add_sheets)
    assert 'the sheets "Sheet", "Other", and' in load(content, name="a.xlsx", code=1).text
    load_with("sheet: other", "a.xlsx", content)
    assert rows() == [(2,)]


def test_a_value_beside_the_table_is_not_lost(load):
    content = workbook([["a", "b"], *[[1, 2]] * 40, [1, 2, None, "stray"]])
    assert "a.xlsx:42: the row has a value in a column that has no header" in load(content, name="a.xlsx", code=1).text


def test_one_long_text_in_very_many_cells_is_refused(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 65_000)
    assert "more text than the limit" in load(file.getvalue(), name="a.xlsx", code=1).text


def test_an_empty_json_array_adds_no_rows(load, rows):
    load("[]", name="a.json")
    load('[{"a": 1}]', name="b.json")
    load('{"data": []}', name="c.json")
    assert rows() == [(1,)]


def test_a_number_typed_as_text_joins_the_stored_ones(load, rows):
    load(workbook([["a", "b"], ["x", "1,234.5"], ["y", 2.25]]), name="a.xlsx")
    assert rows() == [("x", "1234.50"), ("y", "2.25")]


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), times), [text])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: values,
        lambda values: pa.ListArray.from_arrays([0, 0, len(values)], values),
        lambda values: pa.StructArray.from_arrays([values], ["inner"]),
    ],
    ids=["column", "list", "struct"],
)
def test_a_parquet_dictionary_that_decodes_to_too_much_is_refused(load, wrap):
    content = parquet({"a": wrap(repeated("x" * 100_000, 25_000))}, store_schema=False, write_statistics=False)
    assert len(content) < 20_000
    assert "decodes to more than 2 GB" in load(content, name="a.parquet", code=1).text


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["x" * 10_000] * 200, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (pa.array([b"x" * 10_000] * 200, pa.binary(10_000)), {}),
        ([0] * 200_000, {}),
        (["x" * 60] * 20_000, {"row_group_size": 5_000}),
        ([{"k" * 1_000: 0}] * 2_000, {}),
    ],
    ids=["shared prefixes", "fixed width", "runs", "short texts", "long keys"],
)
def test_every_way_of_storing_a_parquet_value_once_counts_in_full(load, values, options, monkeypatch):
    monkeypatch.setattr(parquet_reader, "ALWAYS_DECODED", 1_000_000)
    monkeypatch.setattr(parquet_reader, "HIGHEST_DECODED_RATIO", 10)
    assert "decodes to more than" in load(parquet({"a": values}, **options), name="a.parquet", code=1).text


def test_long_repeated_parquet_texts_are_read_a_few_at_a_time(load, project, monkeypatch):
    sizes, text = [], parquet_reader.as_text
    monkeypatch.setattr(parquet_reader, "as_text", lambda values: sizes.append(values.nbytes) or text(values))
    load(parquet({"a": repeated("x" * 100_000, 400)}, store_schema=False), name="a.parquet")
    assert project.sql("select count(*), min(length(a)) from t") == [(400, 100_000)]
    assert 0 < max(sizes) < 20_000_000


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", b"a\n1\n", ["--sheet", "Sales"]),
        ("a.csv.gz", gzip.compress(b"a\n1\n"), ["--member", "a.csv"]),
        ("a.zip", zipped({"a.csv": "a\n1\n"}), ["--records", "data"]),
        ("a.json", b'[{"a": 1}]', ["--skip-rows", "1"]),
        ("a.json", b'[{"a": 1}]', ["--no-header"]),
        ("a.parquet", parquet({"a": [1]}), ["--encoding", "cp1252"]),
        ("a.xlsx", workbook([["a"], [1]]), ["--delimiter", ";"]),
        ("a.xlsx", workbook([["a"], [1]]), ["--no-quotes"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_key_of_another_format_is_refused(load, name, content, options):
    key = options[0].removeprefix("--").removeprefix("no-").replace("-", "_")
    assert f'{name}: "{key}" is only for' in load(content, *options, name=name, code=1).text


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("pattern: '*.CSV.gz', sheet: a", 2),
        ("pattern: '*', format: json, delimiter: ';'", 2),
        ("pattern: '*.xlsx', member: a", 2),
        ("pattern: '*.zip', member: a, sheet: a", 0),
        ("pattern: '*.csv', format: json, records: a", 0),
        ("pattern: '*.csv*', member: a", 0),
    ],
)
def test_validate_knows_a_key_of_another_format_by_the_pattern(inbox, keys, code):
    inbox.pipeline(f"tasks:\n  l:\n    load: {{stage: inbox, table: t, {keys}}}")
    assert ("is only for" in inbox.cli("validate", code=code).text) == bool(code)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", b'[{"a": 1}]'), ("a.jsonl", b'{"a": 1}\n'), ("a.xlsx", workbook([["a"], [1]]))],
    ids=["json", "jsonl", "xlsx"],
)
def test_a_reader_that_works_ahead_of_its_first_rows_notices_a_stop(project, name, content):
    (stop := Stop()).request("cancelled")
    source = InputFile(project.write(name, content), name, 0, Load(table="t"), project.root, {}, stop)
    with pytest.raises(Stopped):
        next(read_file(source))


@pytest.mark.parametrize("typed", ["−20.25", "(20.25)", "20.25-"])
def test_a_negative_typed_as_text_joins_the_stored_numbers(load, rows, typed):
    load(workbook([["a", "b"], ["x", 1234.5], ["y", typed]]), name="a.xlsx")
    assert rows() == [("x", "1234.50"), ("y", "-20.25")]


def test_a_typed_number_that_keeps_stored_ones_from_being_numbers_is_named(load):
    content = workbook([["a", "b"], ["x", 1.234], ["y", 2], ["z", "1,5"]])
    assert "a.xlsx:4: '1,5' is not a number" in load(content, name="a.xlsx").err


def test_a_parquet_file_with_a_text_column_and_no_rows_loads(load, rows, types):
    load(parquet({"a": pa.array([], pa.string())}), name="a.parquet")
    assert rows() == [] and types()["a"] == "VARCHAR"


@pytest.mark.parametrize(("other", "loaded"), [('""', None), ('"2"', "2.000")])
def test_a_json_number_has_a_decimal_point_whatever_stands_beside_it(load, rows, other, loaded):
    load(f'[{{"a": 2.500}}, {{"a": {other}}}]', "--decimal", ",", "--column", "a=decimal(9,3)", name="a.json")
    assert rows() == [("2.500",), (loaded,)]


@pytest.mark.parametrize(("cells", "loaded"), [([5, "1.234"], [5, 1234]), ([1.234, "5"], ["1.234", "5.000"])])
def test_decimal_is_for_typed_numbers_and_not_for_stored_ones(load, rows, cells, loaded):
    load(workbook([["a", "b"], *(["x", cell] for cell in cells)]), "--decimal", ",", name="a.xlsx")
    assert [b for _, b in rows()] == loaded
