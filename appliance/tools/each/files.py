"""The files that `ask_each` goes through: those in the run's sandbox, or else those of its collections."""

import asyncio
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from appliance.core.chat import Image
from appliance.core.documents import Document, UnreadableError
from appliance.core.errors import ApplianceError
from appliance.core.formats.globs import alternatives, deeper, matches
from appliance.core.knowledge import Documents
from appliance.core.stage import Command
from appliance.core.tool import ToolContext, ToolError, relative_path
from appliance.documents.kinds import is_read, kind_of
from appliance.fields.locating import Finding
from appliance.fields.values import named
from appliance.tools.batches import fetch

MOST_FILES = 20_000
_FACTS = ("/run/appliance/bin/python", "-I", "-B", "-m", "appliance.documents.facts")
_LISTING_SECONDS = 1800
_LISTING_BYTES = 64 * 2**20


@dataclass(slots=True)
class File:
    path: str
    size: int | None = None
    modified: str = ""
    taken: str = ""
    digest: str = ""
    problem: str = ""
    """Why it has no values, or what of it was not read."""
    textless: bool = False
    """The index has found no words in this photo."""
    findings: dict[str, Finding] = field(default_factory=dict)


@dataclass(frozen=True)
class Content:
    digest: str
    """Of what was read, which may be newer than what was listed."""
    document: Document
    images: tuple[Image, ...] = ()


class Place(Protocol):
    async def find(self, wanted: Sequence[str]) -> tuple[list[File], list[str]]:
        """The files, and a note for each way in which they may be fewer than was meant."""

    async def read(self, files: Sequence[File], sees: bool) -> list[Content | str]:
        """For one that cannot be read, the reason. With `sees`, a photo also comes as a picture."""


@dataclass(frozen=True)
class InSandbox:
    context: ToolContext
    will_read: bool

    async def find(self, wanted: Sequence[str]) -> tuple[list[File], list[str]]:
        context = self.context
        order = {"files": [relative_path(each, context.workspace) for each in wanted], "hash_all": self.will_read}
        stdin = json.dumps(order | {"most_files": MOST_FILES, "most_bytes": context.reader.most_bytes}).encode()
        command = Command(_FACTS, stdin, seconds=_LISTING_SECONDS, output_bytes=_LISTING_BYTES, merge_output=False)
        outcome = await context.stage.run(command)
        if outcome.limit or outcome.exit_code:
            raise ToolError(f"Cannot list the files: {outcome.limit or outcome.last_error_line}.")
        first, *lines = outcome.stdout.splitlines()
        passed_over = json.loads(first)
        _check_count(passed_over["count"])
        notes = _about_missing(passed_over["missing"])
        if count := passed_over["deeper"]:
            notes.append(f"{count} more in the folders below were not taken, as they would be with **/")
        if count := passed_over["beside_count"]:
            notes.append(f"{count} more in the same folders were not taken: {passed_over['beside_names']}")
        return [File(**json.loads(line)) for line in lines], notes

    async def read(self, files: Sequence[File], sees: bool) -> list[Content | str]:
        reader, results = self.context.reader, dict[str, Content | str]()
        sizes = {file.path: file.size or 0 for file in files if (file.size or 0) <= reader.most_bytes}
        fetched = await fetch(self.context.stage, sizes)
        waiting = list(fetched.items())
        scans = dict.fromkeys(fetched, -1)
        while waiting:
            documents, earlier, waiting = await reader.read_all(waiting), waiting, []
            for (path, content), document in zip(earlier, documents, strict=True):
                assert document
                if isinstance(document, Document) and document.unfinished and len(document.scans) > scans[path]:
                    scans[path] = len(document.scans)
                    waiting.append((path, content))
                else:
                    results[path] = await self._content(path, content, document, sees)
        too_large = f"too large: it is over the limit of {reader.most_bytes >> 20} MB (index.file_mb)"
        return [results.get(file.path, "unreadable" if file.path in sizes else too_large) for file in files]

    async def _content(
        self, path: str, content: bytes, document: Document | UnreadableError, sees: bool
    ) -> Content | str:
        images: tuple[Image, ...] = ()
        if sees and kind_of(path, content) == "picture":
            try:
                images = (Image.of("image/jpeg", await self.context.reader.picture(content)),)
            except UnreadableError as error:
                return str(error)
        if isinstance(document, UnreadableError) and not images:
            return str(document) if is_read(path) else document.cause
        return Content(
            hashlib.sha256(content).hexdigest(), document if isinstance(document, Document) else Document(""), images
        )


@dataclass(frozen=True)
class InCollections:
    """A document's path begins with its collection."""

    documents: Documents
    collections: Sequence[str]

    async def find(self, wanted: Sequence[str]) -> tuple[list[File], list[str]]:
        every = {f"{each.collection}/{each.source}": each for each in await self.documents.listed(self.collections)}
        found = {given: await asyncio.to_thread(_named_by, given, every) for given in wanted}
        chosen = {path: every[path] for path in sorted({path for paths in found.values() for path in paths})}
        _check_count(len(chosen))
        notes = _about_missing([given for given, paths in found.items() if not paths])
        used = {each.collection for each in chosen.values()}
        if others := sum(every[path].collection in used and not every[path].textless for path in every.keys() - chosen):
            notes.append(f"The files were chosen by name, and {others} other documents were not read")
        failed = "`appliance index status` says why it cannot be read"
        files = [
            File(
                path,
                modified=each.day or "",
                digest=each.digest or "",
                problem=failed if each.failed else "",
                textless=each.textless,
            )
            for path, each in chosen.items()
        ]
        return files, notes

    async def read(self, files: Sequence[File], sees: bool) -> list[Content | str]:
        results = list[Content | str]()
        for file in files:
            collection, _, source = file.path.partition("/")
            try:
                images = await self.documents.pictures(collection, source) if sees else ()
                if file.textless:
                    results.append(Content(file.digest, Document(""), images))
                else:
                    document, digest = await self.documents.document(collection, source)
                    results.append(Content(digest, document, images))
            except ApplianceError as error:
                results.append(str(error))
        return results


def _named_by(given: str, paths: Iterable[str]) -> list[str]:
    """With or without the collection before it, and at any depth, since a search shows no folders to choose from."""
    globs = [each for glob in alternatives(given) for each in (glob, deeper(glob), f"{glob}/**")]
    return [
        path for path in paths if any(matches(glob, path) or matches(glob, path.partition("/")[2]) for glob in globs)
    ]


def _check_count(count: int) -> None:
    if count > MOST_FILES:
        raise ToolError(f"That is {count:,} files, and the limit is {MOST_FILES:,}. Take one folder at a time.")


def _about_missing(missing: Sequence[str]) -> list[str]:
    return [f"No file was found for {named(missing)}"] if missing else []
