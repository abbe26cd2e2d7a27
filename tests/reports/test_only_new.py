"""`only_new`: each row reaches each recipient once."""

import pytest
from support.mail import attached_rows
from support.project import read_csv

from milkrun.delivery import dispatch

A, B, C = "a@example.com", "b@example.com", "c@example.com"


def pipeline(keys="only_new: {key: id}", send=f"{{to: [{A}, {B}]}}", query="query: from t order by id", task="r"):
    lines = "".join(f"      {line}\n" for line in [query, *keys.split("\n"), "if_empty: skip", f"send: {send}"])
    return f"schedule: daily\ntasks:\n  {task}:\n    report:\n{lines}"


def day(number):
    return "--date", f"2024-03-{number:02}"


def ids(smtp, address):
    """Of each mail."""
    return [[int(row["id"]) for row in attached_rows(message)] for message in smtp.mail_to(address)]


@pytest.fixture
def p(project, smtp, monkeypatch):
    monkeypatch.setattr(dispatch, "PAUSES_BEFORE_ANOTHER_TRY", ())
    project.settings(smtp.settings())
    project.sql("create table t as from (values (1, 'x', 10), (2, 'y', 20)) as t(id, shop, amount)")
    project.pipeline(pipeline())
    return project


def add(p, row_id, shop="x"):
    p.sql(f"insert into t values ({row_id}, '{shop}', {row_id * 10})")


def test_the_first_run_sends_all_and_later_ones_what_is_new(p, smtp):
    p.run(*day(1))
    p.run(*day(2))
    add(p, 3)
    p.sql("update t set amount = 0")
    p.run(*day(3))
    for number in (3, 2, 1):
        p.run(*day(number))
    assert ids(smtp, A) == ids(smtp, B) == [[1, 2], [3]]
    assert len(smtp.received) == 2


def test_whoever_missed_a_mail_gets_its_rows_with_the_next_and_not_again(p, smtp):
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    add(p, 3)
    p.run(*day(2))
    p.cli("retry", "p", *day(1))
    p.cli("send", "p", *day(1))
    p.run(*day(1))
    p.run(*day(2))
    add(p, 4)
    p.run(*day(3))
    assert ids(smtp, A) == [[1, 2], [3], [4]]
    assert ids(smtp, B) == [[1, 2, 3], [4]]
    assert sorted(smtp.received[-1][0]) == [A, B]
    assert {part.get_filename() for _, message in smtp.received for part in message.iter_attachments()} == {"r.csv"}


def test_a_withheld_report_loses_no_row(p, smtp):
    p.run(*day(1), "--no-send")
    add(p, 3)
    p.run(*day(2))
    p.cli("send", "p", *day(1))
    assert ids(smtp, A) == [[1, 2, 3]]


def test_a_stored_report_that_another_has_partly_overtaken_is_not_sent(p, smtp):
    p.run(*day(1), "--no-send")
    add(p, 3)
    p.run(*day(2), "--no-send")
    p.cli("send", "p", *day(1))
    assert "some of these rows, and they lack 1" in p.cli("send", "p", *day(2), code=1).text
    p.cli("send", "p", *day(2), "--to", B)
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2], [3]]
    assert ids(smtp, B) == [[1, 2], [1, 2, 3]]


def test_a_row_that_only_a_rerun_found_goes_with_the_next_run(p, smtp):
    p.run(*day(1))
    add(p, 3)
    assert "New rows go with the next run" in p.run(*day(1)).text
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2], [3]]


def test_a_mail_that_may_have_arrived_is_not_repeated(p, smtp):
    p.pipeline(pipeline(send=f"{{to: {A}}}"))
    smtp.after_data[A].append(smtp.DROP)
    assert "unknown" in p.run(*day(1), code=1).text
    add(p, 3)
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2], [3]]


def test_a_new_recipient_gets_everything(p, smtp):
    p.run(*day(1))
    add(p, 3)
    p.pipeline(pipeline(send=f"{{to: [{C}, {A}]}}"))
    p.run(*day(2))
    p.run(*day(2))
    assert (ids(smtp, A), ids(smtp, C)) == ([[1, 2], [3]], [[1, 2, 3]])


def test_what_went_to_an_outbox_is_still_new_to_the_real_recipient(p, smtp):
    p.settings("")
    p.run(*day(1))
    p.run(*day(2))
    assert len(p.outbox()) == 1
    p.settings(smtp.settings())
    p.run(*day(3))
    assert ids(smtp, A) == [[1, 2]]


def test_a_renamed_task_and_pipeline_remember(p, smtp):
    p.run(*day(1))
    add(p, 3)
    p.pipeline(pipeline(task="exceptions"))
    p.run(*day(2))
    add(p, 4)
    (p.root / "pipelines/p.yml").unlink()
    p.pipeline(pipeline(task="again"), name="q")
    p.cli("run", "q", *day(3))
    assert ids(smtp, A) == [[1, 2], [3], [4]]


def test_two_tasks_with_one_query_do_not_share_a_memory(p, smtp):
    p.run(*day(1))
    p.pipeline(pipeline(), name="q")
    p.cli("run", "q", *day(1))
    assert ids(smtp, A) == [[1, 2], [1, 2]]


def test_with_no_key_a_changed_or_repeated_row_is_new(p, smtp):
    p.pipeline(pipeline("only_new: true"))
    p.run(*day(1))
    add(p, 1)
    p.sql("alter table t alter amount type decimal(9, 2)")
    p.run(*day(2))
    p.sql("update t set amount = 21 where id = 2")
    p.run(*day(3))
    assert ids(smtp, A) == [[1, 2], [1], [2]]


def test_a_key_that_repeats_is_refused(p, smtp):
    add(p, 2)
    assert "two rows with id 2" in p.run(*day(1), code=1).text
    assert not smtp.received


def test_a_burst_with_a_shared_sheet_and_totals(p, smtp):
    p.sql(f"create table people as from (values ('x', '{A}'), ('x', '{C}'), ('y', '{B}')) as t(shop, email)")
    new, key = "{query: from t order by id, totals: [amount], inline: true}", "{query: select 99 as id, shared: true}"
    sheets = f"sheets: {{New: {new}, Key: {key}}}"
    burst = "only_new: {key: id}\nburst: {by: shop, recipients: from people}"
    p.pipeline(pipeline(burst, '{to: "{{ row.email }}"}', sheets))
    smtp.refusals[C].append("550 mailbox full")
    p.run(*day(1), code=1)
    add(p, 7)
    p.run(*day(2))
    assert [ids(smtp, each) for each in (A, B, C)] == [[[1, 99], [7, 99]], [[2, 99]], [[1, 7, 99]]]
    assert "80" in smtp.mail_to(C)[0].get_body("plain").get_content().split()
    add(p, 8, "z")
    assert 'whose shop is "z"' in p.run(*day(3), code=1).text.replace('\\"', '"')


def test_a_drop_in_a_dated_folder_is_one_recipient(p):
    p.settings("stages: {out: {url: out/}}")
    p.pipeline(pipeline(send='{stage: out, path: "in/{{ run.date }}"}'))
    p.run(*day(1))
    add(p, 3)
    p.run(*day(2))
    assert read_csv(p.root / "out/in/2024-03-02/r.csv")[1:] == [["3", "x", "30"]]


def test_on_postgres_with_its_state_there(project, smtp, postgres_url):
    warehouse = f'warehouses: {{default: {{type: postgres, url: "{postgres_url}"}}}}'
    project.settings(smtp.settings(), f'state: "{postgres_url}"', warehouse)
    project.sql("create table t as select 1 as id")
    project.pipeline(pipeline(query="sheets: {a: select * from t, b: select id + 10 as id from t}"))
    project.run(*day(1))
    project.sql("insert into t values (2)")
    project.run(*day(2))
    assert ids(smtp, A) == [[1, 11], [2, 12]]


def test_a_preview_shows_what_is_new_and_uses_none_of_it_up(p, smtp):
    p.run(*day(1))
    add(p, 3)
    p.cli("preview", "p", *day(2))
    assert read_csv(next((p.root / "preview").rglob("r.csv")))[1:] == [["3", "x", "30"]]
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2], [3]]


def test_a_version_that_was_built_before_its_rows_were_counted(p, smtp):
    p.pipeline(pipeline(keys="name: r"))
    p.run(*day(1), "--no-send")
    p.pipeline(pipeline())
    p.run(*day(1))
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2]]


def test_a_version_that_was_built_with_another_key(p, smtp):
    p.pipeline(pipeline("only_new: true"))
    p.run(*day(1), "--no-send")
    p.pipeline(pipeline())
    p.run(*day(1))
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2]]


def test_a_value_of_another_key_does_not_pass_for_sent(p, smtp):
    p.run(*day(1))
    p.sql("insert into t values (3, 'x', 1)")
    p.pipeline(pipeline("only_new: {key: amount}"))
    p.run(*day(2))
    assert ids(smtp, A) == [[1, 2], [1, 2, 3]]


def test_the_order_of_a_key_does_not_matter(p, smtp):
    for number, key in enumerate(["[id, shop]", "[SHOP, id]"], 1):
        p.pipeline(pipeline(f"only_new: {{key: {key}}}"))
        p.run(*day(number))
    assert ids(smtp, A) == [[1, 2]]


@pytest.mark.parametrize("name", ["p", "q"])
def test_a_rerun_after_a_rename_calls_for_no_empty_correction(p, smtp, name):
    p.pipeline(pipeline().replace("skip", "send"))
    p.run(*day(1))
    (p.root / "pipelines/p.yml").unlink()
    p.pipeline(pipeline(task="exceptions").replace("skip", "send"), name=name)
    assert "has changed" not in p.cli("run", name, *day(1)).text
    p.cli("send", name, *day(1), "--changed")
    assert ids(smtp, A) == [[1, 2]]


@pytest.mark.parametrize("has_params", [True, False])
def test_a_removed_twin_of_other_data_hides_no_row(p, smtp, has_params):
    """It is told from a former name by its params, or by having built the same run."""
    for name in "pq":
        p.pipeline(f"params: {{region: {name}}}\n" * has_params + pipeline(), name=name)
    p.run(*day(1))
    p.sql("delete from t where id = 2")
    p.cli("run", "q", *day(2 if has_params else 1))
    (p.root / "pipelines/p.yml").unlink()
    add(p, 2, "another")
    p.cli("run", "q", *day(3))
    assert ids(smtp, A)[-1] == [2]


def test_a_retry_of_what_a_later_run_has_brought_leaves_nothing_waiting(p, smtp):
    p.pipeline(pipeline(send=f"{{to: {A}}}"))
    smtp.refusals[A].append("550 mailbox full")
    p.run(*day(1), code=1)
    p.run(*day(2))
    assert "withheld" not in p.cli("retry", "p", *day(1)).text
    assert ids(smtp, A) == [[1, 2]]


def test_a_group_has_a_readable_name(p, smtp):
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    add(p, 3)
    assert f"{B} (r group 2): sent" in " ".join(p.cli("run", "p", *day(2)).text.split())


@pytest.mark.parametrize("only_new", ["true", "false"])
def test_a_burst_key_that_reads_like_a_group_is_a_key_of_its_own(p, smtp, only_new):
    p.sql("update t set shop = 'x · group 2' where id = 2")
    p.sql(f"create table people as select shop, if(id = 1, '{A}', '{B}') as email from t")
    burst = f"only_new: {only_new}\nburst: {{by: shop, recipients: from people}}"
    p.pipeline(pipeline(burst, "{to: {query: from people}}"))
    p.run(*day(1))
    assert (ids(smtp, A), ids(smtp, B)) == ([[1]], [[2]])


def replace_rows(p, *row_ids):
    p.sql("delete from t")
    for each in row_ids:
        add(p, each)


@pytest.mark.parametrize("to", [f"[{A}, {B}]", B])
@pytest.mark.parametrize("later", [(3,), (2, 3), ()])
def test_a_retry_does_not_lose_rows_that_have_left_the_query(p, smtp, to, later):
    p.pipeline(pipeline(send=f"{{to: {to}}}"))
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    replace_rows(p, *later)
    p.run(*day(2))
    said = p.cli("retry", "p", *day(1), code=1).text
    assert f"has not reached {B}, and holds rows" in said
    assert "To send what was built: milkrun send p --date 2024-03-01" in said
    assert p.cli("send", "p", *day(1), *(("--to", B) if 2 in later else ()), "--json").json["run_status"] == "succeeded"
    assert ids(smtp, B)[-1] == [1, 2]


def test_nor_those_of_a_key_that_has_left_the_recipients(p, smtp):
    people = f"select distinct shop, if(shop = 'x', '{A}', '{B}') as email from t"
    burst = f'only_new: {{key: id}}\nburst: {{by: shop, recipients: "{people}"}}'
    p.pipeline(pipeline(burst, '{to: "{{ row.email }}"}'))
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    p.sql("delete from t where shop = 'y'")
    assert f"has not reached {B}" in p.cli("retry", "p", *day(1), code=1).text


def test_wrong_rows_of_a_failed_mail_can_be_given_up(p, smtp):
    p.pipeline(pipeline(send=f"{{to: {B}}}"))
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    replace_rows(p, 3)
    assert "no later run will send those rows" in p.run(*day(1), "--no-send").text
    p.run(*day(1))
    assert ids(smtp, B) == [[3]]


def test_rows_that_left_the_query_after_a_later_run_brought_them_hold_up_no_retry(p, smtp):
    smtp.refusals[B].append("550 mailbox full")
    p.run(*day(1), code=1)
    p.run(*day(2))
    replace_rows(p)
    p.cli("retry", "p", *day(1))
    assert ids(smtp, B) == [[1, 2]]


def test_sheets_remember_when_others_are_added_and_their_names_change(p, smtp):
    p.run(*day(1))
    for number, names in ((2, ["Open", "Large"]), (3, ["Large", "All"])):
        p.pipeline(pipeline(query=f"sheets: {{{names[0]}: from t order by id, {names[1]}: from t where amount > 10}}"))
        add(p, number + 1)
        p.run(*day(number))
    assert ids(smtp, A) == [[1, 2], [3, 2, 3], [4, 4]]
