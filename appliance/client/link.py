"""HTTP to a daemon, over a link that may drop."""

import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import httpx2

from appliance.client.discovery import Login
from appliance.core.errors import ApplianceError, UnreachableError, UsageError, error_from

if TYPE_CHECKING:
    from appliance.core.events import Event

_SILENT_SECONDS = 10
"""The daemon sends something every two seconds."""


def trust(login: Login) -> ssl.SSLContext | bool:
    if not login.url.lower().startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Trusts nothing, and saves loading the system's certificates.
    try:
        return ssl.create_default_context(cafile=login.ca) if login.ca else True
    except OSError as error:
        raise UsageError(f"cannot use the certificates in {login.ca}: {error.strerror}") from None


class Link:
    def __init__(self, login: Login, patience: float | None) -> None:
        self.url = login.url
        try:
            # A proxy named in the environment would be handed the key and the owner's text.
            self._http = httpx2.Client(
                base_url=login.url,
                headers={"Authorization": f"Bearer {login.key}"},
                timeout=httpx2.Timeout(600, connect=10),
                verify=trust(login),
                trust_env=False,
            )
        except httpx2.InvalidURL as error:
            raise UsageError(f"{login.url!r} is not a URL: {error}") from None
        on_box = self._http.base_url.host in ("127.0.0.1", "localhost", "::1")
        self._patience = patience if patience is not None else 15 if on_box else 600
        self._reached = False

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, repeatable: bool = False, **arguments: Any) -> httpx2.Response:
        """What cannot be done twice is tried again, unless nothing has ever taken a connection at this address."""
        repeatable |= method == "GET" or "Idempotency-Key" in arguments.get("headers", {})
        give_up = time.monotonic() + (self._patience if repeatable else 0)
        while True:
            try:
                response, self._reached = self._http.request(method, path, **arguments), True
                return _checked(response)
            except httpx2.TransportError as error:
                self._reached |= method != "GET" and not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if not self._reached or time.monotonic() >= give_up:
                    cause = str(error) or type(error).__name__
                    raise UnreachableError(f"cannot reach the daemon at {self.url}: {cause}") from None
            time.sleep(0.5)

    def events(self, path: str, after: int, follow: bool) -> Iterator["Event"]:
        from appliance.core.events import Delta, read_event  # Not above, since it is slow to load.

        give_up = time.monotonic() + self._patience * self._reached
        while True:
            connected, headers = False, {"Last-Event-ID": str(after)}
            opening = self._http.stream(
                "GET", path, headers=headers, params={"follow": follow}, timeout=_SILENT_SECONDS
            )
            with suppress(httpx2.TransportError), opening as response:
                connected = self._reached = True
                for message in httpx2.EventSource(_checked(response), max_event_size=None):
                    if message.event == "end":
                        return
                    if message.data:
                        event = read_event(message.data)
                        after = after if isinstance(event, Delta) else event.seq
                        yield event
            if connected:
                give_up = time.monotonic() + self._patience
            if time.monotonic() >= give_up:
                raise UnreachableError(f"lost the daemon at {self.url}; the run goes on without this client")
            time.sleep(0.5)


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    try:
        problem = response.json()["error"]
        raise error_from(problem["code"], problem["message"])
    except (ValueError, LookupError, TypeError):
        raise ApplianceError(f"{response.url.host} answered {response.status_code}; is it an appliance?") from None
