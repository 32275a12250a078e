"""Tools that look through many files."""

from pydantic import Field

from appliance.core.stage import Command
from appliance.core.tool import Bench, Result, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools.typed import tool

_MOST_LISTED = 200
_MOST_BYTES = 1024 * 1024
_NOT_ENTERED = (".git", ".venv", "node_modules", "__pycache__")


def _operand(path: str, bench: Bench) -> str:
    path = relative_path(path, bench.workspace)
    return path if path.startswith("/") or path == "." else f"./{path}"


class _List(Value):
    """List the files in a folder and the folders below it."""

    path: str = "."


@tool(_List, reads_only=True)
async def list_files(call: _List, bench: Bench) -> Result:
    closed = [word for name in _NOT_ENTERED for word in ("-o", "-name", name)][1:]
    folder = _operand(call.path, bench)
    found: list[str] = []
    complete = True
    # Level by level, so that a large tree costs little and shows its top rather than one deep corner.
    for depth in (1, 2, 4, 8):
        find = ["find", "-H", folder, "-mindepth", "1", "-maxdepth", str(depth), "-type", "d", "-printf", r"%p/\0"]
        find += ["(", *closed, ")", "-prune", "-o", "!", "-type", "d", "-print0"]
        outcome = await bench.stage.run(Command(find, output_bytes=_MOST_BYTES, merge_output=False))
        paths = sorted(path.removeprefix("./") for path in outcome.stdout.decode(errors="replace").split("\0")[:-1])
        if outcome.exit_code and not paths:
            raise ToolError(f"There is no folder {call.path} that can be read. List `.` to see the workspace.")
        if len(paths) > _MOST_LISTED:
            found, complete = found or paths, False
            break
        grew, found = len(paths) > len(found), paths
        if not grew or not any(path.endswith("/") for path in paths):
            break
    listing = "\n".join(path.replace("\n", "\\n") for path in found) or "(no files)"
    return Result(listing if complete else f"{listing}\n[There is more. List a folder to see inside it.]")


class _Grep(Value):
    """Find the lines that match a regular expression, ignoring case."""

    pattern: str
    path: str = Field(".", description="A file or folder")
    names_only: bool = False


@tool(_Grep, reads_only=True)
async def grep(call: _Grep, bench: Bench) -> Result:
    closed = [f"--exclude-dir={name}" for name in _NOT_ENTERED]
    command = [
        "grep",
        "-rliIP" if call.names_only else "-rniIHP",
        "-D",
        "skip",
        *closed,
        "-e",
        call.pattern,
        _operand(call.path, bench),
    ]
    outcome = await bench.stage.run(Command(command, output_bytes=_MOST_BYTES, merge_output=False))
    lines = [line.removeprefix("./").rstrip("\r") for line in outcome.stdout.decode(errors="replace").split("\n")[:-1]]
    problems = [line for line in outcome.stderr.decode(errors="replace").splitlines() if "denied" not in line]
    if outcome.limit:
        lines.append(f"[The search stopped at its {outcome.limit} limit. Narrow the pattern or the path.]")
    if problems and not lines:
        raise ToolError(f"{problems[0]}. Correct the pattern or the path.")
    return Result("\n".join(lines) or "No line matches. Try a shorter pattern.")
