"""A change in a few lines, for the model that made it. Pure."""

import difflib
from collections.abc import Iterable

_MOST_LINES = 24
_LINE_WIDTH = 200
_MOST_COMPARED = 400


def shortened(lines: Iterable[str]) -> str:
    kept = [line[:_LINE_WIDTH] for line in lines]
    if len(kept) > _MOST_LINES:
        kept[_MOST_LINES:] = [f"[and {len(kept) - _MOST_LINES} more lines]"]
    return "\n".join(kept)


def short_diff(before: str, after: str) -> str:
    """The lines that went, with `-`, and those that came, with `+`, among their neighbours."""
    old, new = before.splitlines(), after.splitlines()
    same = next(
        (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(len(old), len(new))
    )
    # Only the start of the change can be shown, so only that is compared.
    window = slice(max(0, same - 1), same + _MOST_COMPARED)
    hunks = list(difflib.unified_diff(old[window], new[window], n=1, lineterm=""))[3:]
    return shortened("..." if line.startswith("@@") else line for line in hunks)


def of_patch(patch: str) -> str:
    """The same, from a patch in git's format, with each file's name above its lines."""
    lines, in_hunk = [], False
    for line in patch.splitlines():
        if line.startswith(("diff --git ", "@@")):
            in_hunk = line.startswith("@@")
        elif in_hunk and line.startswith(("+", "-")):
            lines.append(line)
        elif not in_hunk and line.startswith("+++ "):
            lines.append(f"{line.removeprefix('+++ ').removeprefix('b/').strip()}:")
    return shortened(lines)
