"""Tools that look through many files."""

import re

from pydantic import Field

from appliance.core.stage import Command
from appliance.core.tool import Listing, Match, Matches, Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools.builtin import tool

_MOST_LISTED = 200
_MOST_BYTES = 1024 * 1024
_NOT_ENTERED = (".git", ".venv", "node_modules", "__pycache__")
# grep takes text that is not UTF-8 for binary and passes over it, so such files are searched again, converted.
_SEARCH = r"""
path=$1 flags=$2 pattern=$3
shift 3
grep "$flags" -r -D skip "$@" -e "$pattern" "$path"
[ -e "$path" ] || exit
LC_ALL=C  # For `read` to count bytes. It is not exported.
grep -rlaxvZ -D skip "$@" -e '.*' "$path" | while IFS= read -r -d '' file; do
    IFS= read -r -d '' -n 4096 start < "$file"
    case $?:${#start}:${start:0:2} in
        *:$'\xff\xfe' | *:$'\xfe\xff') codec=UTF-16 ;;
        1:* | 0:4096:*) codec=WINDOWS-1252 ;;
        *) continue ;;  # It has a NUL byte.
    esac
    iconv -c -f $codec -t UTF-8 < "$file" 2> /dev/null | grep "$flags" --label="$file" -e "$pattern"
done
"""


def _operand(path: str, context: ToolContext) -> str:
    path = relative_path(path, context.workspace)
    return path if path.startswith("/") or path == "." else f"./{path}"


class _List(Value):
    """List the files in a folder and the folders below it."""

    path: str = "."


@tool(_List, reads_only=True)
async def list_files(call: _List, context: ToolContext) -> Result:
    closed = [word for name in _NOT_ENTERED for word in ("-o", "-name", name)][1:]
    folder = _operand(call.path, context) + "/"  # With the slash, `find` refuses a file.
    found: list[str] = []
    complete = True
    # Level by level, so that a large tree costs little and shows its top rather than one deep corner.
    for depth in (1, 2, 4, 8):
        find = ["find", "-H", folder, "-mindepth", "1", "-maxdepth", str(depth), "-type", "d", "-printf", r"%p/\0"]
        find += ["(", *closed, ")", "-prune", "-o", "!", "-type", "d", "-print0"]
        outcome = await context.stage.run(Command(find, output_bytes=_MOST_BYTES, merge_output=False))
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
    if not complete:
        listing += "\n[There is more. List a folder to see inside it.]"
    return Result(listing, empty=not found, data=Listing(tuple(found), complete))


class _Grep(Value):
    """Find the lines that match a regular expression, ignoring case."""

    pattern: str
    path: str = Field(".", description="A file or folder")
    names_only: bool = False


@tool(_Grep, reads_only=True)
async def grep(call: _Grep, context: ToolContext) -> Result:
    closed = [f"--exclude-dir={name}" for name in _NOT_ENTERED]
    flags = "-liIPZ" if call.names_only else "-niIHPZ"
    # So that `^` matches after a byte-order mark too, and `$` before a carriage return.
    pattern = "(*ANYCRLF)(?m)" + re.sub(r"\A\^", "^\ufeff?", call.pattern)
    command = ["bash", "-c", _SEARCH, "grep", _operand(call.path, context), flags, pattern, *closed]
    outcome = await context.stage.run(Command(command, output_bytes=_MOST_BYTES, merge_output=False))
    matches = _matches(outcome.stdout.decode(errors="replace").replace("\ufeff", ""), call.names_only)
    lines = [match.path if call.names_only else f"{match.path}:{match.line}:{match.text}" for match in matches]
    problems = [line for line in outcome.stderr.decode(errors="replace").splitlines() if "denied" not in line]
    if outcome.limit:
        lines.append(f"[The search stopped at its {outcome.limit} limit. Narrow the pattern or the path.]")
    if problems and not lines:
        raise ToolError(f"{problems[0]}. Correct the pattern or the path.")
    return Result("\n".join(lines) or "No line matches. Try a shorter pattern.", empty=not lines, data=Matches(matches))


def _matches(printed: str, names_only: bool) -> tuple[Match, ...]:
    """From the output of `grep -Z`, which ends each file's name with a NUL."""
    if names_only:
        found = [Match(path.removeprefix("./")) for path in printed.split("\0")[:-1]]
    else:
        rows = re.findall(r"([^\0]+)\0(\d+):(.*)\n", printed)
        found = [Match(path.removeprefix("./"), int(line), text.rstrip("\r")) for path, line, text in rows]
    return tuple(dict.fromkeys(found))
