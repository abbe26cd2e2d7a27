"""Pipelines on a database that milkrun only reads."""

import pytest
from docs.pages import blocks, page
from support.project import read_csv

SHOP = """create table orders (id integer, shop varchar(9), amount decimal(9,2), day date);
insert into orders values (1, 'north', 10.50, '2024-03-01'), (2, 'south', 0.25, '2024-03-01'),
    (3, 'north', 1, '2024-03-02');
create table shops (shop varchar(9), email varchar(40));
insert into shops values ('north', 'n@example.com'), ('south', 's@example.com')"""


@pytest.fixture
def alone(project, read_only_database):
    read_only_database.run(SHOP)
    project.settings(f"warehouses: {{default: {read_only_database.yaml}}}")
    return read_only_database


@pytest.fixture
def ops(project, read_only_database):
    read_only_database.run(SHOP)
    project.settings(f"warehouses: {{default: {{type: duckdb}}, ops: {read_only_database.yaml}}}")
    return read_only_database


def attachments(project):
    return {
        message["To"]: next(message.iter_attachments()).get_payload(decode=True).decode("utf-8-sig").split()
        for message in project.outbox()
    }


def test_a_team_with_no_warehouse_mails_a_query(project, alone):
    project.pipeline("""
        dialect: snowflake
        tasks:
          ready: {wait: {sql: select count(*) > 0 from orders}}
          look: {after: ready, sql: select 1; select 2}
          sales:
            after: look
            when: exists (select 1 from orders where day = {{ run.date }})
            report:
              query: select id, amount, day from orders where day = {{ run.date }} order by id desc
              send: {to: boss@example.com}
          never: {when: "1 = 0", report: {query: select 1}}
    """)
    assert "cannot read" not in project.cli("validate").text
    statuses = project.run("--date", "2024-03-01").statuses
    assert statuses == {"ready": "succeeded", "look": "succeeded", "sales": "succeeded", "never": "skipped"}
    assert attachments(project) == {"boss@example.com": ["id,amount,day", "2,0.25,2024-03-01", "1,10.50,2024-03-01"]}
    assert not list(project.root.rglob("*.duckdb"))
    assert "milkrun only reads it" in project.cli("doctor").text
    assert "only reads" in project.cli("doctor", "--deep", code=2).text


@pytest.mark.parametrize("condition", ["true", "false"])
def test_a_burst_gives_each_recipient_their_rows(project, alone, condition):
    project.pipeline(f"""
        tasks:
          sales:
            report:
              query: select 5 + id % 2 as k, id from orders where {condition} order by id
              burst: {{by: k, recipients: "select case shop when 'north' then 6 else 5 end as k, email from shops"}}
              if_empty: skip
              send: {{to: "{{{{ row.email }}}}"}}
    """)
    project.run()
    expected = {"n@example.com": ["k,id", "6,1", "6,3"], "s@example.com": ["k,id", "5,2"]}
    assert attachments(project) == (expected if condition == "true" else {})


def test_milkrun_sql_prints_and_exports_but_does_not_write(project, alone):
    assert project.sql("select id, amount, day from orders where id = 1") == [(1, "10.50", "2024-03-01")]
    project.cli("sql", "select shop from shops order by shop desc", "--output", project.root / "shops.csv")
    assert read_csv(project.root / "shops.csv") == [["shop"], ["south"], ["north"]]
    assert "never changes" in project.cli("sql", "delete from orders", code=1).text
    assert project.sql("select count(*) from orders") == [(3,)]


def test_a_sum_that_is_declared_too_wide_stays_a_number(project, mysql_source):
    import pyarrow.parquet as pq

    mysql_source.run("create table t (n decimal(30,2)); insert into t values (1.5), (-3)")
    project.settings(f"warehouses: {{default: {mysql_source.yaml}}}")
    project.cli("sql", f"select sum(n), sum(n) * 1{'0' * 40} from t", "--output", project.root / "t.parquet")
    assert [str(each.type) for each in pq.read_schema(project.root / "t.parquet")] == ["decimal128(38, 2)", "string"]


def test_a_task_takes_its_rows_and_its_condition_from_another_warehouse(project, ops):
    project.sql("create table seen (n integer, shop text)")
    project.pipeline("""
        tasks:
          each:
            for_each: {warehouse: ops, query: select shop from shops order by shop desc}
            when: {warehouse: ops, sql: "select count(*) > 0 from orders where shop = {{ row.shop }} and amount > 1"}
            sql: insert into seen select count(*), {{ row.shop }} from seen
          listed: {for_each: {shop: west}, after: each, sql: "insert into seen values (9, {{ row.shop }})"}
    """)
    project.run()
    assert project.sql("select * from seen order by n") == [(0, "north"), (9, "west")]


def test_a_report_waits_for_a_change_in_the_database(project, ops):
    project.pipeline("""
        tasks:
          news: {when: {warehouse: ops, changed: orders}, report: {query: select 1, send: {to: a@example.com}}}
    """)
    assert project.run("--date", "2024-03-01").statuses == {"news": "succeeded"}
    assert project.run("--date", "2024-03-02").statuses == {"news": "skipped"}
    ops.run("update orders set amount = 0.26 where id = 2")
    assert project.run("--date", "2024-03-03").statuses == {"news": "succeeded"}


def test_a_copy_is_reconciled_with_the_database(project, ops):
    project.sql("create table totals as select * from (values ('north', 11.50), ('south', 0.25)) t (shop, total)")
    project.pipeline("""
        tasks:
          same:
            check:
              rules:
                - reconcile:
                    left: {warehouse: ops, query: "select shop, sum(amount) as total from orders group by shop"}
                    right: select * from totals
                    key: shop
    """)
    project.run()
    ops.run("update orders set amount = 0.26 where id = 2")
    assert "1 different" in project.run(code=1).text


def test_json_bytes_and_wide_sums_are_reconciled(project, mysql_source):
    mysql_source.run(
        """create table t (id int, j json, b blob, n decimal(30,2)); insert into t values (1, '{"a":1}', x'ff', 1.5)"""
    )
    project.settings(f"warehouses: {{default: {{type: duckdb}}, ops: {mysql_source.yaml}}}")
    project.write("left.sql", "select id, j, b, (select sum(n) from t) as n from t")
    project.write("right.sql", "select 1 as id, {a: 1} as j, unhex('ff') as b, 1.5 as n")
    project.pipeline("""
        tasks:
          same: {check: {rules: [reconcile: {left: {warehouse: ops, query: left.sql}, right: right.sql, key: id}]}}
    """)
    project.run()


@pytest.fixture
def unconnected(project):
    project.settings("warehouses: {default: {type: duckdb}, ops: {type: mysql, url: '${OPS_URL}'}}")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("sql: 'select 1; update t set a = {{ run.date }}'", "`update t set a = {{ … }}` is not a query"),
        ("sql: replace into t values (1)", "never changes a mysql"),
        ("report: {query: select 1 into outfile 'x'}", "never changes a mysql"),
        ("load: {stage: reports, pattern: a.csv, table: t}", 'only reads the mysql database "ops", and a load writes'),
        ("check: {table: t, rules: [{not_null: a, into: bad}]}", "a check stores its results"),
        ("profile: {table: t, into: metrics}", "a profile stores its results"),
        ("report: {query: select 1}, when: {warehouse: ops}", "one of these keys is needed here: changed, sql"),
        ("report: {query: select 1}, for_each: {warehouse: opz, query: select 1}", 'did you mean "ops"'),
        ("report: {query: select 1}, for_each: {warehouse: ops, sql: select 1}", 'did you mean "query"'),
        ("report: {query: select curdate()}", "curdate() is the day on which"),
    ],
)
def test_validate_refuses_what_cannot_run_there(project, unconnected, keys, message):
    project.pipeline(f"tasks: {{t: {{warehouse: ops, {keys}}}}}")
    assert message in project.cli("validate", code=2).text


def test_each_text_is_validated_in_the_dialect_of_its_warehouse(project, unconnected):
    project.write("mysql.sql", "select `a;b`, 'it\\'s' from t # it's fine")
    pipeline = """
        tasks:
          t: {for_each: {query: mysql.sql, warehouse: ops}, when: {sql: mysql.sql, warehouse: ops}, sql: select 1}
    """
    project.pipeline(pipeline)
    project.cli("validate")
    project.pipeline(pipeline.replace("warehouse: ops", "warehouse: default"))
    assert "mysql.sql:1" in project.cli("validate", code=2).text


def test_the_examples_in_the_docs_run(project, mysql_source):
    _, _, alone, report, beside = (block.text for block in blocks(page("how-to/databases.md")))
    mysql_source.run(
        f"""{SHOP}; create table closings as select day from orders; create table maintenance (n int);
        create table exported_tables as select 'orders' as name"""
    )
    project.settings(alone.replace("${OPS_URL}", mysql_source.keys["url"]))
    project.pipeline(report)
    project.run("--date", "2024-03-03")
    assert attachments(project) == {"finance@example.com": ["shop,total", "north,1.00"]}
    project.settings(f"warehouses: {{default: {{type: duckdb}}, ops: {mysql_source.yaml}}}")
    project.pipeline(beside)
    assert project.run().statuses == {"copy": "succeeded", "compare": "succeeded"}


@pytest.mark.parametrize("cursor", ["day", "id", "later"])
def test_an_incremental_copy_takes_new_rows_and_those_with_no_cursor(project, ops, cursor):
    project.pipeline(f"""
        tasks:
          copy:
            load:
              from: ops
              query: select id, amount, day, id + 1 as later from orders
              cursor: {cursor}
              lookback: 0
              table: orders
              mode: merge
              key: amount
    """)
    project.run("--date", "2024-03-03")
    ops.run("update orders set amount = 7 where id = 1")
    ops.run("insert into orders values (3, 'a', 2, '2024-03-02'), (null, 'b', 3, null)")
    project.run("--date", "2024-03-04")
    # The change to an old row lies before the cursor.
    assert project.sql("select amount from orders order by 1") == [
        ("0.25",),
        ("1.00",),
        ("2.00",),
        ("3.00",),
        ("10.50",),
    ]
