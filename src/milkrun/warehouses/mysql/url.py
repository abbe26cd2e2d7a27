"""From a mysql:// URL to what PyMySQL connects with."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from milkrun.core.errors import MilkrunError, suggest

CONNECT_SECONDS = 30
_OPTIONS = ("ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket", "connect_timeout", "charset")
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")


def options_of(url: str, root: Path) -> dict[str, Any]:
    try:
        parts = urlsplit(url.strip())
        port = parts.port
        # An @ after the host means a password with a / or a ? in it, whose start would be taken for the host.
        is_cut = parts.fragment or "@" in parts.path + parts.query
        if is_cut or parts.scheme.partition("+")[0] not in ("mysql", "mariadb"):
            raise ValueError
        pairs = parse_qsl(parts.query, keep_blank_values=True)
    except ValueError:  # Its message would quote the URL.
        raise MilkrunError(
            "not a MySQL URL; write it like mysql://user:${PASSWORD}@host/database, "
            "with %2F, %3F and %23 for a /, ? or # in the password, and %40 for an @ after the host"
        ) from None
    given = {name.lower().replace("-", "_"): value for name, value in pairs}
    for name in given.keys() - _OPTIONS:
        raise MilkrunError(f'the MySQL URL has the unknown option "{name}"; {suggest(name, _OPTIONS)}')
    seconds = given.get("connect_timeout", str(CONNECT_SECONDS))
    if not (seconds.isdecimal() and 0 < int(seconds) <= 3600):
        raise MilkrunError("connect_timeout in the MySQL URL takes seconds, from 1 to 3600")
    if not (parts.hostname or given.get("unix_socket")):
        raise MilkrunError("the MySQL URL names no host; write it like mysql://user:${PASSWORD}@host/database")
    return {
        "host": parts.hostname,
        "port": port or 3306,
        "user": unquote(parts.username or "") or None,
        "password": unquote_to_bytes(parts.password or ""),
        "database": unquote(parts.path[1:]) or None,
        "unix_socket": given.get("unix_socket"),
        "connect_timeout": int(seconds),
        **_tls(given, root),
    }


def _tls(given: dict[str, str], root: Path) -> dict[str, Any]:
    """The modes are those of MySQL's own client."""
    files = {name: root / Path(given[name]).expanduser() for name in ("ssl_ca", "ssl_cert", "ssl_key") if name in given}
    usual = "verify_identity" if "ssl_ca" in files else "required" if files else "preferred"
    mode = given.get("ssl_mode", usual).lower().replace("-", "_")
    if mode not in _SSL_MODES:
        raise MilkrunError(f'ssl_mode in the MySQL URL cannot be "{mode}"; {suggest(mode, _SSL_MODES)}')
    if (files and mode in ("disabled", "preferred")) or ("ssl_ca" in files and mode == "required"):
        raise MilkrunError(f"with ssl_mode={mode}, {min(files)} in the MySQL URL would have no effect; remove ssl_mode")
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    try:
        context = ssl.create_default_context(cafile=files.get("ssl_ca"))
        if "ssl_cert" in files:
            context.load_cert_chain(files["ssl_cert"], files.get("ssl_key"), password="")
    except OSError as error:
        raise MilkrunError(
            f"cannot use {' and '.join(map(str, files.values()))} for TLS ({error.strerror}); "
            "name PEM files with no passphrase in the MySQL URL"
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL makes for itself do not pass it.
    context.check_hostname = mode == "verify_identity"
    if mode == "required":
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}
