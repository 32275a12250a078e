"""`grep` over the documents in a folder: their text is searched by the same program, with the same pattern."""

import asyncio
import io
import os
import tarfile
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from appliance.core.documents import Document, UnreadableError
from appliance.core.stage import Command
from appliance.core.tool import Match, ToolContext
from appliance.documents.kinds import DOCUMENTS, extension, kind_by_name
from appliance.tools.documents import document_kind

READING_SECONDS = 45
"""For documents that are not cached. The same search again goes on where this one stopped."""
_BATCH_FILES = 50
_BATCH_BYTES = 32 * 2**20
_MOST_NAMED = 10
_MOST_OUTPUT = 16 * 2**20
_NOT_READ = "zip 7z rar gz tgz bz2 xz zst tar pages numbers pst ost one djvu xps mobi azw3 sqlite db"
_OTHER_KINDS = tuple(f".{suffix}" for suffix in _NOT_READ.split())
"""They hold text that a person would expect a search to find."""


@dataclass
class DocumentMatches:
    matches: list[Match] = field(default_factory=list)
    """Their lines are those of `read_file`."""
    searched: set[str] = field(default_factory=set)
    """What plain grep finds in these is only their source."""
    gaps: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The files that were not searched in full, by the reason."""

    @property
    def notes(self) -> list[str]:
        lines = []
        for reason, paths in self.gaps.items():
            names = ", ".join(" ".join(path.split()) for path in paths[:_MOST_NAMED])
            more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
            lines.append(f"[{reason}: {names}{more}]")
        return lines


async def search_documents(operand: str, pattern: str, closed: Sequence[str], context: ToolContext) -> DocumentMatches:
    """`operand` is a file or folder as grep is given it, and `closed` the names of folders that are not entered."""
    found, deadline = DocumentMatches(), time.monotonic() + READING_SECONDS
    sizes = await _candidates(operand, closed, context, found)
    for batch in _batches(sizes):
        if time.monotonic() > deadline:
            files, results = (
                [(path, b"") for path in batch],
                list[Document | UnreadableError | None]([None] * len(batch)),
            )
        else:
            files = await _fetch(batch, sum(sizes[path] for path in batch), context, found)
            results = await context.reader.read_all(files, deadline - time.monotonic())
        texts = {_shown(path): _text(_shown(path), each, found) for (path, _), each in zip(files, results, strict=True)}
        await _grep({path: text for path, text in texts.items() if text}, pattern, context, found)
    found.matches.sort(key=lambda match: (match.path, match.line))
    return found


async def _candidates(
    operand: str, closed: Sequence[str], context: ToolContext, found: DocumentMatches
) -> dict[str, int]:
    """The size of each document. As in grep, no link below the operand is followed, and a masked file is no file."""
    pruned = [word for name in closed for word in ("-o", "-name", name)][1:]
    suffixes = [suffix[1:] for suffix, kind in DOCUMENTS.items() if kind != "HTML"] + _NOT_READ.split()
    named = rf".*\.({'|'.join(suffixes)})|.*/(cur|new)/[0-9][^/]*"
    find = ["find", "-H", operand, "-regextype", "posix-extended", "(", *pruned, ")", "-prune", "-o"]
    find += ["-type", "f", "-iregex", named, "-printf", r"%s %p\0"]
    outcome = await context.stage.run(Command(find, output_bytes=_MOST_OUTPUT, merge_output=False))
    if outcome.limit:
        found.gaps["Not all documents were searched, since there are too many in"].append(operand)
    sizes = {}
    for entry in outcome.stdout.split(b"\0")[:-1]:
        size, _, path = os.fsdecode(entry).partition(" ")
        if extension(path) in _OTHER_KINDS:
            found.gaps["Not searched, since files of this kind are not read"].append(_shown(path))
        elif int(size) > context.reader.most_bytes:
            found.gaps["Not searched (too large)"].append(_shown(path))
        elif kind_by_name(path):
            sizes[path] = int(size)
    return sizes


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


async def _fetch(paths: list[str], size: int, context: ToolContext, found: DocumentMatches) -> list[tuple[str, bytes]]:
    """Only those that really are documents. Plain grep has searched the others."""
    tar = ["tar", "--create", "--file=-", "--absolute-names", "--dereference", "--hard-dereference", "--no-recursion"]
    names = b"\0".join(map(os.fsencode, paths))
    command = Command([*tar, "--null", "--files-from=-"], names, output_bytes=size + 2**20, merge_output=False)
    outcome = await context.stage.run(command)

    def unpack() -> list[tuple[str, bytes]]:
        contents = {}
        if outcome.stdout and not outcome.limit:
            with tarfile.open(fileobj=io.BytesIO(outcome.stdout), mode="r:") as archive:
                contents = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
        for path in paths:
            if path not in contents:
                found.gaps["Not searched (unreadable)"].append(_shown(path))
        return [(path, content) for path, content in contents.items() if document_kind(path, content)]

    return await asyncio.to_thread(unpack)


def _text(path: str, result: Document | UnreadableError | None, found: DocumentMatches) -> str:
    if result is None or (isinstance(result, Document) and result.unfinished):
        found.gaps["Not read yet, for lack of time; search again to go on"].append(path)
    elif isinstance(result, Document) and result.left_out:
        found.gaps["Searched only in part; read_file says what is left out"].append(path)
    elif isinstance(result, UnreadableError) and (result.cause != "no text" or kind_by_name(path) != "picture"):
        found.gaps[f"Not searched ({result.cause})"].append(path)
    if not isinstance(result, Document):
        return ""
    found.searched.add(path)
    return result.with_page_numbers()


async def _grep(texts: dict[str, str], pattern: str, context: ToolContext, found: DocumentMatches) -> None:
    if not texts:
        return
    paths, firsts = list(texts), [1]
    for text in texts.values():
        firsts.append(firsts[-1] + text.count("\n") + 1)
    joined = "\n".join(texts.values()).encode(errors="replace")
    outcome = await context.stage.run(
        Command(["grep", "-aniP", "-e", pattern], joined, output_bytes=_MOST_OUTPUT, merge_output=False)
    )
    if outcome.limit:
        found.gaps["Searched only in part, since too much matches"] += paths
    for printed in outcome.stdout.decode(errors="replace").split("\n")[:-1]:
        number, _, line = printed.partition(":")
        at = bisect_right(firsts, int(number)) - 1
        found.matches.append(Match(paths[at], int(number) - firsts[at] + 1, line))


def _shown(path: str) -> str:
    return os.fsencode(path.removeprefix("./")).decode(errors="replace")
