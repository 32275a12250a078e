"""The owner's standing instructions: AGENTS.md, or else CLAUDE.md, in the home and in the workspace."""

from pathlib import Path

from appliance.agent.prompts.phrases import phrase
from appliance.core.errors import SandboxError
from appliance.core.formats.parsing import MAX_BYTES, decode
from appliance.core.io.files import read_small
from appliance.core.stage import Command, Stage

_NAMES = ("agents.md", "claude.md")
_FIND = f"""
for name in {" ".join("".join(f"[{c.upper()}{c}]" for c in name) for name in _NAMES)}; do
    [ -f "$name" ] && [ -r "$name" ] && echo "$name" && exec head -c {MAX_BYTES + 1} "$name"
done
"""


def _tidy(content: bytes, source: str) -> str:
    return "\n".join(decode(content, source).splitlines()).strip()


def from_home(folder: Path) -> str:
    files = {file.name.lower(): file for file in sorted(folder.glob("*"), reverse=True) if file.is_file()}
    file = next((files[name] for name in _NAMES if name in files), None)
    return _tidy(read_small(file), str(file)) if file else ""


async def from_workspace(stage: Stage) -> str:
    """Read in the sandbox, so that a symlink or a mask holds for this file as for any other."""
    try:
        outcome = await stage.run(Command(["sh", "-c", _FIND], merge_output=False, output_bytes=2 * MAX_BYTES))
    except SandboxError:
        return ""  # A task that needs no tool can still be answered, and the first tool reports the cause.
    name, _, content = outcome.stdout.partition(b"\n")
    text = _tidy(content, f"the workspace's {name.decode()}")
    return text and phrase("workspace_instructions", name=name.decode(), text=text)
