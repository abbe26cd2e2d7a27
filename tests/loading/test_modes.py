MERGE = ("--mode", "merge", "--key", "ID")


def test_columns_match_by_name_and_new_ones_are_added(project, load):
    load("a,b\n1,x\n")
    load("c,B,A\ntrue,y,2\n", name="b.csv")
    assert 'no values for "b", "c" in c.csv' in load("a\n3\n", name="c.csv").err
    assert project.sql("select a, b, c, _file from t order by a") == [
        (1, "x", None, "a.csv"),
        (2, "y", True, "b.csv"),
        (3, None, None, "c.csv"),
    ]


def test_a_likely_rename_fails(load):
    load("id,amount\n1,2\n")
    assert 'lacks "amount" and brings "total"' in load("id,total\n1,2\n", name="b.csv", code=1).err


def test_replace_loads_every_time_and_keeps_the_rows_when_it_fails(project, load):
    load("x\n1\n", "--mode", "replace")
    load("x\n2\n", "--mode", "replace", name="b.csv")
    load("x\nbad\n", "--mode", "replace", name="c.csv", code=1)
    assert project.sql("select x from t") == [(2,)]
    project.sql("truncate t")
    load("x\n2\n", "--mode", "replace", name="b.csv")
    assert project.sql("select x from t") == [(2,)]


def test_in_a_merge_the_later_load_file_and_line_win(project, load):
    files = {"2.csv": "id,v\n1,c\n", "1.csv": "v,id\nb,1\nb,2\nb,3\nlast,2\n", "3.csv": "id,v,w\n4,d,1\n"}
    project.cli("load", *(project.write(name, text) for name, text in files.items()), "--table", "t", *MERGE)
    load("id,v\n3,a\n", *MERGE)
    assert project.sql("select id, v from t order by id") == [(1, "c"), (2, "last"), (3, "a"), (4, "d")]


def test_a_merge_takes_a_changed_file_and_leaves_other_columns_alone(project, load):
    project.sql("create table t (id int primary key, v text, note text default 'new')")
    load("id,v\n1,a\n", *MERGE)
    project.sql("update t set note = 'seen'")
    load("id,v\n1,b\n2,c\n", *MERGE)
    assert project.sql("from t order by id") == [(1, "b", "seen"), (2, "c", "new")]


def test_an_empty_key_is_a_bad_row(load):
    assert 'a.csv:3: the key column "id" is empty' in load("id,v\n1,a\n,b\n", *MERGE, code=1).err


def test_a_merge_needs_a_key(load):
    assert 'needs a "key"' in load("id\n1\n", "--mode", "merge", code=2).err


def test_staging_feeds_a_dimension_over_three_days_and_stops_when_a_file_is_missing(inbox):
    inbox.sql("create table dim (id bigint, city text, since date)")
    inbox.pipeline("""
        schedule: "0 6 * * *"
        tasks:
          stage:
            load: {stage: inbox, pattern: "customers_{{ run.date }}.csv", table: staging.customers}
          update:
            after: stage
            sql: |
              update dim set city = s.city, since = {{ run.date }}
              from staging.customers s where s.id = dim.id and s.city <> dim.city
          insert:
            after: update
            sql: |
              insert into dim select id, city, {{ run.date }} from staging.customers
              where id not in (select id from dim)
          truncate:
            after: insert
            sql: truncate staging.customers
    """)
    for day, rows in enumerate(["1,Oslo\n2,Pune\n", "2,Lima\n3,Kobe\n", "1,Oslo\n3,Graz\n4,Cork\n"], 1):
        inbox.write(f"inbox/customers_2024-03-0{day}.csv", "id,city\n" + rows)
        inbox.run("--date", f"2024-03-0{day}")
    inbox.run("--date", "2024-03-02")
    missing = inbox.run("--date", "2024-03-04", code=1)
    assert missing.statuses == {"stage": "failed", "update": "held", "insert": "held", "truncate": "held"}
    assert "customers_2024-03-04.csv" in missing.text
    assert inbox.sql("from dim order by id") == [
        (1, "Oslo", "2024-03-01"),
        (2, "Lima", "2024-03-02"),
        (3, "Graz", "2024-03-03"),
        (4, "Cork", "2024-03-03"),
    ]
