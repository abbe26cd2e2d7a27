"""Where a request comes from: this machine, a proxy, or another site."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def is_local(request: Request, public: str | None) -> bool:
    # With a public address there is a proxy, whose requests can look exactly like local ones.
    if any(header in request.headers for header in _PROXY_HEADERS) or (public and not is_loopback(_host_of(public))):
        return False
    return bool(request.client and is_loopback(request.client.host)) and is_loopback(_host_asked_for(request))


def is_https(request: Request) -> bool:
    """As the browser sees it, whose TLS ends at a proxy."""
    return request.headers.get("origin", "").startswith("https:") or request.headers.get("x-forwarded-proto") == "https"


def require_known_host(request: Request, own_names: set[str], public: str | None) -> None:
    """Another site can point its own name at this machine, but cannot make an address its name."""
    host = _host_asked_for(request)
    if not (is_loopback(host) or _address(host) or host in own_names or (public and host == _host_of(public))):
        raise HTTPException(403, 'This server is not known by that name. Name it in "base_url".')


def require_same_origin(request: Request, public: str | None) -> None:
    """A request with neither header comes from no browser, so no site can have caused it."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if request.method == "GET" and request.headers.get("sec-fetch-dest") == "document":
        return  # Somebody followed a link.
    host = request.headers.get("host")
    is_own = site in ("same-origin", "none") if site else origin in (None, f"http://{host}", f"https://{host}", public)
    if not is_own:
        raise HTTPException(403, "Another site may not use this page.")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _host_asked_for(request: Request) -> str:
    return _host_of(f"//{request.headers.get('host', '')}")


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
