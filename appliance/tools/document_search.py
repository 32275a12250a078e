"""`grep` over the documents in a folder: their text is searched by the same program, with the same pattern."""

import asyncio
import os
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise

from appliance.core.documents import Document, UnreadableError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Command
from appliance.core.tool import Match, ToolContext
from appliance.documents.kinds import DOCUMENTS, extension, is_slow, kind_by_name
from appliance.fields.values import named
from appliance.tools import globs
from appliance.tools.batches import batches, fetch
from appliance.tools.documents import document_kind
from appliance.tools.wrapped_lines import narrowest, windows

_READING_SECONDS = 45
"""For documents that are not cached. The same search again goes on where this one stopped."""
_HURRIED_SECONDS = 2
_BATCH_FILES = 50
_MOST_NAMED = 10
_MOST_OUTPUT = 16 * 2**20
_NOT_YET = "Not read yet, for lack of time; search again to go on"
_NOT_READ = ["zip", "7z", "rar", "gz", "tgz", "xz", "zst", "pages", "numbers", "pst", "one", "djvu", "xps", "mobi"]
"""They hold text that a person would expect a search to find."""
_SUFFIXES = [suffix[1:] for suffix, kind in DOCUMENTS.items() if kind != "HTML"] + _NOT_READ
_CANDIDATES = rf".*\.({'|'.join(_SUFFIXES)})|.*/(cur|new)/[0-9][^/]*"
# The size and name of each file that is no clean UTF-8, and either has no control codes or begins as UTF-16 does.
_ODD_TEXTS = r"""
path=$1
shift
{ grep -rlaxvZ -D skip "$@" -e '.*' "$path"; LC_ALL=C grep -rlaZP -D skip "$@" -e '\x00' "$path"; } > /tmp/odd.$$
export LC_ALL=C
{
    xargs -0r grep -LaZP '[\x01-\x07\x0e-\x1a]' < /tmp/odd.$$
    xargs -0r grep -m1 -oaHZP '^(\xff\xfe|\xfe\xff)?' < /tmp/odd.$$ | sed -zE 's/^(\xff\xfe|\xfe\xff)\n//'
} | sort -zu | xargs -0r stat -L --printf '%s %n\0'
rm /tmp/odd.$$
"""


class DocumentSearch:
    def __init__(self, pattern: str, around: int, operand: str, glob: str, context: ToolContext) -> None:
        """`around` is how many lines to give on each side of a match."""
        self._grep, self._around = ["grep", "-aniP", "-e", pattern], around
        self._operand, self._glob, self._context = operand, glob, context
        self._matches: list[Match] = []
        self._searched: set[str] = set()
        self._gaps: dict[str, list[str]] = defaultdict(list)
        """The files that were not searched in full, by the reason."""

    @property
    def notes(self) -> list[str]:
        return [f"[{reason}: {named(paths, _MOST_NAMED)}]" for reason, paths in self._gaps.items()]

    def merged(self, plain: Sequence[Match], names_only: bool) -> tuple[Match, ...]:
        """What plain grep found in a document is only its source. Lines are numbered as by `read_file`."""
        own = [Match(match.path) for match in self._matches if not match.is_context] if names_only else self._matches
        known = {(match.path, match.line) for match in own}
        others = [one for one in plain if one.path not in self._searched and (one.path, one.line) not in known]
        return tuple(sorted(dict.fromkeys((*others, *own)), key=lambda match: (match.path, match.line)))

    async def search(self) -> None:
        deadline = time.monotonic() + (_READING_SECONDS if self._context.patient else _HURRIED_SECONDS)
        # As in grep, no link below the operand is followed.
        find = ["find", "-H", self._operand, "-regextype", "posix-extended", *globs.PRUNED, "-o"]
        find += ["-type", "f", "-iregex", _CANDIDATES, "-printf", r"%s %p\0"]
        for batch in _quick_first(await self._listed(find, _is_candidate)):
            await self._search_documents(batch, deadline)
        # Plain grep takes text in any encoding but UTF-8 for binary, as it does a log in which a crash left NULs.
        odd_texts = ["bash", "-c", _ODD_TEXTS, "grep", self._operand, *globs.EXCLUDED]
        for batch in _quick_first(await self._listed(odd_texts, lambda path: path not in self._searched)):
            await self._match(await asyncio.to_thread(_decoded, await fetch(self._context.stage, batch)))

    async def _listed(self, command: list[str], is_wanted: Callable[[str], bool]) -> dict[str, int]:
        """The size of each file that the command names, and that can be searched."""
        outcome = await self._context.stage.run(Command(command, output_bytes=_MOST_OUTPUT, merge_output=False))
        if outcome.limit:
            self._gaps["Not all files were searched, since there are too many in"].append(self._operand)
        entries = [os.fsdecode(entry).partition(" ") for entry in outcome.stdout.split(b"\0")[:-1]]
        allowed = globs.matching((_shown(path) for _, _, path in entries), self._glob, self._operand)
        wanted, sizes = set(filter(is_wanted, allowed)), {}
        for size, _, path in entries:
            if _shown(path) not in wanted:
                continue
            if extension(path)[1:] in _NOT_READ:
                self._gaps["Not searched, since files of this kind are not read"].append(_shown(path))
            elif int(size) > self._context.reader.most_bytes:
                self._gaps["Not searched (too large)"].append(_shown(path))
            else:
                sizes[path] = int(size)
        return sizes

    async def _search_documents(self, batch: dict[str, int], deadline: float) -> None:
        if time.monotonic() > deadline:
            self._gaps[_NOT_YET] += map(_shown, batch)
            return
        contents = await fetch(self._context.stage, batch)
        if unreadable := [_shown(path) for path in batch if path not in contents]:
            self._gaps["Not searched (unreadable)"] += unreadable
        # Plain grep has searched those that are documents only by their names.
        files = [(path, content) for path, content in contents.items() if document_kind(path, content)]
        may_read = self._context.patient or not any(map(is_slow, batch))
        results = await self._context.reader.read_all(files, deadline - time.monotonic() if may_read else 0)
        by_path = {_shown(path): result for (path, _), result in zip(files, results, strict=True)}
        for path, result in by_path.items():
            if reason := _gap(path, result):
                self._gaps[reason].append(path)
        await self._match({path: each for path, each in by_path.items() if isinstance(each, Document)})

    async def _match(self, documents: dict[str, Document]) -> None:
        self._searched.update(path for path, document in documents.items() if not document.has_lines)
        # One command searches them all: each one's own lines, and then its wrapped ones.
        texts = {path: document.with_page_numbers().split("\n") for path, document in documents.items()}
        wrapped = await asyncio.to_thread(
            lambda: {path: [] if documents[path].has_lines else list(windows(texts[path])) for path in texts}
        )
        blocks = [[*texts[path], *(text for _, text in wrapped[path])] for path in texts]
        firsts = list(accumulate(map(len, blocks), initial=1))
        if not (joined := "\n".join(chain(*blocks)).encode(errors="replace")):
            return
        outcome = await self._context.stage.run(
            Command(self._grep, joined, output_bytes=_MOST_OUTPUT, merge_output=False)
        )
        if outcome.limit:
            self._gaps["Searched only in part, since too much matches"] += texts
        numbers = [int(number) for number in re.findall(rb"(?m)^(\d+):", outcome.stdout)]
        for (path, lines), (first, end) in zip(texts.items(), pairwise(firsts), strict=True):
            places = [number - first for number in numbers[bisect_left(numbers, first) : bisect_left(numbers, end)]]
            matching = {at for at in places if at < len(lines)}
            matching |= narrowest([wrapped[path][at - len(lines)][0] for at in places if at >= len(lines)], matching)
            shown = {near for at in matching for near in range(max(at - self._around, 0), at + self._around + 1)}
            self._matches += [Match(path, at + 1, lines[at], at not in matching) for at in shown if at < len(lines)]


def _is_candidate(path: str) -> bool:
    return extension(path)[1:] in _NOT_READ or kind_by_name(path) is not None


def _decoded(contents: dict[str, bytes]) -> dict[str, Document]:
    saved = {path: SavedText.decode(re.sub(rb"\0{4,}", b"", content)) for path, content in contents.items()}
    return {
        _shown(path): Document(each.text.removesuffix("\n"), has_lines=True) for path, each in saved.items() if each
    }


def _quick_first(sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    """Batches, in none of which a file that is quick to read waits for a slow one."""
    for _, paths in groupby(sorted(sizes, key=lambda path: (is_slow(path), sizes[path], path)), is_slow):
        for batch in batches(paths, sizes.__getitem__, _BATCH_FILES):
            yield {path: sizes[path] for path in batch}


def _gap(path: str, result: Document | UnreadableError | None) -> str | None:
    if isinstance(result, UnreadableError):
        if result.cause == "no model":
            return "Not searched, since recordings need FFmpeg and `appliance models pull speech`"
        return None if result.cause == "no text" and is_slow(path) else f"Not searched ({result.cause})"
    if result is None or result.unfinished:
        return _NOT_YET
    return "Searched only in part; read_file says what is left out" if result.left_out else None


def _shown(path: str) -> str:
    return os.fsencode(path.removeprefix("./")).decode(errors="replace")
