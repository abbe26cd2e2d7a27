import io
import json
from zipfile import ZipFile

import pytest
from support.channels import configure, deliver, fail_a_run, linking_stage, statuses
from support.http import DROP, HttpServer

pytestmark = pytest.mark.usefixtures("no_pauses")
POSTING = ("chat.postMessage", "files.completeUploadExternal")


class Slack(HttpServer):
    """`trouble[method]` lists answers to give first. `posts` is what people would see."""

    def __init__(self):
        super().__init__(self._answer)
        self.trouble, self.uploads, self.posts = {}, {}, []
        # Those that the bot is in. A page may hold far fewer than its limit, and here it holds one.
        self.channels = ["one", "two"]
        self.keys = {"type": "slack", "token": "xoxb-hidden", "base_url": f"{self.url}/api/"}

    def _answer(self, request):
        method = request.path.split("/")[1 if request.path.startswith("/upload") else 2]
        if self.trouble.get(method) and (answer := self.trouble[method].pop(0)):
            return answer
        if method == "upload":
            self.uploads[request.path.rpartition("/")[2]] = request.body
            return 200, {}
        assert request.headers["Authorization"] == "Bearer xoxb-hidden"
        # https://github.com/slackapi/python-slack-sdk/issues/1653
        if method == POSTING[1] and len(json.loads(request.fields["files"])) > 14:
            return 200, {"ok": False, "error": "internal_error"}
        if method in POSTING:
            self.posts.append(request.fields)
        page, file = int(request.fields.get("cursor") or 0), f"F{len(self.requests)}"
        name = self.channels[page]
        answers = {
            "files.getUploadURLExternal": {"file_id": file, "upload_url": f"{self.url}/upload/{file}"},
            "files.completeUploadExternal": {"files": [{"id": "F0SHARED"}]},
            "conversations.open": {"channel": {"id": "D0DIRECT"}},
            "users.conversations": {
                "channels": [{"name": name, "id": f"C000{name.upper()}"}],
                "response_metadata": {"next_cursor": str(page + 1) if self.channels[page + 1 :] else ""},
            },
        }
        return 200, {"ok": True, **answers.get(method, {})}


@pytest.fixture
def slack(project):
    with Slack() as server:
        configure(project, server.keys)
        yield server


def test_the_message_and_its_file_are_one_post_for_a_name_an_id_or_a_person(project, slack):
    deliver(project, to="#two, C0123456, U0123456", subject="Claims")
    assert [post["channel_id"] for post in slack.posts] == ["C000TWO", "C0123456", "D0DIRECT"]
    for post in slack.posts:
        (file,) = json.loads(post["files"])
        assert post["initial_comment"].startswith("*Claims*\n")
        assert slack.uploads[file["id"]].decode("utf-8-sig").split() == ["n", "7"]
    assert project.cli("deliveries", "--find", "#two", "--json").json[0]["history"][0]["reply"] == "ok, file F0SHARED"


def test_ok_false_fails_that_channel_alone(project, slack):
    slack.trouble[POSTING[1]] = [(200, {"ok": False, "error": "not_in_channel"})]
    deliveries = deliver(project, to="one, two, three, <!here>", code=1)
    assert statuses(deliveries) == {"#one": "failed", "#two": "sent", "#three": "failed", "<!here>": "failed"}
    assert "invite the bot" in deliveries["#one"]["detail"]
    deliver(project, to="one, two")
    assert [post["channel_id"] for post in slack.posts] == ["C000TWO", "C000ONE"]


@pytest.mark.parametrize(
    "trouble",
    [
        {"upload": [(500, {})]},
        {"files.getUploadURLExternal": [DROP]},
        {POSTING[1]: [(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "0"})]},
    ],
)
def test_trouble_that_left_nothing_behind_is_tried_again(project, slack, trouble):
    slack.trouble = trouble
    assert statuses(deliver(project, to="#one")) == {"#one": "sent"} and len(slack.posts) == 1


@pytest.mark.parametrize("attach", ["auto", "none"])
@pytest.mark.parametrize("answer", [DROP, (200, {"ok": False, "error": "internal_error"}), (502, "Bad gateway")])
def test_a_post_that_may_have_appeared_is_repeated_only_on_request(project, slack, answer, attach):
    slack.trouble = {method: [answer] for method in POSTING}
    deliver(project, to="#one", attach=attach, code=1)
    assert statuses(deliver(project, to="#one", attach=attach, code=1)) == {"#one": "unknown"} and not slack.posts
    deliver(project, "--resend", "unknown", to="#one", attach=attach)
    assert len(slack.posts) == 1


def test_a_closed_port_is_a_failure(project):
    with Slack() as gone:
        configure(project, gone.keys)
    assert statuses(deliver(project, to="#one", attach="none", code=1)) == {"#one": "failed"}


def test_data_mentions_nobody_and_long_text_is_shortened_but_keeps_its_link(project, slack, s3_server):
    configure(project, slack.keys, stages=linking_stage(s3_server))
    deliver(project, to="#one", attach="link", subject="<!channel> <http://x|y>", body="x" * 5000)
    (post,) = slack.posts
    prose, _, link = post["text"].rpartition("<")
    assert "<" not in prose and "&lt;!channel&gt;" in prose and "… [shortened]" in prose and len(prose) < 3200
    assert link.startswith(s3_server) and "Signature=" in link and "|download>" in link
    assert not post["unfurl_links"]


def test_validate_asks_for_an_address(project, slack):
    project.pipeline("tasks: {r: {report: {query: select 1, send: {channel: c}}}}")
    assert 'add "to"' in project.cli("validate", code=2).text


def test_the_owner_is_alerted(project, slack):
    configure(project, slack.keys, on_failure={"channel": "c", "to": "#one, #two"})
    fail_a_run(project)
    assert [post["channel"] for post in slack.posts if "nowhere" in post["text"]] == ["#one", "#two"]


def test_doctor_tries_the_token_and_its_scopes_and_posts_nothing(project, slack):
    slack.trouble["auth.test"] = [
        (200, {"ok": False, "error": "invalid_auth"}),
        (200, {"ok": True}, {"x-oauth-scopes": "chat:write"}),
    ]
    assert "invalid_auth" in project.cli("doctor", "--json", code=1).text
    assert "files:write" in project.cli("doctor", "--json", code=1).text
    assert "logged in" in project.cli("doctor", "--json").text and not slack.posts


def test_a_redirect_holds_for_reports_and_alerts(project, slack):
    configure(project, slack.keys | {"redirect_to": "#one"}, on_failure={"channel": "c", "to": "#two"})
    assert deliver(project, to="U0123456")["U0123456"]["diversion"] == "redirected"
    fail_a_run(project)
    report, alert = slack.posts
    assert (report["channel_id"], alert["channel"]) == ("C000ONE", "#one")
    assert "meant for U0123456" in report["initial_comment"]


def test_an_inline_table_is_shown_or_said_to_be_too_long(project, slack):
    sheets = {"Short": "select '``` <!here>' as note", "Long": "select repeat('x', 80) a, a b from range(20)"}
    sheets = {name: {"query": query, "inline": True} for name, query in sheets.items()}
    project.pipeline(
        json.dumps({"tasks": {"r": {"report": {"sheets": sheets, "send": {"channel": "c", "to": "one"}}}}})
    )
    project.run()
    _, table, rest = slack.posts[0]["initial_comment"].split("```")
    assert "note" in table and "&lt;!here&gt;" in table and "too long" in rest


def test_kpis_are_shown_though_their_table_is_too_long(project, slack):
    report_to_one(
        project, query="select repeat('x', 80) a, a b, 100 paid from range(20)", inline=True, kpis={"paid": "sum"}
    )
    assert "Paid: 2,000" in (said := slack.posts[0]["initial_comment"]) and "too long" in said


def shared_files(slack):
    (post,) = slack.posts
    return {file["title"]: slack.uploads[file["id"]] for file in json.loads(post["files"])}


def report_to_one(project, **report):
    project.pipeline(json.dumps({"tasks": {"r": {"report": {**report, "send": {"channel": "c", "to": "one"}}}}}))
    project.run()


def test_as_many_files_as_a_post_holds_are_shared_as_they_are(project, slack):
    report_to_one(project, query="from range(14)", split_rows=1)
    assert len(shared_files(slack)) == 14


def test_more_files_than_a_post_holds_go_as_one_zip(project, slack):
    report_to_one(project, query="from range(15)", split_rows=1)
    with ZipFile(io.BytesIO(shared_files(slack)["r.zip"])) as archive:
        assert sorted(int(archive.read(name).split()[1]) for name in archive.namelist()) == list(range(15))


def test_charts_give_way_to_the_report_and_the_message_says_so(project, slack):
    sheet = {"query": "select 'a' as x, 1 as y", "inline": True, "chart": {"type": "column", "x": "x", "y": "y"}}
    report_to_one(project, format="xlsx", sheets={f"S{number}": sheet for number in range(15)})
    files = shared_files(slack)
    assert len(files) == 14 and "r.xlsx" in files and "2 more charts" in slack.posts[0]["initial_comment"]


def test_the_look_up_of_a_name_goes_on_after_a_429_and_ends_when_it_is_found(project, slack):
    slack.channels = ["one", "two", "three", "four", "five"]
    # Two pages get through each time, so a look-up that starts again never gets further.
    slack.trouble["users.conversations"] = [None, None, (429, {"ok": False}, {"retry-after": "0"})] * 3
    deliver(project, to="#four")
    assert [post["channel_id"] for post in slack.posts] == ["C000FOUR"]
    pages = [request.fields.get("cursor") for request in slack.requests if "conversations" in request.path]
    assert pages == [None, "1", "2", "2", "3"]
