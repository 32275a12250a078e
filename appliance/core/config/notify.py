"""`[notify]`: where messages are pushed to. The descriptions are the config reference."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from appliance.core.config.network import PRIVATE_RANGES, as_address, check_url, is_private
from appliance.core.value import Value

_SELF_HOSTED = ("ntfy", "gotify", "matrix", "mailto", "json", "form", "xml", "apprise", "hassio", "signal", "mmost")
"""Apprise's services whose URL names a server. Each has a form with TLS, which ends in `s`."""


def destination_of(url: str) -> str:
    """The URL without its password, token or topic, for showing."""
    scheme, _, rest = url.partition("://")
    place = rest.partition("?")[0].rpartition("@")[2] if ":" in rest.partition("/")[0] else rest
    return f"{scheme.lower()}://{place.partition('/')[0].partition('?')[0].rpartition('@')[2]}"


def _check_push_url(url: str) -> str:
    """Names are checked when a message is sent, as are redirects. No error quotes the URL, which may hold a token."""
    scheme = url.partition("://")[0].lower()
    if "://" not in url or not url.isprintable() or " " in url:
        raise ValueError("write it as Apprise does, as in ntfy://192.168.1.5/box")
    if scheme.removesuffix("s") not in _SELF_HOSTED:
        known = ", ".join(_SELF_HOSTED)
        raise ValueError(f"{scheme[:20]}:// names no server on the private network; use one of {known}")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ValueError("its address is not valid; write it as in ntfy://192.168.1.5/box") from None
    query = {name.lower(): values[-1] for name, values in parse_qs(parts.query).items()}
    host = (query.get("smtp") if scheme.startswith("mailto") else None) or parts.hostname
    if not host:
        raise ValueError("it names no server; write it as in ntfy://192.168.1.5/box")
    if (address := as_address(host)) and not is_private(address):
        raise ValueError(f"{host} is not on the private network: {PRIVATE_RANGES}")
    if scheme.startswith("ntfy"):
        mode = query.get("mode", "private" if parts.path.strip("/") else "cloud").lower()
        if mode == "cloud" or host == "ntfy.sh":
            raise ValueError("that is the public ntfy.sh; name your own server and a topic: ntfy://192.168.1.5/box")
    return url


PushUrls = Annotated[
    tuple[Annotated[str, Field(max_length=4000), AfterValidator(_check_push_url)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(max_length=20),
]


class NotifyConfig(Value):
    urls: PushUrls = Field(
        (), description="Apprise's URLs of servers on the private network, for the owner's messages."
    )
    link: str | None = Field(None, description="The box as a phone reaches it, for links. By default from `listen`.")

    @field_validator("link")
    @classmethod
    def _is_an_address(cls, link: str) -> str:
        check_url(link, "https://box.example.ts.net:8700")
        return link.rstrip("/")
