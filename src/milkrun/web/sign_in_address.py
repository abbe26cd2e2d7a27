"""The address that signs the owner in. It is made from two files, so it needs no readable milkrun.yml."""

from contextlib import suppress
from pathlib import Path

from milkrun.core.errors import MilkrunError
from milkrun.runner.page_links import url_file
from milkrun.web.access_key import key_file
from milkrun.web.sessions import Sessions

SIGN_IN = "/sign-in"


def was_served(work_folder: Path) -> bool:
    with suppress(PermissionError):
        return url_file(work_folder).exists()
    return True


def sign_in_address(work_folder: Path, url: str | None = None) -> str:
    """At `url`, or where `serve` last listened."""
    try:
        key = key_file(work_folder).read_bytes()
        url = url or url_file(work_folder).read_text(encoding="utf-8")
    except PermissionError as error:
        raise MilkrunError(
            f"this account cannot read {error.filename}; run this as the account that runs `milkrun serve`, "
            "or ask its owner for a token"
        ) from error
    except FileNotFoundError as error:
        raise MilkrunError(f"{error.filename} is missing; restart `milkrun serve`, which makes it") from error
    return f"{url.rstrip('/')}{SIGN_IN}?ticket={Sessions(key, work_folder).new_ticket()}"
