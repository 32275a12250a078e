"""Edits as a patch in git's format. Pure, given a way to read contents."""

import base64
import difflib
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator

from appliance.changes.edits import Edits, Entry, all_ancestors, is_folder
from appliance.changes.names import quoted
from appliance.core.errors import TooLargeError

MAX_BYTES = 256 * 2**20
_CONTEXT = 3
_MOST_COMPARISONS = 5_000_000

Read = Callable[[str], bytes]


def patch(edits: Edits, read: Read) -> bytes:
    sides = {path: (_tracked(edit.before), _tracked(edit.after)) for path, edit in sorted(edits.items())}
    renames = _renames(sides)
    moved = {*renames, *renames.values()}
    sides = {path: pair for path, pair in sides.items() if path not in moved}
    if sum(entry.size for pair in sides.values() for entry in pair if entry) > MAX_BYTES:
        raise TooLargeError(f"the changed files pass the limit of {MAX_BYTES // 2**20} MB for a diff; name fewer paths")
    parts = list(_notes(edits))
    for new, old in renames.items():
        header = f"diff --git {quoted('a/' + old)} {quoted('b/' + new)}\nsimilarity index 100%\n"
        parts.append(f"{header}rename from {quoted(old)}\nrename to {quoted(new)}\n".encode())
    for path, (before, after) in sides.items():
        if before and after and before.kind != after.kind:
            parts += [*_file(path, before, None, read), *_file(path, None, after, read)]
        else:
            parts += _file(path, before, after, read)
    return b"".join(parts)


def _tracked(entry: Entry | None) -> Entry | None:
    return None if is_folder(entry) else entry


def _git_mode(entry: Entry) -> str:
    return "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def _renames(sides: dict[str, tuple[Entry | None, Entry | None]]) -> dict[str, str]:
    """From new names to old, for files that moved unchanged."""
    deleted: dict[Entry, list[str]] = {}
    for path, (before, after) in reversed(sides.items()):
        if before and before.size and not after:
            deleted.setdefault(before, []).append(path)
    folders = all_ancestors(sides)
    return {
        path: deleted[after].pop()
        for path, (before, after) in sides.items()
        if after and not before and deleted.get(after) and path not in folders and deleted[after][-1] not in folders
    }


def _notes(edits: Edits) -> Iterator[bytes]:
    """What the format cannot say, as comments that `git apply` passes over."""
    filled = all_ancestors(edits)
    for path, edit in sorted(edits.items()):
        before, after = edit.before, edit.after
        if before and after and before.kind == after.kind and before.mode != after.mode:
            if is_folder(after) or {before.mode, after.mode} != {0o644, 0o755}:
                yield f"# mode {before.mode:03o} -> {after.mode:03o}: {quoted(path)}\n".encode()
        elif is_folder(before) != is_folder(after) and path not in filled:
            yield f"# empty folder {'added' if is_folder(after) else 'deleted'}: {quoted(path)}\n".encode()


def _file(path: str, before: Entry | None, after: Entry | None, read: Read) -> Iterator[bytes]:
    if before and after:
        modes = _git_mode(before), _git_mode(after)
        header = "old mode {}\nnew mode {}\n".format(*modes) if modes[0] != modes[1] else ""
        if not header and before.content == after.content:
            return
    elif entry := before or after:
        header = f"{'new' if after else 'deleted'} file mode {_git_mode(entry)}\n"
    else:
        return
    names = quoted(f"a/{path}"), quoted(f"b/{path}")
    yield f"diff --git {names[0]} {names[1]}\n{header}".encode()
    if before and after and before.content == after.content:
        return
    old, new = _content(before, read), _content(after, read)
    mode = f" {_git_mode(after)}" if after and not header else ""
    if b"\0" in old or b"\0" in new:
        yield f"index {_object_id(before, old)}..{_object_id(after, new)}{mode}\nGIT binary patch\n".encode()
        yield from _literal(new)
        return
    yield f"index {_object_id(before, old)[:7]}..{_object_id(after, new)[:7]}{mode}\n".encode()
    if old != new:
        end = "\t\n" if " " in path else "\n"
        yield ("--- " + (names[0] + end if before else "/dev/null\n")).encode()
        yield ("+++ " + (names[1] + end if after else "/dev/null\n")).encode()
        yield from _hunks(_lines(old), _lines(new))


def _content(entry: Entry | None, read: Read) -> bytes:
    if entry is None:
        return b""
    return os.fsencode(entry.content) if entry.kind == "link" else read(entry.content)


def _object_id(entry: Entry | None, content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() if entry else "0" * 40


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content, 1)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = ord("A") + len(chunk) - 1 if len(chunk) <= 26 else ord("a") + len(chunk) - 27
        yield bytes([length]) + base64.b85encode(chunk, pad=True) + b"\n"
    yield b"\n"


def _lines(content: bytes) -> list[bytes]:
    """Split as git does: a lone carriage return ends no line."""
    *lines, last = content.split(b"\n")
    return [line + b"\n" for line in lines] + ([last] if last else [])


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Comparison(old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n".encode()
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _marked(b" " if tag == "equal" else b"-", old[old_start:old_end])
            if tag != "equal":
                yield from _marked(b"+", new[new_start:new_end])


class _Comparison(difflib.SequenceMatcher[bytes]):
    """difflib can take quadratic time. Past a budget, what is left counts as replaced: a longer patch, but right."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new, self._budget = old, new, _MOST_COMPARISONS
        self._places: dict[bytes, list[int]] = vars(self)["b2j"]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self._old[alo:ahi], self._new[blo:bhi]
        if same := _common_start(old, new):
            return difflib.Match(alo, blo, same)
        if same := _common_start(old[::-1], new[::-1]):
            return difflib.Match(alo + len(old) - same, blo + len(new) - same, same)
        self._budget -= sum(1 + len(self._places.get(line, ())) for line in old)
        return super().find_longest_match(alo, ahi, blo, bhi) if self._budget > 0 else difflib.Match(alo, blo, 0)


def _common_start(old: list[bytes], new: list[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"
