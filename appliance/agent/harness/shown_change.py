"""Recovering the write from a reply that says it has changed a file and shows the new text, but makes no call. Pure."""

import re
from collections.abc import Mapping, Sequence

from appliance.agent import language
from appliance.agent.context.survey import Lines
from appliance.agent.context.word_overlap import names

_BLOCK = re.compile(r"(?ms)^```[\w-]*\n(.*?\n)```$")
_FILE_NAME = re.compile(r"[\w./-]*[\w-]\.[a-z][a-z0-9]{1,3}(?![a-z0-9])")
_ELLIPSIS = re.compile(r"(?m)^\W*(?:\.\.\.|…)")


def shown_change(reply: str, task: str, listing: Sequence[str], shown: Mapping[str, Lines]) -> tuple[str, str] | None:
    """The path and its new text. None unless it is sure which file is meant, and that the text is all of it."""
    blocks, prose = _BLOCK.findall(reply), _BLOCK.sub("", reply)
    if len(blocks) != 1 or _ELLIPSIS.search(blocks[0]) or language.only_asks(task):
        return None
    if not language.claims_change(prose, also_passive=False):
        return None
    new_files = {
        name
        for name in _FILE_NAME.findall(prose)
        if names(task, name) and not any(names(name, path) for path in listing)
    }
    if new_files:
        meant = list(new_files)
    else:
        meant = [path for path, lines in shown.items() if _is_new_version(blocks[0].splitlines(), lines)]
    return (meant[0], blocks[0]) if len(meant) == 1 else None


def _is_new_version(new: Sequence[str], lines: Lines) -> bool:
    """An excerpt would cut the file short, so a shorter text must begin and end as the file does."""
    old = list(lines.values())
    if 0 in lines or not old or new == old or 2 * len(set(old) & set(new)) < len(set(old)):
        return False
    return len(new) >= len(old) or (new[0] == old[0] and new[-1] == old[-1])
