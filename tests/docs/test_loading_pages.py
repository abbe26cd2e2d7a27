"""The pipelines on the pages about loading are run as they stand."""

import pytest
from docs.pages import blocks, page

SOURCE = """
create table customers (id int, name text, tier text, last_login date, updated_at timestamp);
insert into customers values (1, 'Ann', 'gold', '2024-01-01', '2024-01-01 10:00');
create table order_lines as select 1 as order_id, 1 as line, timestamp '2024-01-01 10:00' as changed;
create table countries as select 'fr' as code
"""
SALES = """
create schema raw;
create table raw.sales as select date '2024-03-01' as sold_on, shop, 2.50 as amount from (values ('a'), ('b')) t(shop)
"""
PIPELINES = {
    f"{name}-{number}": block.text
    for name in ("incremental-loads", "upserts", "scd-type-2", "write-audit-publish")
    for number, block in enumerate(blocks(page(f"how-to/{name}.md")))
    if block.language == "yaml"
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_fills_its_tables(project, name):
    project.settings("warehouses: {default: {}, ops: {path: ops.duckdb}}\nstages: {inbox: {url: inbox}}")
    project.write("inbox/products_2024-03-01.csv", "sku,name\n1,milk\n")
    project.write("source.sql", SOURCE)
    project.write("sales.sql", SALES)
    project.pipeline("tasks: {a: {sql: source.sql, warehouse: ops}, b: {sql: sales.sql}}", "seed")
    project.cli("run", "seed")
    project.pipeline(PIPELINES[name])

    for _ in range(2):
        project.run("--at", "2024-03-02T06:00" if "0 6 " in PIPELINES[name] else "2024-03-02T05:00")

    tables = project.sql("select distinct table_name from milkrun.batches")
    assert tables
    for (table,) in tables:
        assert project.sql(f"select count(*) from {table}") == [(2 if table == "mart.daily" else 1,)]
