"""Named people, their roles, and a proxy's word on who is asking."""

import asyncio
import json
import sys
from types import SimpleNamespace

import pytest
from starlette.responses import JSONResponse
from support.project import eventually

from milkrun import Project
from milkrun.web.guard import Guard


@pytest.fixture
def tokens(project):
    return {name: project.cli("token", "--json").json for name in ("ann", "bob", "spare", "proxy")}


def set_people(project, proxy=None, **people):
    project.settings(json.dumps({"serve": {"people": people} | ({"proxy": proxy} if proxy else {})}))


def signed_in(served, token):
    client = served.stranger()
    assert client.post("/", {"token": token["token"]}).ok
    return client


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


def test_a_viewer_reads_and_only_an_operator_presses(project, claims, serve, tokens):
    ann, bob = tokens["ann"], tokens["bob"]
    set_people(project, ann={"role": "operator", "token_hash": ann["hash"]}, **{"<b>ob": {"token_hash": bob["hash"]}})
    served = serve()
    viewer = signed_in(served, bob)
    for refused in (viewer.press("suspend"), viewer.post("/any"), served.press("suspend", headers=bearer(bob))):
        assert refused.status_code == 403 and "&lt;b&gt;ob, a viewer" in refused.text
    assert "is suspended" not in viewer.get("/pipelines/p").text
    assert "is suspended" in signed_in(served, ann).press("suspend").text
    assert served.stranger().post("/", {"token": ann["hash"]}).status_code == 401
    assert viewer.post("/sign-out").status_code == 401


def test_edits_to_people_apply_to_those_who_are_signed_in(project, claims, serve, tokens):
    served = serve()
    ann, bob = ({"role": "operator", "token_hash": tokens[name]["hash"]} for name in ("ann", "bob"))
    set_people(project, ann=ann, bob=bob)
    eventually(lambda: served.stranger().get("/", headers=bearer(tokens["ann"])).ok)
    anns, bobs = signed_in(served, tokens["ann"]), signed_in(served, tokens["bob"])

    set_people(project, ann=ann | {"role": "viewer"}, bob=bob)
    eventually(lambda: anns.press("resume").status_code == 403)
    assert anns.get("/").ok and bobs.press("suspend").ok

    set_people(project, ann=ann | {"token_hash": tokens["spare"]["hash"]}, bob=bob)
    eventually(lambda: anns.get("/").status_code == 401)
    assert bobs.get("/").ok

    set_people(project)
    eventually(lambda: bobs.get("/").status_code == 401)
    assert bobs.get("/", headers=bearer(tokens["bob"])).status_code == 401 and served.get("/").ok


def test_the_proxys_header_counts_only_beside_its_secret(project, claims, serve, tokens):
    proxy = {"secret_hash": tokens["proxy"]["hash"], "header": "Remote-User"}
    set_people(project, proxy, ann={"role": "operator"})
    client = serve().stranger()

    def through_proxy(name, secret=tokens["proxy"]["token"]):
        return {"Remote-User": name, "X-Milkrun-Proxy-Secret": secret}

    assert client.get("/", headers={"Remote-User": "ann"}).status_code == 401
    assert client.get("/metrics").status_code == 401
    assert client.get("/", headers=bearer(tokens["proxy"])).status_code == 401
    assert client.get("/", headers=through_proxy("")).status_code == 401
    assert "does not match" in client.get("/", headers=through_proxy("ann", proxy["secret_hash"])).text
    assert "has no role here" in client.get("/", headers=through_proxy("eve")).text
    assert client.press("suspend", headers=through_proxy("ann")).ok and not client.cookies
    assert "sign out there" in client.post("/sign-out", headers=through_proxy("ann")).text

    set_people(project, proxy | {"default_role": "viewer"})
    eventually(lambda: client.get("/", headers=through_proxy("eve")).ok)
    assert "Zoë, a viewer" in client.press("resume", headers=through_proxy("Zoë".encode())).text
    assert client.get("/", headers=through_proxy("owner")).status_code == 403


def test_the_page_is_told_who_is_asking(project, tokens):
    set_people(
        project,
        {"secret_hash": tokens["proxy"]["hash"]},
        ann={"token_hash": tokens["ann"]["hash"]},
        bob={"role": "operator"},
    )

    async def page(scope, receive, send):
        await JSONResponse(scope["milkrun.person"])(scope, receive, send)

    guard = Guard(page, SimpleNamespace(environment=Project(project.root).environment()), "127.0.0.1", "shared")

    def answer_to(*headers):
        sent = []

        async def send(message):
            sent.append(message)

        pairs = [(name.encode(), value.encode()) for name, value in [("host", "localhost"), *headers]]
        asyncio.run(guard({"type": "http", "method": "GET", "path": "/", "headers": pairs}, None, send))
        return sent[-1]["body"].decode()

    from_proxy = ("x-milkrun-proxy-secret", tokens["proxy"]["token"]), ("x-forwarded-user", "bob")
    assert answer_to(("authorization", "Bearer shared")) == '["owner",true]'
    assert answer_to(("authorization", f"Bearer {tokens['ann']['token']}")) == '["ann",false]'
    assert answer_to(*from_proxy) == '["bob",true]'
    assert "sent X-Forwarded-User twice" in answer_to(*from_proxy, ("x-forwarded-user", "ann"))


def test_a_command_task_inherits_no_token(project, serve, tokens):
    set_people(project, ann={"role": "operator", "token_hash": tokens["ann"]["hash"]})
    dump = "import os; open('part', 'w').write(str(os.environ)); os.rename('part', 'seen')"
    project.pipeline(json.dumps({"tasks": {"dump": {"command": [sys.executable, "-c", dump]}}}))
    signed_in(serve(MILKRUN_TOKEN="correct-horse"), tokens["ann"]).press("run")
    eventually((project.root / "seen").exists)
    seen = (project.root / "seen").read_text()
    assert "MILKRUN_RUN_DATE" in seen and "correct-horse" not in seen and tokens["ann"]["token"] not in seen


HASH = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("people: {ann: {token_hash: hunter22}}", '"token_hash" takes the hash that `milkrun token` prints'),
        ("people: {ann: {token: hunter22}}", 'did you mean "token_hash"'),
        ("people: {ann: {role: admin}}", '"admin" is not a choice'),
        ("people: {Owner: {role: viewer}}", "use the person's own name"),
        (f"people: {{a: {{token_hash: '{HASH}'}}, b: {{token_hash: '{HASH}'}}}}", '"b" and "a" have the same token'),
        (f"people: {{a: {{token_hash: '{HASH}'}}}}, proxy: {{secret_hash: '{HASH}'}}", "the proxy have the same token"),
        ("proxy: {header: X-User}", 'needs the key "secret_hash"'),
        ("proxy: {secret_hash: hunter22}", '"secret_hash" takes the hash'),
        (f"proxy: {{secret_hash: '{HASH}', header: 'X Üser'}}", "is not the name of a header"),
        ("heartbeat: example.com/hunter22", '"heartbeat" takes a URL'),
        ("heartbeat_interval: 0s", "heartbeat_interval"),
    ],
)
def test_a_wrong_setting_is_explained_without_its_secret(project, settings, said):
    project.settings(f"serve: {{{settings}}}")
    text = project.cli("validate", code=2).text
    assert "milkrun.yml:1" in text and said in text and "hunter22" not in text
