"""`appliance chat`."""

from typing import Annotated

import typer

from appliance.cli import options


def chat(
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
    from appliance.cli.connect import connected
    from appliance.cli.session import Session

    request = options.request_options(
        options.one_place(workspace, here),
        folders,
        mode=mode,
        agent=agent,
        model=model,
        profile=profile,
        check=check,
        verify=verify or None,
        protect=protect,
        writable=writable,
        env=env,
        continues=continues,
        memory=False if private else None,
    )
    request = options.with_place(request, here, include, files)
    with connected() as client:
        Session(client, request, files or []).converse()
