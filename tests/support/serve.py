"""A real `milkrun serve`, and a client of its page."""

import os
import re

import pytest
import requests
from support.project import eventually


class Served(requests.Session):
    """A client of a real `milkrun serve`."""

    def __init__(self, url, log, process, new_address):
        super().__init__()
        self.url, self.log, self.process, self.trust_env = url, log, process, False
        # Gives an address that signs the owner in.
        self.new_address = new_address

    def request(self, method, path, **options):
        return super().request(method, self.url + path.removeprefix(self.url), timeout=60, **options)

    def press(self, action, pipeline="p", headers=None, **fields):
        """And says yes, if the page asks whether to send."""
        answer = self.post(f"/pipelines/{pipeline}", {"action": action, **fields}, headers=headers)
        if asked := re.search(r'name="confirmed" value="(\d+)"', answer.text):
            return self.press(action, pipeline, headers, **fields, confirmed=asked[1])
        return answer

    def sign_in(self, tab):
        """Signs a Playwright page in as the owner, and leaves it on Home."""
        assert tab.goto(self.new_address()).ok

    def stranger(self):
        """Another client, which has not signed in."""
        return Served(self.url, self.log, self.process, self.new_address)


@pytest.fixture
def serve(project, tmp_path_factory):
    """Starts one, and gives a client that is signed in as the owner."""

    def start(**variables):
        log = tmp_path_factory.mktemp("serve") / "log"
        with log.open("w") as file:
            process = project.start("serve", "--port", 0, stdout=file, env={**os.environ, **variables})

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"(http://127\.0\.0\.1:\d+)\s", log.read_text())

        def new_address():
            env = ["--env", variables["MILKRUN_ENV"]] if "MILKRUN_ENV" in variables else []
            return project.cli("sign-in", "--url", url, *env).out.strip()

        url = eventually(announced)[1]
        served = Served(url, log, process, new_address)
        assert served.get(new_address(), allow_redirects=False).status_code == 303
        return served

    return start
