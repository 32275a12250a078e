"""Tools that look through many files."""

import re
from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from posixpath import dirname

from pydantic import Field

from appliance.core.errors import UsageError
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.sizes import spell_size
from appliance.core.stage import Command
from appliance.core.tool import Listing, Match, Matches, Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools.builtin import tool
from appliance.tools.document_search import DocumentSearch

_MOST_LISTED = 200
_MOST_BYTES = 1024 * 1024
_MOST_WALKED_BYTES = 16 * 1024 * 1024
_LINE_WIDTH = 400
_NOT_ENTERED = (".git", ".venv", "node_modules", "__pycache__")

# After the plain search, the files that grep passed over as binary are listed, and searched again as text.
_SEARCH = r"""
path=$1 flags=$2 context=$3 pattern=$4 script=$5
shift 5
grep "$flags" "$context" -r -D skip "$@" -e "$pattern" "$path"
[ -e "$path" ] || exit
{ grep -rlaxvZ -D skip "$@" -e '.*' "$path"; LC_ALL=C grep -rlaZP -D skip "$@" -e '\x00' "$path"; } > /tmp/odd.$$
[ -s /tmp/odd.$$ ] && python -I -S -c "$script" "$flags" "$context" -e "$pattern" < /tmp/odd.$$
rm /tmp/odd.$$
"""


def _operand(path: str, context: ToolContext) -> str:
    path = relative_path(path, context.workspace)
    return path if path.startswith("/") or path == "." else f"./{path}"


def _split_glob(path: str, glob: str) -> tuple[str, str]:
    """Models also write the wildcard into the path, as in `logs/*.txt`."""
    if glob or "*" not in path:
        return path, glob
    return dirname(path.partition("*")[0]) or ".", path.removeprefix("./")


def _matcher(glob: str) -> Patterns:
    """`*.{jpg,png}` stands for both, as in a shell. Letter case is ignored, as cameras and people differ on it."""
    braces = re.fullmatch(r"(.*)\{([^{}]+)\}(.*)", glob.lower().removeprefix("./"))
    globs = (
        [braces[1] + each + braces[3] for each in braces[2].split(",")] if braces else [glob.lower().removeprefix("./")]
    )
    try:
        return Patterns(globs, as_git=True)
    except UsageError as error:
        raise ToolError(f"{error}. Write a wildcard such as *.txt.") from None


def _matching(paths: Iterable[str], glob: str, folder: str) -> list[str]:
    """A glob may be relative to the folder that is searched, or to the workspace."""
    matcher, inside = _matcher(glob), folder.removeprefix("./").rstrip("/").lower() + "/"
    return [
        path for path in paths if matcher.matches(path.lower()) or matcher.matches(path.lower().removeprefix(inside))
    ]


class _List(Value):
    """List the files in a folder and the folders below it."""

    path: str = "."
    glob: str = Field("", description="Such as *.pdf")


@tool(
    _List,
    reads_only=True,
    aliases=("ls", "glob", "list", "list_dir", "list_directory", "find_files"),
    argument_aliases={"pattern": "glob", "recursive": None},
)
async def list_files(call: _List, context: ToolContext) -> Result:
    path, glob = _split_glob(call.path, call.glob)
    folder = _operand(path, context) + "/"  # With the slash, `find` refuses a file.
    listing = await (_list_matching(folder, glob, context) if glob else _list_levels(folder, context))
    lines = []
    for each in listing.paths:
        size = f" ({spell_size(listing.sizes[each])})" if context.aids and each in listing.sizes else ""
        lines.append(each.replace("\n", "\\n") + size)
    if not listing.complete:
        lines.append("[There is more. List a folder to see inside it, or give a narrower glob.]")
    return Result("\n".join(lines) or "(no files)", empty=not lines, data=listing)


async def _find(folder: str, depth: int, most_bytes: int, context: ToolContext) -> Listing:
    closed = [word for name in _NOT_ENTERED for word in ("-o", "-name", name)][1:]
    find = ["find", "-H", folder, "-mindepth", "1", "-maxdepth", str(depth), "-type", "d", "-printf", r" %p/\0"]
    find += ["(", *closed, ")", "-prune", "-o", "-type", "f", "-printf", r"%s %p\0"]
    find += ["-o", "!", "-type", "d", "-printf", r" %p\0"]
    outcome = await context.stage.run(Command(find, output_bytes=most_bytes, merge_output=False))
    paths, sizes = [], {}
    for record in outcome.stdout.decode(errors="replace").split("\0")[:-1]:
        size, _, path = record.partition(" ")
        paths.append(path.removeprefix("./"))
        if size:
            sizes[paths[-1]] = int(size)
    if outcome.exit_code and not paths:
        named = folder.removeprefix("./").rstrip("/")
        raise ToolError(f"There is no folder {named} that can be read. List `.` to see the workspace.")
    return Listing(tuple(sorted(paths)), complete=not outcome.limit, sizes=sizes)


async def _list_levels(folder: str, context: ToolContext) -> Listing:
    """Level by level, so that a large tree costs little and shows its top rather than one deep corner."""
    found = Listing((), complete=True)
    for depth in (1, 2, 4, 8):
        deeper = await _find(folder, depth, _MOST_BYTES, context)
        if len(deeper.paths) > _MOST_LISTED:
            shown = found if found.paths else deeper
            return Listing(shown.paths, False, shown.sizes)
        found = deeper
        deepest = folder.removeprefix("./").count("/") + depth
        if not any(path.endswith("/") and path.count("/") == deepest for path in found.paths):
            break
    return found


async def _list_matching(folder: str, glob: str, context: ToolContext) -> Listing:
    found = await _find(folder, 64, _MOST_WALKED_BYTES, context)
    paths = _matching((path for path in found.paths if not path.endswith("/")), glob, folder)
    return Listing(tuple(paths[:_MOST_LISTED]), found.complete and len(paths) <= _MOST_LISTED, found.sizes)


class _Grep(Value):
    """Find the lines that match a regular expression, ignoring case. To see what a file says, read it instead."""

    pattern: str
    path: str = Field(".", description="A file or folder")
    glob: str = Field("", description="Such as *.log")
    context: int = Field(0, description="Lines to show around each")
    names_only: bool = False


@tool(
    _Grep,
    reads_only=True,
    aliases=("rg", "grep_search", "search_files", "search_file_content"),
    argument_aliases={
        **dict.fromkeys(("query", "regex"), "pattern"),
        **dict.fromkeys(("include", "file_pattern"), "glob"),
        **dict.fromkeys(("-C", "context_lines"), "context"),
        **dict.fromkeys(("-i", "-n", "recursive"), None),
    },
)
async def grep(call: _Grep, context: ToolContext) -> Result:
    path, glob = _split_glob(call.path, call.glob)
    operand = _operand(path, context)
    flags = "-liIPZ" if call.names_only else "-niIHPZ"
    # So that `^` matches after a byte-order mark too, and `$` before a carriage return.
    pattern = "(*ANYCRLF)(?m)" + re.sub(r"\A\^", "^\ufeff?", call.pattern)
    script = (files("appliance.tools") / "grep_script.py").read_text(encoding="utf-8")
    around = f"--context={min(max(call.context, 0), 20)}"
    command = ["bash", "-c", _SEARCH, "grep", operand, flags, around, pattern, script]
    command += [f"--exclude-dir={name}" for name in _NOT_ENTERED]
    outcome = await context.stage.run(Command(command, output_bytes=_MOST_BYTES, merge_output=False))
    matches = _matches(outcome.stdout.decode(errors="replace").replace("\ufeff", ""), call.names_only)
    if glob:
        wanted = set(_matching({match.path for match in matches}, glob, operand))
        matches = tuple(match for match in matches if match.path in wanted)
    matcher = partial(_matching, glob=glob, folder=operand) if glob else list
    documents = DocumentSearch(pattern, around, context)
    await documents.search(operand, _NOT_ENTERED, matcher)
    matches = documents.merged(matches, call.names_only)
    lines = [match.path if call.names_only else _spell(match, call.pattern) for match in matches]
    problems = [line for line in outcome.stderr.decode(errors="replace").splitlines() if "denied" not in line]
    if outcome.limit:
        lines.append(f"[The search stopped at its {outcome.limit} limit. Narrow the pattern or the path.]")
    if problems and not lines:
        raise ToolError(f"{problems[0]}. Correct the pattern or the path.")
    nothing = "No line matches. The text may use other words: try a shorter pattern, or read the file."
    return Result(
        "\n".join([*(lines or [nothing]), *documents.notes]),
        empty=not lines and not documents.notes,
        data=Matches(matches, complete=not outcome.limit and not documents.notes),
    )


def _matches(printed: str, names_only: bool) -> tuple[Match, ...]:
    """From the output of `grep -Z`, which ends each file's name with a NUL."""
    if names_only:
        found = [Match(path.removeprefix("./")) for path in printed.split("\0")[:-1]]
    else:
        rows = re.findall(r"(?:--\n)?([^\0]+)\0(\d+)([:-])(.*)\n?", printed)
        found = [
            Match(path.removeprefix("./"), int(line), text.rstrip("\r"), mark == "-") for path, line, mark, text in rows
        ]
    return tuple(dict.fromkeys(found))


def _spell(match: Match, pattern: str) -> str:
    """Of a very long line, the part around the match."""
    text, mark = match.text, "-" if match.is_context else ":"
    if len(text) > _LINE_WIDTH:
        # The model's pattern is never run by the daemon, so the place is found by its longest plain word.
        words = sorted(re.findall(r"[^\W_]+", re.sub(r"\\.|\[.*?\]|\{.*?\}", " ", pattern)), key=len, reverse=True)
        literal = pattern.replace("\\", "")
        place = next((at for word in (literal, *words) if (at := text.lower().find(word.lower())) >= 0), None)
        if place is not None:
            start = max(0, place - _LINE_WIDTH // 2)
            end = start + _LINE_WIDTH
            text = f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"
    return f"{match.path}{mark}{match.line}{mark}{text}"
