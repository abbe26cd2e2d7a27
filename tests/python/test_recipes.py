"""The page on Python functions, by its own text."""

from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

import pytest
from docs.pages import blocks, page
from support.http import HttpServer
from support.servers import require_modules

TOKEN = "helpdesk-token-4711"


class Helpdesk:
    """Gives two records a page."""

    def __init__(self):
        self.tickets = [self.ticket(n, f"2024-01-0{n}T09:00:00Z") for n in range(1, 6)]
        self.agents = [{"id": 1, "name": "Zoë"}]
        self.broken_page = None

    @staticmethod
    def ticket(number, updated_at, status="open"):
        return {"id": number, "updated_at": updated_at, "status": status, "refund": 0.1, "tags": ["a"]}

    def answer(self, request):
        url = urlsplit(request.path)
        name, query = url.path.removeprefix("/"), dict(parse_qsl(url.query))
        start = int(query.get("page_token", 0))
        if request.headers["Authorization"] != f"Bearer {TOKEN}" or start == self.broken_page:
            return 403, {}
        records = getattr(self, name)
        if since := query.get("updated_since"):
            records = [
                each for each in records if datetime.fromisoformat(each["updated_at"]) >= datetime.fromisoformat(since)
            ]
        return 200, {name: records[start : start + 2], "next_page": str(start + 2) if records[start + 2 :] else None}


@pytest.fixture(autouse=True)
def files_of_the_page(project):
    for block in blocks(page("how-to/python.md")):
        project.write(block.path, block.text)


@pytest.fixture
def api(project, monkeypatch):
    monkeypatch.setenv("HELPDESK_TOKEN", TOKEN)
    api = Helpdesk()
    with HttpServer(api.answer) as api.server:
        for path in project.root.glob("pipelines/*.yml"):
            path.write_text(path.read_text().replace("https://helpdesk.example.com/v2", api.server.url))
        yield api


@pytest.mark.parametrize(("day", "flagged"), [("2024-01-02", [(2,)]), ("2024-01-03", [])])
def test_the_task(project, day, flagged):
    project.sql("create schema raw; create schema mart; create table raw.refunds (id int, amount decimal, day date)")
    project.sql("insert into raw.refunds values (1, 5, '2024-01-01'), (2, 5000, '2024-01-01')")
    assert f"{len(flagged)} flagged" in project.cli("run", "refunds", "--date", day).text
    assert project.sql("select id from mart.flagged") == flagged


def test_the_paged_api(project, api):
    def run(hour, *arguments, code=0):
        api.server.requests.clear()
        return project.cli("run", "tickets", "--at", f"2024-02-01T{hour:02}:00", *arguments, code=code).text

    def statuses():
        return project.sql("select id, status from raw.tickets order by id")

    api.server.planned = [(429, {}, {"Retry-After": 0})]
    run(1)
    before = statuses()
    assert before == [(n, "open") for n in range(1, 6)]
    assert project.sql("select sum(refund), min(tags ->> 0) from raw.tickets") == [("0.5", "a")]

    # The second is shown late, with a time before the cursor.
    api.tickets[0] = api.ticket(1, "2024-01-06T09:00:00Z", "solved")
    api.tickets.append(api.ticket(6, "2024-01-05T08:55:00Z"))
    api.broken_page = 2
    said = run(2, code=1)
    assert "raised HTTPError at feeds.py" in said and TOKEN not in said and statuses() == before

    api.broken_page = None
    run(3)
    assert "updated_since=2024-01-05T08%3A50" in api.server.requests[0].path
    assert statuses() == [(1, "solved"), *before[1:], (6, "open")]
    run(3, "--reload")
    assert "updated_since" not in api.server.requests[0].path and len(statuses()) == 6


@pytest.mark.slow
def test_the_dlt_source(project, api, monkeypatch, tmp_path):
    require_modules("dlt")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    source = project.root / "helpdesk.py"
    # Before dlt is imported, so that nothing leaves this machine even if the page is wrong.
    source.write_text("import os\nassert os.environ['RUNTIME__DLTHUB_TELEMETRY'] == 'false'\n" + source.read_text())
    project.cli("run", "helpdesk")
    assert project.sql("select id from raw.tickets order by id") == [(n,) for n in range(1, 6)]
    assert project.sql("select id, name from raw.agents") == [(1, "Zoë")]

    api.broken_page = 4
    assert "403" in project.cli("run", "helpdesk", code=1).text
    assert project.sql("select count(*) from raw.tickets") == [(5,)]
