"""A task's check command. It may execute what the model wrote, so it runs in the sandbox."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.stage import Access, Command, Outcome
from appliance.sandbox.stages import StageFolder


def command_fault(command: str, workspace: Path, answer: str) -> str | None:
    """Why the command rejects the files as they are now. It gets the answer on standard input."""
    with TemporaryDirectory(prefix="appliance-check-") as folder:
        outcome = asyncio.run(_run(command, workspace, answer, Path(folder).resolve()))
    if outcome.limit:
        return f"the check command was stopped at its {outcome.limit} limit"
    if outcome.exit_code == 0:
        return None
    last_line = outcome.stdout.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return f"the check command exited with {outcome.exit_code}" + (f": {last_line}" if last_line else "")


async def _run(command: str, workspace: Path, answer: str, folder: Path) -> Outcome:
    # Default limits, not the owner's, so that a suite judges alike on every box.
    stages = StageFolder(Home(folder, folder), SandboxConfig())
    stage = await stages.open("check", workspace, Access())
    try:
        return await stage.run(
            Command(["bash", "-c", command], stdin=answer.encode(errors="replace"), view="throwaway")
        )
    finally:
        await stages.remove("check")
