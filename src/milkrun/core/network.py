"""What clients of servers share: which hosts are this machine, and why a request failed."""

import ipaddress
import ssl
from collections.abc import Iterator


def is_loopback(host: str) -> bool:
    """By its spelling alone, since a name server's answer may differ from one question to the next."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def reason_for(error: BaseException) -> str:
    """A few words without the URL, which libraries quote and which may be a secret."""
    *_, root = causes(error)
    if isinstance(root, ssl.SSLCertVerificationError):
        return root.reason
    if isinstance(root, TimeoutError):
        return "timed out"
    return (isinstance(root, OSError) and root.strerror) or type(root).__name__


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
