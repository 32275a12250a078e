"""Edits as a patch in git's format. Pure, given a way to read contents.

What that format cannot say, or cannot say readably, is in `#` comments at the top, which `git apply` passes over.
"""

import codecs
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from appliance.changes.edits import Edits, Entry, all_ancestors, is_folder, parent
from appliance.changes.hunks import binary_hunk, text_hunks
from appliance.changes.moves import moved_files, moved_folders
from appliance.changes.names import quoted, readable_size

MAX_BYTES = 256 * 2**20
"""Of all the contents that one patch compares."""
MAX_FILE_BYTES = 8 * 2**20
PASSED_OVER = b"# `git apply` passes over the files above. `runs diff --binary` includes them.\n"

Read = Callable[[str], bytes]


class Versions(NamedTuple):
    """A file's content before and after. It is empty where there is no file."""

    path: str
    old: bytes
    new: bytes


Describes = Callable[[Versions], bool]


class _Side(NamedTuple):
    path: str
    entry: Entry


def patch(
    edits: Edits,
    read: Read,
    read_moved: Read | None = None,
    *,
    binary: bool = False,
    file_bytes: int = MAX_FILE_BYTES,
    describes: Describes = lambda _: False,
) -> bytes:
    """`read` takes a digest, and `read_moved` the new path of a file that was moved unchanged.

    `describes` is offered each file that cannot be shown as text, and says whether the caller will describe it.
    """
    writer = _Writer(edits, read, read_moved, binary, MAX_BYTES if binary else file_bytes, describes)
    sections = list(writer.sections())
    if writer.incomplete and not binary:
        writer.notes.append(PASSED_OVER)
    return b"".join([*_folder_notes(edits), *writer.notes, *sections])


def comment(text: str) -> bytes:
    return f"# {text}\n".encode()


def commented(hunks: Iterable[bytes]) -> Iterator[bytes]:
    return (b"# " + line + b"\n" for line in b"".join(hunks).split(b"\n") if line)


def _folder_notes(edits: Edits) -> Iterator[bytes]:
    filled, moved = all_ancestors(edits), moved_folders(edits)
    left = set(moved.values())
    for path, edit in sorted(edits.items()):
        before, after = edit.before, edit.after
        if path in moved and moved.get(parent(path)) != parent(moved[path]):
            yield comment(f"folder moved: {quoted(moved[path])} -> {quoted(path)}")
        elif before and after and edit.keeps_folder and before != after:
            yield comment(f"mode {before.mode:03o} -> {after.mode:03o}: {quoted(path)}")
        elif is_folder(before) != is_folder(after) and path not in filled and path not in moved and path not in left:
            yield comment(f"empty folder {'added' if is_folder(after) else 'deleted'}: {quoted(path)}")
        if after and is_folder(after) and not is_folder(before) and after.mode & 0o002:
            yield comment(f"mode {after.mode:03o}, which lets everyone write: {quoted(path)}")


class _Writer:
    def __init__(
        self, edits: Edits, read: Read, read_moved: Read | None, binary: bool, file_bytes: int, describes: Describes
    ) -> None:
        self.notes: list[bytes] = []
        self._describes = describes
        self.incomplete = False
        self._edits, self._read, self._read_moved = edits, read, read_moved
        self._binary, self._file_bytes, self._room = binary, file_bytes, MAX_BYTES
        self._sources = moved_files(edits)
        self._targets = {source: path for path, source in self._sources.items()}

    def sections(self) -> Iterator[bytes]:
        befores = {
            path: _Side(path, e.before) for path, e in self._edits.items() if e.before and not is_folder(e.before)
        }
        afters = {path: _Side(path, e.after) for path, e in self._edits.items() if e.after and not is_folder(e.after)}
        pairs = {path: s for path, s in self._sources.items() if self._git_can_move(befores[s], afters[path])}
        renamed = set(pairs.values())
        for path in sorted(self._edits):
            before, after = None if path in renamed else befores.get(path), afters.get(path)
            if before and path in pairs:
                self.notes.append(comment(f"replaced: {quoted(path)}, by {quoted(pairs[path])}"))
            if before and (path in pairs or (after and before.entry.kind != after.entry.kind)):
                yield from self._section(before, None)
                before = None
            if path in pairs:
                yield from self._section(befores[pairs[path]], after, moved=True)
            elif before or after:
                if path in self._sources:
                    self.notes.append(comment(f"moved: {quoted(self._sources[path])} -> {quoted(path)}"))
                yield from self._section(before, after)

    def _git_can_move(self, before: _Side, after: _Side) -> bool:
        in_the_way = is_folder(self._edits[before.path].after) or is_folder(self._edits[after.path].before)
        return before.entry.kind == after.entry.kind and not in_the_way

    def _section(self, before: _Side | None, after: _Side | None, *, moved: bool = False) -> Iterator[bytes]:
        old, new = before or after, after or before
        if old is None or new is None:
            return
        names = quoted(f"a/{old.path}"), quoted(f"b/{new.path}")
        modes = self._modes(before, after)
        same = before is not None and after is not None and self._same(before, after)
        header = modes + ("similarity index 100%\n" if moved and same else "")
        header += f"rename from {quoted(old.path)}\nrename to {quoted(new.path)}\n" if moved else ""
        contents = None if same else self._contents(before, after)
        self.incomplete |= contents is None and not same
        if contents is None and not (before and after and header):
            return
        yield f"diff --git {names[0]} {names[1]}\n{header}".encode()
        if contents is None:
            return
        ids = _object_id(before, contents[0]), _object_id(after, contents[1])
        mode = "" if modes else f" {_git_mode(new.entry)}"
        if any(map(_is_opaque, contents)):
            yield f"index {ids[0]}..{ids[1]}{mode}\nGIT binary patch\n".encode()
            yield from binary_hunk(contents[1])
            return
        yield f"index {ids[0][:7]}..{ids[1][:7]}{mode}\n".encode()
        if contents[0] != contents[1]:
            end = "\t\n" if " " in old.path + new.path else "\n"
            yield ("--- " + (names[0] + end if before else "/dev/null\n")).encode()
            yield ("+++ " + (names[1] + end if after else "/dev/null\n")).encode()
            yield from text_hunks(*contents)

    def _same(self, before: _Side, after: _Side) -> bool:
        if before.entry.unread or after.entry.unread:
            return self._sources.get(after.path) == before.path
        return before.entry.content == after.entry.content

    def _modes(self, before: _Side | None, after: _Side | None) -> str:
        if before and after:
            if before.entry.mode != after.entry.mode:
                self.notes.append(
                    comment(f"mode {before.entry.mode:03o} -> {after.entry.mode:03o}: {quoted(after.path)}")
                )
            old, new = _git_mode(before.entry), _git_mode(after.entry)
            return f"old mode {old}\nnew mode {new}\n" if old != new else ""
        if after and after.entry.mode & 0o002:
            self.notes.append(comment(f"mode {after.entry.mode:03o}, which lets everyone write: {quoted(after.path)}"))
        side = before or after
        return f"{'new' if after else 'deleted'} file mode {_git_mode(side.entry)}\n" if side else ""

    def _contents(self, before: _Side | None, after: _Side | None) -> tuple[bytes, bytes] | None:
        """None if the change is told in a comment instead."""
        sides = [side for side in (before, after) if side]
        sizes = [side.entry.size for side in sides]
        what = "changed" if before and after else "added" if after else "deleted"
        told = f"{what}: {quoted(sides[-1].path)} ({' -> '.join(map(readable_size, sizes))})"
        if max(sizes) > self._file_bytes or sum(sizes) > self._room:
            self.notes.append(comment(f"too large to show, {told}"))
            return None
        old = self._content(before, self._targets.get(before.path, "")) if before else b""
        new = self._content(after, after.path) if after else b""
        self._room -= sum(sizes)
        if not self._binary and (_is_opaque(old) or _is_opaque(new)):
            texts = _as_utf8(old), _as_utf8(new)
            if texts[0] is None or texts[1] is None:
                if not self._describes(Versions(sides[-1].path, old, new)):
                    self.notes.append(comment(f"binary file {told}"))
            else:
                self.notes += [comment(f"UTF-16 text {told}"), *commented(text_hunks(texts[0], texts[1]))]
            return None
        return old, new

    def _content(self, side: _Side, moved_to: str) -> bytes:
        if side.entry.kind == "link":
            return os.fsencode(side.entry.content)
        if side.entry.unread and self._read_moved:
            return self._read_moved(moved_to)
        return self._read(side.entry.content)


def _is_opaque(content: bytes) -> bool:
    """The source of a PDF or an RTF may be plain text, but nobody could review it."""
    return b"\0" in content or content[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"%PDF-", b"{\\rtf"))


def _as_utf8(content: bytes) -> bytes | None:
    """The text of a file that is UTF-16, with or without its byte-order mark, or that is text already."""
    if not _is_opaque(content):
        return content
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        codec = "utf_16"
    elif 4 * max(content[::2].count(0), content[1::2].count(0)) > len(content):
        codec = "utf_16_be" if content[::2].count(0) > content[1::2].count(0) else "utf_16_le"
    else:
        return None
    try:
        text = content.decode(codec)
    except UnicodeDecodeError:
        return None
    if codec != "utf_16" and "\n" not in text:
        return None
    return None if any(ord(letter) < 9 for letter in set(text)) else text.encode()


def _git_mode(entry: Entry) -> str:
    return "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def _object_id(side: _Side | None, content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() if side else "0" * 40
