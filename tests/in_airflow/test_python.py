"""Python functions under a real Airflow that does not have milkrun."""

import pytest


@pytest.mark.parametrize("bare", ["3.4.1"], indirect=True)
def test_a_function_is_a_source_and_a_task_and_reads_airflows_secrets(bare, project):
    bare.export("--secret", "KEY={{ var.value.plain }}")
    bare.variables["AIRFLOW_VAR_PLAIN"] = "unmasked-by-airflow-5512"
    project.write(
        "steps.py",
        """
        def rows(context):
            yield {"length": len(context.secret("KEY"))}

        def look(context):
            print("saw", context.query("from t")[0].length, context.secret("KEY"))
            1 / 0
        """,
    )
    project.pipeline(
        "tasks: {fill: {load: {python: 'steps:rows', table: t}}, look: {after: fill, python: 'steps:look'}}"
    )

    log = bare.call("airflow", "dags", "test", "p", code=1)

    assert (bare.states()["fill"], bare.states()["look"]) == ("success", "failed")
    assert "saw 24 ${KEY}" in log and "ZeroDivisionError at steps.py:6" in log
