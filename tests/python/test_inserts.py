"""A function's INSERT adds its rows once in a run, as a sql task's does."""

import pytest

INSERTS = "for n in (1, 2): context.execute('insert into t values ({{ n }})', n=n, warehouse=context.params.at)"
REFUSED = "was rolled back: this run has inserted into"


@pytest.fixture
def step(project):
    """Makes the lines a task's function, with an empty table t in the warehouse `at`."""

    def write(*lines, keys="", at="default"):
        project.settings("warehouses: {default: {type: duckdb}, other: {type: duckdb, path: other.duckdb}}")
        project.cli("sql", "create table t (n int)", "--warehouse", at)
        project.write("steps.py", "\n    ".join(["def step(context):", *lines]))
        project.pipeline(f"params: {{at: {at}}}\ntasks:\n  t: {{python: 'steps:step', {keys}}}")

    return write


def run(project, day="2024-01-02", code=0):
    return project.run("--date", day, code=code).json["tasks"]["t"]


@pytest.mark.parametrize("at", ["default", "other"])
def test_a_rerun_inserts_nothing_until_the_table_is_empty_and_another_date_does(project, step, at):
    def rows():
        return len(project.cli("sql", "select n from t", "--warehouse", at, "--json").json)

    step(INSERTS, at=at)
    run(project)
    error = run(project, code=1)["error"]
    assert REFUSED in error and "steps.py:2" in error and "repeatable: false" not in error
    assert rows() == 2
    project.cli("sql", "delete from t", "--warehouse", at)
    run(project)
    assert rows() == 2
    run(project, "2024-01-03")
    assert rows() == 4


def test_a_retry_does_not_insert_what_the_failed_try_has_committed(project, step):
    step("context.execute('insert into t select 1 where false')", INSERTS, "1 / 0", keys="retries: 1, retry_delay: 0s")
    assert REFUSED in run(project, code=1)["error"]
    assert project.sql("select n from t order by n") == [(1,), (2,)]


def test_a_query_or_a_delete_that_was_rolled_back_guards_nothing(project, step):
    failing = "try: context.execute('delete from t; select missing')", "except Exception: pass"
    step("context.query('select count(*) from t')", *failing, INSERTS)
    run(project)
    assert REFUSED in run(project, code=1)["error"]


@pytest.mark.parametrize(
    ("first", "keys", "rows"),
    [
        ("context.execute('delete from t where n in (1, 2)')", "", 3),
        ("pass", "repeatable: true", 5),
    ],
)
def test_a_function_that_deletes_first_or_is_repeatable_may_run_again(project, step, first, keys, rows):
    step(first, INSERTS, keys=keys)
    project.sql("insert into t values (0)")
    run(project)
    run(project)
    assert project.sql("select count(*) from t") == [(rows,)]
