"""Reading and writing one file. Both are commands in the sandbox, so the mounts decide what can be reached."""

import difflib
import hashlib
from collections.abc import Sequence
from posixpath import basename

from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Command, Outcome
from appliance.core.tool import ToolContext, ToolError

MAX_BYTES = 8 * 1024 * 1024

_MISSING, _FOLDER = 3, 4
_READ = f"""
[ -e "$1" ] || exit {_MISSING}
[ -d "$1" ] && exit {_FOLDER}
[ -f "$1" ] || {{ echo "it is masked, or not a regular file" >&2; exit 1; }}
exec head -c {MAX_BYTES + 1} < "$1"
"""
# The sandbox has scratch folders, where a write through a symlink would succeed and then vanish.
_WRITE = """
case $(realpath -m -- "$1") in "$(pwd -P)"/*) ;; *) echo "it leads outside the workspace" >&2; exit 1;; esac
mkdir -p -- "$(dirname -- "$1")" && cat > "$1"
"""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


async def load(path: str, context: ToolContext) -> bytes | None:
    """Up to one byte more than MAX_BYTES, or None if there is no such file."""
    outcome = await fetch(["sh", "-c", _READ, "read", path], MAX_BYTES, context)
    if outcome.exit_code == _FOLDER:
        raise ToolError(f"{path} is a folder. List it to see its files.")
    return None if outcome.exit_code == _MISSING else content_of(outcome, path)


async def load_existing(path: str, context: ToolContext) -> bytes:
    if (content := await load(path, context)) is None:
        raise await missing(path, context)
    return content


async def fetch(argv: Sequence[str], most_bytes: int, context: ToolContext) -> Outcome:
    """Run a command that prints a file, or a part of one."""
    return await context.stage.run(Command(argv, output_bytes=most_bytes + 4096, merge_output=False))


def content_of(outcome: Outcome, path: str) -> bytes:
    if outcome.exit_code or outcome.limit:
        raise ToolError(f"Cannot read {path}: {outcome.limit or outcome.stderr.decode(errors='replace').strip()}.")
    return outcome.stdout


async def missing(path: str, context: ToolContext) -> ToolError:
    """Also names the files that were probably meant."""
    if "*" in path:
        return ToolError("This tool takes one file, and no wildcard. Use grep, or ask_each for a table of many files.")
    paths = await _upper_files(context)
    same_name = [each for each in paths if basename(each).casefold() == basename(path).casefold()]
    similar = same_name or difflib.get_close_matches(path[:200], paths, n=3, cutoff=0.75)
    if not same_name and context.numbers.has_source(path):
        return ToolError(f"There is no file {path} in the workspace. It is an indexed document: read_doc opens it.")
    if similar:
        return ToolError(f"There is no file {path}. Did you mean: {', '.join(similar[:3])}")
    if path.startswith("/tmp/"):
        return ToolError(f"There is no file {path}. Nothing in this run has written it yet.")
    where = "Only the workspace can be reached; use a path relative to it" if path.startswith("/") else None
    return ToolError(f"There is no file {path}. {where or 'List the files to find the right path'}.")


async def of_that_name(path: str, context: ToolContext) -> list[str]:
    """The files whose paths end in this one, in any letter case."""
    return [each for each in await _upper_files(context) if f"/{each}".casefold().endswith(f"/{path}".casefold())]


async def _upper_files(context: ToolContext) -> list[str]:
    find = ["find", ".", "-maxdepth", "4", "-name", ".git", "-prune", "-o", "-type", "f", "-printf", r"%P\0"]
    outcome = await context.stage.run(Command(find, output_bytes=100_000, seconds=5, merge_output=False))
    return outcome.stdout.decode(errors="replace").split("\0")[:-1]


def as_text(path: str, content: bytes) -> SavedText:
    if len(content) > MAX_BYTES:
        raise ToolError(f"{path} is over {MAX_BYTES >> 20} MB, too large for this tool. Use a shell command.")
    if (saved := SavedText.decode(content)) is None:
        raise ToolError(f"{path} is not a text file. Use a shell command to inspect it.")
    return saved


async def store(path: str, content: bytes, context: ToolContext, since: float) -> None:
    if path.startswith("/"):
        raise ToolError(f"{path} is outside the workspace. Use a path relative to it.")
    command = Command(["sh", "-c", _WRITE, "write", path], stdin=content, view="write", since=since)
    outcome = await context.stage.run(command)
    if outcome.exit_code or outcome.limit or outcome.refused:
        cause = " ".join(outcome.refused) or outcome.limit or outcome.stdout.decode(errors="replace").strip()
        raise ToolError(f"Cannot write {path}: {cause}")
