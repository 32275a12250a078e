"""`appliance chat`."""

from typing import Annotated

import typer

from appliance.cli import options
from appliance.cli.connect import connected


def chat(
    context: typer.Context,
    workspace: options.Workspace = None,
    here: options.Here = False,
    include: options.Include = None,
    mode: options.Mode = None,
    agent: options.Agent = None,
    model: options.Model = None,
    profile: options.Profile = None,
    check: options.Check = None,
    verify: options.Verify = False,
    files: options.Files = None,
    protect: options.Protect = None,
    writable: options.Writable = None,
    folders: options.Folders = None,
    env: options.Env = None,
    continues: options.Continue = None,
    private: Annotated[bool, typer.Option("--private", help="Read no memory, and leave nothing to recall.")] = False,
) -> None:
    """Work with the agent in a conversation. /help lists its commands."""
    from appliance.cli.session import Session

    request = options.request_of(context, "private") | ({"memory": False} if private else {})
    with connected() as client:
        Session(client, request, files or []).converse()
