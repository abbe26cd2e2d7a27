"""MySQL's types, zones and connections, on a real MariaDB."""

import ssl
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import trustme
from support.databases import Database
from support.mariadb_server import running_mariadb

from milkrun.core.errors import MilkrunError

WIDE = "1234567890" * 4 + ".12345"
TYPES = [
    ("tinyint", ["-128", "127"], pa.int64(), [-128, 127]),
    ("tinyint unsigned", ["255"], pa.int64(), [255]),
    ("smallint", ["-32768"], pa.int64(), [-32768]),
    ("mediumint", ["-8388608"], pa.int64(), [-8388608]),
    ("int unsigned", ["4294967295"], pa.int64(), [4294967295]),
    ("int(5) zerofill", ["42"], pa.int64(), [42]),
    ("bigint", [str(-(2**63)), str(2**63 - 1)], pa.int64(), [-(2**63), 2**63 - 1]),
    ("bigint unsigned", [str(2**64 - 1)], pa.decimal128(20, 0), [Decimal(2**64 - 1)]),
    ("year", ["2024"], pa.int64(), [2024]),
    ("bit(1)", ["1", "0"], pa.int64(), [1, 0]),
    ("bit(12)", ["b'100000110001'"], pa.int64(), [2097]),
    ("bit(64)", [str(2**64 - 1)], pa.decimal128(20, 0), [Decimal(2**64 - 1)]),
    ("decimal(5,2)", ["-999.99", "0.1"], pa.decimal128(5, 2), [Decimal("-999.99"), Decimal("0.10")]),
    ("decimal(5,2) zerofill", ["1.5"], pa.decimal128(5, 2), [Decimal("1.50")]),
    ("decimal(38,0)", ["9" * 38], pa.decimal128(38, 0), [Decimal("9" * 38)]),
    ("decimal(65,5)", [WIDE], pa.string(), [WIDE]),
    ("float", ["0.1", "1234567.5"], pa.float64(), [0.1, 1234567.5]),
    ("double", ["0.1e0 + 0.2e0", "-1.7976931348623157e308"], pa.float64(), [0.1 + 0.2, -1.7976931348623157e308]),
    ("date", ["'0001-01-01'", "'9999-12-31'", "'0000-00-00'"], pa.date32(), [date.min, date.max, None]),
    (
        "datetime(6)",
        ["'2024-02-29'", "'1969-12-31 23:59:59'", "'9999-12-31 23:59:59.999999'", "'0000-00-00'"],
        pa.timestamp("us"),
        [datetime(2024, 2, 29), datetime(1969, 12, 31, 23, 59, 59), datetime.max, None],
    ),
    (
        "timestamp(3) null",  # The server's zone is +05:30.
        ["'2024-07-01 12:00:00.250'", "'0000-00-00'"],
        pa.timestamp("us", "UTC"),
        [datetime(2024, 7, 1, 6, 30, 0, 250000, UTC), None],
    ),
    ("time(6)", ["'838:59:59'", "'-00:00:01.5'", "0"], pa.string(), ["838:59:59", "-00:00:01.5", "00:00:00"]),
    ("varchar(9)", ["''", "'NULL'", "'🥛 \\0'"], pa.string(), ["", "NULL", "🥛 \0"]),
    ("varchar(9) character set latin1", ["'é€'"], pa.string(), ["é€"]),
    ("varchar(9) collate utf8mb4_bin", ["'é'"], pa.string(), ["é"]),
    ("mediumtext", ["repeat('a', 251)", "repeat('b', 70000)"], pa.string(), ["a" * 251, "b" * 70000]),
    ("enum('', 'b')", ["''", "'b'"], pa.string(), ["", "b"]),
    ("set('a', 'b')", ["'b,a'", "''"], pa.string(), ["a,b", ""]),
    ("json", ["""'{"n": 1.10}'""", "'null'"], pa.string(), ['{"n": 1.10}', "null"]),
    ("varbinary(4)", ["x'00ff'", "''"], pa.binary(), [b"\0\xff", b""]),
    ("uuid", ["'123e4567-e89b-12d3-a456-426614174000'"], pa.string(), ["123e4567-e89b-12d3-a456-426614174000"]),
]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "Europe/Berlin", "Pacific/Kiritimati"])
def test_every_type_arrives_exactly(mysql_source, zone):
    def padded(values, filler):
        return [filler, *values, *[filler] * (4 - len(values))]

    rows = zip(range(5), *(padded(values, "null") for _, values, _, _ in TYPES), strict=True)
    mysql_source.run(
        f"create table t (id int primary key, {', '.join(f'c{at} {each[0]}' for at, each in enumerate(TYPES))});"
        f"insert into t values {', '.join('(' + ', '.join(map(str, row)) + ')' for row in rows)}"
    )
    table = mysql_source.streamed("select * from t order by id", zone)
    found = {each[0]: (table[f"c{at}"].type, table[f"c{at}"].to_pylist()) for at, each in enumerate(TYPES)}
    assert found == {name: (arrow_type, padded(values, None)) for name, _, arrow_type, values in TYPES}
    assert mysql_source.streamed("select * from t where id < 0", zone).schema == table.schema


def test_columns_are_described_without_running_the_query(mysql_source):
    mysql_source.run("create table t (j json, l longtext collate utf8mb4_bin, d decimal(65,5), b bit(8), span time)")
    with mysql_source.connect() as database:
        columns = database.columns_of("select t.*, sleep(600) as j from (select 1) one left join t on true")
    assert [(name, its.kind) for name, its in columns] == [
        ("j", "nested"), ("l", "text"), ("d", "decimal"), ("b", "integer"), ("span", "other"), ("j", "integer"),
    ]  # fmt: skip


def test_bits_keep_their_value_through_expressions(mysql_source):
    mysql_source.run("create table t (b bit(8)); insert into t values (49), (200)")
    for query in (
        "select max(b) from t",
        "select coalesce(b, b) from t where b = 200",
        "select * from (select max(b) from t) m",
        "select (select b from t where b = 200)",
        "select b from t where b = 200 union all select b from t where b = 0",
        "select max(b) from t group by b order by 1 desc limit 1",
        "select max(b) over () from t limit 1",
        "select if(b > 0, b, null) from t where b = 200",
    ):
        assert mysql_source.streamed(query)[0].to_pylist() == [200], query
    assert mysql_source.streamed("select b from t union all select b from t")[0].to_pylist() == [49, 200] * 2


@pytest.mark.parametrize("value", ["2024-00-15", "2024-02-00", "0000-01-01"])
def test_a_date_that_is_partly_zero_is_an_error_that_names_it(mysql_source, value):
    mysql_source.run(f"create table t (born date); insert into t values ('{value}')")
    with pytest.raises(MilkrunError, match=f'"born" holds {value}, which is no date'):
        mysql_source.streamed("select * from t")
    assert mysql_source.streamed("select cast(born as char) from t")[0].to_pylist() == [value]
    assert mysql_source.streamed("select born + interval 0 day from t")[0].to_pylist() == [None]


def test_a_result_that_the_server_cuts_short_is_an_error(mysql_source):
    long_list = "select length(group_concat(seq)) from seq_1_to_300000"
    assert mysql_source.streamed(long_list)[0].to_pylist() == [len(",".join(map(str, range(1, 300001))))]
    with pytest.raises(MilkrunError, match="cut the result short"):
        mysql_source.streamed("select repeat('a', seq * 100000000) from seq_1_to_1")
    with pytest.raises(MilkrunError, match="cut the result short"):
        mysql_source.streamed(
            "with recursive n (i) as (select 1 union select i + 1 from n where i < 5000) select * from n"
        )


def test_other_warnings_do_not_hide_that_a_result_was_cut_short(mysql_source):
    counting = "with recursive n (i) as (select 1 union select i + 1 from n where i + '0x' < 5000) select * from n"
    with pytest.raises(MilkrunError, match="cut the result short"):
        mysql_source.streamed(counting)
    warned = "select concat(seq, 'x') + 0, {} from seq_1_to_70000"
    with pytest.raises(MilkrunError, match=r"more warnings than the server keeps.*Truncated incorrect"):
        mysql_source.streamed(warned.format("repeat('a', if(seq = 70000, 100000000, 1))"))
    assert len(mysql_source.streamed(warned.format("1"))) == 70000


def test_a_server_without_zone_tables_refuses_what_would_be_an_hour_off(mysql_source):
    mysql_source.run(
        """create table t (paid_at timestamp, due datetime, seconds int); create view plain as select * from t;
        create view days as select date(paid_at) as day from t; create view outer_days as select * from days"""
    )
    for query in (
        "select date(paid_at) from t",
        "select 1 from plain where paid_at >= '2024-07-01'",
        "select from_unixtime(seconds) from t",
        "select unix_timestamp(due) from t",
        "select * from outer_days",
    ):
        with pytest.raises(MilkrunError, match="does not know the time zone Europe/Berlin"):
            mysql_source.streamed(query, "Europe/Berlin")
        mysql_source.streamed(query, "Asia/Tokyo")
    harmless = (
        "select paid_at, unix_timestamp(paid_at), unix_timestamp(), date(due) from plain where paid_at is not null"
    )
    mysql_source.streamed(harmless, "Europe/Berlin")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://root:hun/ter2@127.0.0.1:{port}/mysql", "not a MySQL URL"),
        ("mysql://root:hunter2@127.0.0.1:{port}/mysql", "Access denied"),
        ("mysql://root@127.0.0.1:{port}/absent", "Unknown database"),
        ("mysql://root@127.0.0.1:{port}/mysql?sslmode=required", 'did you mean "ssl_mode"'),
        ("mysql://root@127.0.0.1:{port}/mysql?ssl_mode=required", "SSL is required"),
    ],
)
def test_a_url_that_does_not_work_is_explained(project, mariadb, url, message):
    project.settings(f'warehouses: {{default: {{type: mysql, url: "{url.format(port=mariadb.port)}"}}}}')
    text = project.cli("doctor", code=1).text
    assert message in text
    assert "ter2" not in text


@pytest.fixture(scope="module")
def special(mariadb, tmp_path_factory):
    """A server with TLS, large packets, and modes that change how SQL is read."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    options = [f"--ssl-cert={folder}/server.pem", f"--ssl-key={folder}/server.pem", "--max-allowed-packet=64M"]
    with running_mariadb(*options, "--sql-mode=NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH") as server:
        server.run("set global sql_select_limit = 1")
        with server.new_database() as database:
            yield Database(database.keys, database.run), folder


def test_tls_is_used_where_offered_and_verified_when_asked(special):
    source, folder = special

    def login(options):
        with source._replace(keys=source.keys | {"url": source.keys["url"] + options}).connect() as database:
            return database.describe_login()

    assert "with TLS" in login("")
    assert "with TLS" in login(f"?ssl_ca={folder}/ca.pem")
    assert "without TLS" in login("?ssl_mode=disabled")
    with pytest.raises(MilkrunError, match="certificate verify failed") as refusal:
        login(f"?ssl_ca={folder}/other.pem")
    assert isinstance(refusal.value.__cause__.original_exception, ssl.SSLError)
    assert not refusal.value.retryable


def test_the_servers_defaults_change_no_value_and_drop_no_row(special):
    source, _ = special
    source.run("create table modes (c char(5)); insert into modes values ('a'), ('b')")
    with source.connect() as database:
        query = f"select c, {database.dialect.literal(chr(92) + chr(39))} from modes"
        assert database.fetch(query).rows == [("a", "\\'"), ("b", "\\'")]


@pytest.mark.parametrize("size", [2**24 - 15, 2**24 + 5, 2**25 + 5])  # The first fills a packet exactly.
def test_a_row_may_span_packets(special, size):
    table = special[0].streamed(f"select cast(seq as signed), repeat('x', if(seq = 1, 1, {size})) from seq_1_to_3")
    assert table[0].to_pylist() == [1, 2, 3]
    assert [(len(each), each.strip("x")) for each in table[1].to_pylist()] == [(1, ""), (size, ""), (size, "")]


def test_the_hour_that_the_clocks_repeat_keeps_both_moments(special):
    source, _ = special
    changes = {1711846800: 1, 1729990800: 0}  # Those of 2024.
    source.run(
        "insert into mysql.time_zone values (1, 'N'); insert into mysql.time_zone_name values ('Europe/Berlin', 1);"
        "insert into mysql.time_zone_transition_type values (1, 0, 3600, 0, 'CET'), (1, 1, 7200, 1, 'CEST');"
        f"insert into mysql.time_zone_transition values {', '.join(str((1, *each)) for each in changes.items())};"
        "create table t (id int, paid_at timestamp); set time_zone = '+00:00';"
        "insert into t values (1, '2024-10-27 00:30'), (2, '2024-10-27 01:30'), (3, '2024-07-01 22:30')"
    )
    first, second = (datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1))
    table = source.streamed("select paid_at, id, id, date(paid_at) from t order by 2 desc", "Europe/Berlin")
    assert table.column_names == ["paid_at", "id", "id", "date(paid_at)"]
    assert table[0].to_pylist()[1:] == [second, first]
    assert table[3].to_pylist()[0] == date(2024, 7, 2)
    with source.connect("Europe/Berlin") as database:
        for lowest in (first, second):
            recent = database.rows_since("select * from t", database.columns_of("select * from t")[1], lowest)
            assert sorted(row[0] for row in database.fetch(recent).rows) == [1, 2]
