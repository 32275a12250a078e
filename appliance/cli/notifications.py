"""`appliance notifications`."""

from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.connect import connected
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table, when
from appliance.core.errors import ApplianceError

if TYPE_CHECKING:
    from appliance.core.notifications import Notification

app = typer.Typer(help="The messages that the box pushes to a phone.", no_args_is_help=True)


@app.command("list")
def list_messages(
    limit: Annotated[int, typer.Option(min=1, max=500, help="How many, the newest first.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Show the latest messages, and whether they were sent."""
    with connected() as client:
        messages = client.notifications(limit)
    if as_json:
        return emit([message.model_dump(mode="json") for message in messages])
    rows = [[when(each.created), _state(each), each.person, each.title, one_line(each.body, 60)] for each in messages]
    table(["TIME", "PUSH", "FOR", "TITLE", "TEXT"], rows)
    for trouble in dict.fromkeys(each.trouble for each in messages if each.trouble):
        say(trouble)
    return None


def _state(message: "Notification") -> str:
    states = {each.state for each in message.deliveries}
    return next((state for state in ("failed", "due", "sent") if state in states), "no URL")


@app.command()
def test(as_json: JsonFlag = False) -> None:
    """Push a message to each of your URLs, and say how that went."""
    with connected() as client:
        message = client.test_notifications()
    if as_json:
        emit(message.model_dump(mode="json"))
    for delivery in message.deliveries:
        if delivery.state == "sent":
            note(f"Sent to {delivery.to}.")
    if any(each.state != "sent" for each in message.deliveries):
        raise ApplianceError(message.trouble or "the message is still waiting to be sent")
