"""Finds the moves in what a command did, however it made them: a file that arrives is matched with one that left."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from itertools import islice, product

from appliance.changes.edits import Edits, Entry, is_folder, name_of

_COMPARED_BYTES, _COMPARED_PAIRS = 2**20, 400

Key = Callable[[str, Entry], Hashable]


class Pairing:
    """`sources` maps each arrival to the original that it comes from, which may be the one at its own path."""

    def __init__(
        self, edits: Edits, arrivals: Iterable[str], originals: Iterable[str], digest: Callable[[str], str | None]
    ) -> None:
        """`digest` reads an original, which is put off until its size fits an arrival."""
        self.sources: dict[str, str] = {}
        self.unchanged: set[str] = set()
        """The arrivals whose content is that of their source."""
        self._edits, self._digest = edits, cache(digest)
        self._arrivals = {path: entry for path in sorted(arrivals) if (entry := _tracked(edits[path].after))}
        self._originals = {path: entry for path in sorted(originals) if (entry := _tracked(edits[path].before))}

    def match_unchanged(self, earlier_sources: Mapping[str, str], *, says_move: bool) -> None:
        """A move keeps a file's date, which tells apart files with the same content. A copy and a deletion do not."""
        self._match_own(earlier_sources, dated=True)
        dates = {(entry.size, entry.mtime_ns) for entry in self._originals.values()}
        taken_over = {path for path, entry in self._arrivals.items() if (entry.size, entry.mtime_ns) in dates}
        # `cp -p a backup` and an edit of `a` leave the same files as a move followed by a new `a`.
        left = {path for path in self._originals if says_move or path in taken_over or self._vacated(path)}
        self._match(lambda path, entry: (entry.mtime_ns, name_of(path)), self._arrivals, left)
        self._match(lambda _, entry: entry.mtime_ns, self._arrivals, left)
        self._match_own(earlier_sources, dated=False)
        self._match(lambda path, _: name_of(path), self._new(), self._deleted())
        self._match(lambda _, __: None, [path for path in self._new() if self._arrivals[path].size], self._deleted())

    def follow(self, path: str, source: str) -> None:
        """Note that an arrival is a changed version of this original, if both are still unmatched."""
        arrival, original = self._arrivals.get(path), self._originals.get(source)
        if arrival and original and arrival.kind == original.kind:
            self._pair(path, source)

    def match_changed(self, read_arrival: Callable[[str], bytes], read_original: Callable[[str], bytes]) -> None:
        """A file that was moved and edited at once is known by its name, or by the lines that it kept."""
        new, deleted = _by_name(self._new()), _by_name(self._deleted())
        for name, paths in new.items():
            if len(paths) == len(deleted.get(name, ())) == 1:
                self.follow(paths[0], deleted[name][0])
        small_new = [path for path in self._new() if 0 < self._arrivals[path].size <= _COMPARED_BYTES]
        small_deleted = [path for path in self._deleted() if 0 < self._originals[path].size <= _COMPARED_BYTES]
        for path, source in islice(product(small_new, small_deleted), _COMPARED_PAIRS):
            if (
                path in self._arrivals
                and source in self._originals
                and _alike(read_original(source), read_arrival(path))
            ):
                self.follow(path, source)

    def _match_own(self, earlier_sources: Mapping[str, str], *, dated: bool) -> None:
        for path, entry in list(self._arrivals.items()):
            for source in (earlier_sources.get(path, path), path):
                original = self._originals.get(source)
                if original is None or (original.kind, original.size) != (entry.kind, entry.size):
                    continue
                if (not dated or original.mtime_ns == entry.mtime_ns) and self._content(source) == entry.content:
                    self._pair(path, source)
                    self.unchanged.add(path)
                    break

    def _match(self, key: Key, arrivals: Iterable[str], originals: Iterable[str]) -> None:
        wanted = {path: (self._arrivals[path].size, key(path, self._arrivals[path])) for path in arrivals}
        outlines = set(wanted.values())
        offered: dict[Hashable, deque[str]] = defaultdict(deque)
        for source in sorted(self._originals.keys() & originals):
            entry = self._originals[source]
            if (outline := (entry.size, key(source, entry))) in outlines:
                offered[outline, entry.kind, self._content(source)].append(source)
        for path, outline in wanted.items():
            if sources := offered.get((outline, self._arrivals[path].kind, self._arrivals[path].content)):
                self._pair(path, sources.popleft())
                self.unchanged.add(path)

    def _pair(self, path: str, source: str) -> None:
        self.sources[path] = source
        del self._arrivals[path], self._originals[source]

    def _content(self, source: str) -> str | None:
        entry = self._originals[source]
        return self._digest(source) if entry.unread else entry.content

    def _vacated(self, path: str) -> bool:
        return _tracked(self._edits[path].after) is None

    def _new(self) -> list[str]:
        return [path for path in self._arrivals if _tracked(self._edits[path].before) is None]

    def _deleted(self) -> list[str]:
        return list(filter(self._vacated, self._originals))


def _tracked(entry: Entry | None) -> Entry | None:
    return None if entry is None or is_folder(entry) or entry.kind == "special" else entry


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[name_of(path)].append(path)
    return grouped


def _alike(old: bytes, new: bytes) -> bool:
    if not old or not new:
        return False
    old_lines, new_lines = set(old.splitlines()), set(new.splitlines())
    return new.startswith(old) or 2 * len(old_lines & new_lines) >= max(len(old_lines), len(new_lines))
