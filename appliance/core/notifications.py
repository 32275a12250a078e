"""A message for a person, and how its sending has gone."""

from typing import Literal

from appliance.core.value import Value


class Delivery(Value):
    to: str
    """The server, without the secrets of its URL."""
    url_digest: str
    state: Literal["due", "sent", "failed"] = "due"
    """One that is due with an `error` will be tried again."""
    attempts: int = 0
    next_attempt: float = 0
    error: str | None = None


class Notification(Value, extra="ignore"):
    version: int = 1
    id: str = ""
    created: float = 0
    kind: Literal["result", "failure", "approval", "reminder", "test"]
    title: str
    body: str
    task: str | None = None
    run: str | None = None
    person: str | None = None
    deliveries: tuple[Delivery, ...] = ()
    """Empty if its person has no URL to push to."""

    @property
    def trouble(self) -> str | None:
        for each in self.deliveries:
            if each.error:
                fate = "and will be tried again" if each.state == "due" else "and was given up"
                return f"a message could not be sent to {each.to}, {fate}: {each.error}"
        return None
