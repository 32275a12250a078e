"""`grep` over the documents in a folder: their text is searched by the same program, with the same pattern."""

import asyncio
import io
import os
import re
import tarfile
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from appliance.core.documents import Document, UnreadableError
from appliance.core.stage import Command, Stage
from appliance.core.tool import Match, ToolContext
from appliance.documents.kinds import DOCUMENTS, extension, kind_by_name
from appliance.tools.documents import document_kind

READING_SECONDS = 45
"""For documents that are not cached. The same search again goes on where this one stopped."""
_BATCH_FILES = 50
_BATCH_BYTES = 32 * 2**20
_MOST_NAMED = 10
_MOST_OUTPUT = 16 * 2**20
_NOT_YET = "Not read yet, for lack of time; search again to go on"
_TAR = ("tar", "-cf-", "--absolute-names", "--dereference", "--hard-dereference", "--no-recursion", "--null", "-T-")
_NOT_READ = ["zip", "7z", "rar", "gz", "tgz", "xz", "zst", "pages", "numbers", "pst", "one", "djvu", "xps", "mobi"]
"""They hold text that a person would expect a search to find."""


class DocumentSearch:
    def __init__(self, pattern: str, around: str, context: ToolContext) -> None:
        """`around` is grep's option for the lines around a match."""
        self._grep = ["grep", "-aniP", around, "-e", pattern]
        self._context = context
        self._matches: list[Match] = []
        self._searched: set[str] = set()
        self._gaps: dict[str, list[str]] = defaultdict(list)
        """The files that were not searched in full, by the reason."""

    @property
    def notes(self) -> list[str]:
        lines = []
        for reason, paths in self._gaps.items():
            names = ", ".join(" ".join(path.split()) for path in paths[:_MOST_NAMED])
            more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
            lines.append(f"[{reason}: {names}{more}]")
        return lines

    def merged(self, plain: Sequence[Match], names_only: bool) -> tuple[Match, ...]:
        """What plain grep found in a document is only its source. Lines are numbered as by `read_file`."""
        own = sorted(self._matches, key=lambda match: (match.path, match.line))
        if names_only:
            own = list(dict.fromkeys(Match(match.path) for match in own if not match.is_context))
        return (*(match for match in plain if match.path not in self._searched), *own)

    async def search(self, operand: str, closed: Sequence[str], select: Callable[[Iterable[str]], list[str]]) -> None:
        """`closed` names the folders that are not entered, and `select` picks the paths that the glob allows."""
        deadline = time.monotonic() + READING_SECONDS
        sizes = await self._candidates(operand, closed, select)
        for batch in _batches(sizes):
            if time.monotonic() > deadline:
                self._gaps[_NOT_YET] += map(_shown, batch)
                continue
            files = await self._fetch(batch, sum(sizes[path] for path in batch))
            results = await self._context.reader.read_all(files, deadline - time.monotonic())
            by_path = {_shown(path): result for (path, _), result in zip(files, results, strict=True)}
            for path, result in by_path.items():
                if reason := _gap(path, result):
                    self._gaps[reason].append(path)
            await self._match({path: each for path, each in by_path.items() if isinstance(each, Document)})

    async def _candidates(
        self, operand: str, closed: Sequence[str], select: Callable[[Iterable[str]], list[str]]
    ) -> dict[str, int]:
        """The size of each document. As in grep, no link below the operand is followed."""
        pruned = [word for name in closed for word in ("-o", "-name", name)][1:]
        suffixes = [suffix[1:] for suffix, kind in DOCUMENTS.items() if kind != "HTML"] + _NOT_READ
        named = rf".*\.({'|'.join(suffixes)})|.*/(cur|new)/[0-9][^/]*"
        find = ["find", "-H", operand, "-regextype", "posix-extended", "(", *pruned, ")", "-prune", "-o"]
        find += ["-type", "f", "-iregex", named, "-printf", r"%s %p\0"]
        outcome = await self._context.stage.run(Command(find, output_bytes=_MOST_OUTPUT, merge_output=False))
        if outcome.limit:
            self._gaps["Not all documents were searched, since there are too many in"].append(operand)
        entries = [os.fsdecode(entry).partition(" ") for entry in outcome.stdout.split(b"\0")[:-1]]
        wanted, sizes = set(select(_shown(path) for _, _, path in entries)), {}
        for size, _, path in entries:
            if _shown(path) not in wanted:
                continue
            if extension(path)[1:] in _NOT_READ:
                self._gaps["Not searched, since files of this kind are not read"].append(_shown(path))
            elif int(size) > self._context.reader.most_bytes:
                self._gaps["Not searched (too large)"].append(_shown(path))
            elif kind_by_name(path):
                sizes[path] = int(size)
        return sizes

    async def _fetch(self, paths: list[str], size: int) -> list[tuple[str, bytes]]:
        """Only those that really are documents. Plain grep has searched the others."""
        contents = await fetch(self._context.stage, paths, size)
        for path in paths:
            if path not in contents:
                self._gaps["Not searched (unreadable)"].append(_shown(path))
        return [(path, content) for path, content in contents.items() if document_kind(path, content)]

    async def _match(self, documents: dict[str, Document]) -> None:
        if not documents:
            return
        self._searched.update(documents)
        paths, texts = list(documents), [document.with_page_numbers() for document in documents.values()]
        firsts = list(accumulate((text.count("\n") + 1 for text in texts), initial=1))
        joined = "\n".join(texts).encode(errors="replace")
        command = Command(self._grep, joined, output_bytes=_MOST_OUTPUT, merge_output=False)
        outcome = await self._context.stage.run(command)
        if outcome.limit:
            self._gaps["Searched only in part, since too much matches"] += paths
        found = []
        for number, mark, line in re.findall(r"(?m)^(\d+)([:-])(.*)", outcome.stdout.decode(errors="replace")):
            at = bisect_right(firsts, int(number)) - 1
            found.append(Match(paths[at], int(number) - firsts[at] + 1, line, mark == "-"))
        # The lines around a match may belong to the next document.
        matching = {match.path for match in found if not match.is_context}
        self._matches += [match for match in found if match.path in matching]


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    """What is quick to read comes first."""
    batch: list[str] = []
    for path in sorted(sizes, key=lambda path: (kind_by_name(path) == "picture", sizes[path], path)):
        if batch and (len(batch) == _BATCH_FILES or sum(sizes[each] for each in (*batch, path)) > _BATCH_BYTES):
            yield batch
            batch = []
        batch.append(path)
    if batch:
        yield batch


async def fetch(stage: Stage, paths: Sequence[str], size: int) -> dict[str, bytes]:
    """The contents of those files that can be read, in one command. `size` is what they were listed as, together."""
    names = b"\0".join(map(os.fsencode, paths))
    outcome = await stage.run(Command(_TAR, names, output_bytes=size + 2**20, merge_output=False))
    return {} if outcome.limit else await asyncio.to_thread(_unpacked, outcome.stdout)


def _unpacked(packed: bytes) -> dict[str, bytes]:
    if not packed:
        return {}
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}


def _gap(path: str, result: Document | UnreadableError | None) -> str | None:
    if isinstance(result, UnreadableError):
        is_photo = result.cause == "no text" and kind_by_name(path) == "picture"
        return None if is_photo else f"Not searched ({result.cause})"
    if result is None or result.unfinished:
        return _NOT_YET
    return "Searched only in part; read_file says what is left out" if result.left_out else None


def _shown(path: str) -> str:
    return os.fsencode(path.removeprefix("./")).decode(errors="replace")
