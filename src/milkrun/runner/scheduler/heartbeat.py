"""Pings an outside monitor while the scheduler works, so that the monitor notices when it has died."""

import threading
import time
from collections.abc import Callable
from typing import Self

from milkrun.core.errors import MilkrunError
from milkrun.core.network import reason_for
from milkrun.core.variables import expand_secret
from milkrun.runner.scheduler.loop import Scheduler

_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.5


class Heartbeat:
    """Beats inside its `with` block. Leaving the block does not wait for a ping that hangs."""

    def __init__(self, scheduler: Scheduler, say: Callable[[str], None]) -> None:
        self._scheduler, self._say = scheduler, say
        self._ended = threading.Event()
        self._last_beat = float("-inf")
        self._is_failing = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def step(self, now: float) -> None:
        settings = self._scheduler.catalog.environment.serve
        if settings.heartbeat and now - self._last_beat >= settings.heartbeat_interval and self._scheduler.is_healthy():
            self._last_beat = now
            failure = _ping(settings.heartbeat)
            if bool(failure) != self._is_failing:
                self._say(f"the heartbeat failed: {failure}" if failure else "the heartbeat works again")
            self._is_failing = bool(failure)

    def _keep_beating(self) -> None:
        while not self._ended.wait(_POLL_SECONDS):
            self.step(time.monotonic())


def _ping(setting: str) -> str:
    """Why it failed, if it did, in words that do not hold the URL."""
    import requests

    try:
        # A redirect may lead to a sign-in page, whose 200 would pass for a ping that arrived.
        with requests.get(
            expand_secret(setting),
            headers={"User-Agent": "milkrun"},
            timeout=_TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as answer:
            return "" if answer.status_code < 300 else f'the monitor answered {answer.status_code}; check "heartbeat"'
    except MilkrunError as error:
        return str(error)
    except ValueError:
        return '"heartbeat" is not a URL; write it like https://monitor.example.com/ping/KEY'
    except Exception as error:  # The thread must outlive whatever one ping meets.
        return f"cannot reach the monitor ({reason_for(error)})"
