"""The page behind nginx with TLS, set up as docs/how-to/access.md says."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import trustme
from docs.pages import blocks, page
from support.mail import free_port
from support.project import eventually
from support.servers import require, serving

NGINX = Path("/usr/sbin/nginx")
BLOCKS = blocks(page("how-to/access.md"))
[SITE] = [block.text for block in BLOCKS if block.language == "nginx"]
[SETTINGS] = [block.text for block in BLOCKS if "secret_hash" in block.text]
ANN, BOB, EVE = (("ann", "one"), ("bob", "two"), ("eve", "three"))
AROUND_THE_SITE = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log access.log; client_body_temp_path t1; proxy_temp_path t2;
    fastcgi_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;
    {site}
}}
"""


@pytest.fixture
def behind_nginx(project, serve, tmp_path):
    require(NGINX.exists(), "nginx", "install the system's package")
    port, secret, authority = free_port(), project.cli("token", "--json").json, trustme.CA()
    url = f"https://localhost:{port}"
    certificate = authority.issue_cert("localhost")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "reports.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "reports.key")
    (tmp_path / "milkrun.htpasswd").write_text("".join(f"{name}:{{PLAIN}}{word}\n" for name, word in (ANN, BOB, EVE)))
    project.settings(SETTINGS.replace("https://reports.example.com", url).replace("sha256:…", secret["hash"]))
    project.pipeline("tasks: {out: {report: {query: select 42 as n, send: {to: a@example.com, attach: link}}}}")

    def start(site=SITE):
        served = serve()
        for shown, here in {
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/nginx": str(tmp_path),
            "http://127.0.0.1:8377": served.url,
            "THE_SECRET": secret["token"],
        }.items():
            site = site.replace(shown, here)
        (tmp_path / "nginx.conf").write_text(AROUND_THE_SITE.format(site=site))
        stack.enter_context(serving([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port, tmp_path))
        client = stack.enter_context(requests.Session())
        client.trust_env, client.verify = False, str(tmp_path / "ca.pem")
        return SimpleNamespace(url=url, client=client, served=served)

    with ExitStack() as stack:
        yield start


def test_a_recipient_opens_a_link_without_a_password_and_nothing_else(project, behind_nginx, tmp_path):
    project.run()
    proxy = behind_nginx()
    link = re.search(r"https://\S+", project.outbox()[0].get_body("plain").get_content())[0]
    assert link.startswith(proxy.url) and proxy.client.get(link).content.split()[1] == b"42"
    assert proxy.client.get(link.rpartition("/")[0] + "/").status_code == 404
    assert [proxy.client.get(proxy.url + path).status_code for path in ("/healthz", "/static/web.css")] == [200, 200]
    for path in ("/", "/metrics", "/pipelines/p"):
        assert proxy.client.get(proxy.url + path, headers={"X-Forwarded-User": "ann"}).status_code == 401
    assert link.split("/")[4] not in (tmp_path / "access.log").read_text()


def test_the_proxys_people_have_their_roles_and_nobody_can_claim_another_name(project, behind_nginx):
    proxy = behind_nginx()
    address, as_ann = f"{proxy.url}/pipelines/p", {"X-Forwarded-User": "ann"}
    assert proxy.client.get(address, auth=BOB).ok
    assert "has no role here" in proxy.client.get(address, auth=EVE, headers=as_ann).text
    assert "bob, a viewer" in proxy.client.post(address, {"action": "suspend"}, auth=BOB, headers=as_ann).text
    assert proxy.served.stranger().press("suspend", headers=as_ann).status_code == 401
    assert "is suspended" not in proxy.client.get(address, auth=BOB).text
    pressed = proxy.client.post(address, {"action": "suspend"}, auth=ANN, headers={"Origin": proxy.url})
    assert pressed.url.startswith(address) and "is suspended" in pressed.text


def test_an_operator_runs_a_pipeline_in_a_browser_through_the_proxy(project, behind_nginx, tab):
    proxy = behind_nginx()
    login = dict(zip(("username", "password"), ANN, strict=True))
    anns = tab.context.browser.new_page(ignore_https_errors=True, http_credentials=login)
    anns.goto(f"{proxy.url}/pipelines/p")
    anns.get_by_role("button", name="Run now").click()
    eventually(project.outbox)
    assert anns.url.startswith(proxy.url)


def test_with_tls_alone_the_page_asks_for_its_own_sign_in_and_keeps_the_cookie_to_https(project, behind_nginx):
    proxy = behind_nginx(re.sub(r".*(auth_basic|X-Forwarded-User|THE_SECRET).*\n", "", SITE))
    assert "<h1>Sign in" in proxy.client.get(proxy.url).text
    assert proxy.client.get(f"{proxy.url}/metrics").status_code == 401
    home = proxy.client.get(project.cli("sign-in", "--url", proxy.url).out.strip())
    assert home.ok and home.url == f"{proxy.url}/"
    assert [cookie.secure for cookie in proxy.client.cookies] == [True]
