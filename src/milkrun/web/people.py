"""Who a token or a trusted proxy's header stands for."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from milkrun.config.model.settings import OWNER_NAME, ServeSettings
from milkrun.web.site import Person
from milkrun.web.tokens import hash_of, matches

OWNER = Person(OWNER_NAME, may_operate=True)
# The credential of a session that a sign-in address started.
BY_KEY = "key"
_PROXY_SECRET = "x-milkrun-proxy-secret"


def people_by_credential(settings: ServeSettings, owner_token: str | None) -> dict[str, Person]:
    """A credential is a name with its token's hash, so a session ends when either changes."""
    people = {BY_KEY: OWNER}
    if owner_token:
        people[f"{OWNER.name} {hash_of(owner_token)}"] = OWNER
    for name, entry in settings.people.items():
        if entry.token_hash:
            people[f"{name} {entry.token_hash}"] = Person(name, entry.role == "operator")
    return people


def credential_of(token: str, people: dict[str, Person]) -> str | None:
    return next((each for each in people if matches(token, each.rpartition(" ")[2])), None)


def person_from_proxy(headers: Headers, settings: ServeSettings) -> Person | None:
    """Any local account can connect as the proxy does, so the proxy is known by its secret and not by its address."""
    if not (proxy := settings.proxy) or _PROXY_SECRET not in headers:
        return None
    if not matches(headers[_PROXY_SECRET], proxy.secret_hash):
        raise HTTPException(403, 'The proxy\'s secret does not match "secret_hash" in milkrun.yml.')
    names = [name for name in headers.getlist(proxy.header) if name]
    if not names:
        return None
    if len(names) > 1:
        raise HTTPException(403, f"The proxy sent {proxy.header} twice. It must replace that header, not add to it.")
    name = names[0].encode("latin-1").decode(errors="replace")
    role = settings.people[name].role if name in settings.people else proxy.default_role
    if not role or name.lower() == OWNER_NAME:
        raise HTTPException(403, f'"{name}" has no role here. Ask the owner to add you to "people" in milkrun.yml.')
    return Person(name, role == "operator")
