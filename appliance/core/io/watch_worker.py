"""The process behind `watching.watch`. Each folder gets a watch of its own, so one that is closed hides no other."""

import errno
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from inotify_simple import Event, INotify, flags

from appliance.core.io.worker_protocol import NO_REQUEST, DaemonConnection

_APPEARS = flags.CREATE | flags.MOVED_TO | flags.ATTRIB
"""A change of its mode may open a folder."""
_ENDS = flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT
_WATCHED = _APPEARS | _ENDS | flags.MODIFY | flags.CLOSE_WRITE | flags.DELETE | flags.MOVED_FROM | flags.ONLYDIR
_QUIET_MS = 100
_LONGEST_BURST_SECONDS = 1


class Watch:
    def __init__(self, roots: Sequence[str], skipped: Sequence[str]) -> None:
        self._roots, self._skipped = roots, {os.path.realpath(folder) for folder in skipped}
        self._inotify = INotify()
        self._paths: dict[int, set[str]] = {}
        """Of each watch. Roots may overlap, under different names."""
        self._ended = False

    def bursts(self) -> Iterator[list[str]]:
        yield sorted(self._everything())
        while not self._ended:
            changed, events = set[str](), self._inotify.read()
            until = time.monotonic() + _LONGEST_BURST_SECONDS
            while events:
                changed.update(path for event in events for path in self._changed(event))
                events = self._inotify.read(_QUIET_MS) if time.monotonic() < until else []
            if changed:
                yield sorted(changed)

    def _everything(self) -> Sequence[str]:
        for root in self._roots:
            self._add(root)
        return self._roots

    def _changed(self, event: Event) -> Iterator[str]:
        if event.mask & flags.Q_OVERFLOW:
            yield from self._everything()
        elif event.mask & flags.IGNORED:
            self._paths.pop(event.wd, None)
        for folder in list(self._paths.get(event.wd, ())):
            path = os.path.join(folder, event.name) if event.name else folder
            if event.mask & _ENDS and path in self._roots:
                self._ended = True
            elif event.mask & flags.ISDIR and event.mask & flags.MOVED_FROM:
                self._drop(path)
            elif event.mask & flags.ISDIR and event.mask & _APPEARS and event.name:
                self._add(path)
            yield path

    def _add(self, top: str) -> None:
        """Each folder is watched before it is listed, so that none can appear in between."""
        pending = [(top, os.path.realpath(top))]
        while pending:
            folder, real = pending.pop()
            is_root = folder in self._roots
            if real in self._skipped and not is_root:
                continue
            try:
                number = self._inotify.add_watch(folder, _WATCHED | (0 if is_root else flags.DONT_FOLLOW))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise OSError("there are too many folders; raise fs.inotify.max_user_watches") from None
                continue
            self._paths.setdefault(number, set()).add(folder)
            with suppress(OSError), os.scandir(folder) as entries:
                inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
                pending += [(entry.path, os.path.join(real, entry.name)) for entry in inner]

    def _drop(self, top: str) -> None:
        """A watch would follow its folder to wherever that is moved."""
        for number, paths in list(self._paths.items()):
            paths -= {path for path in paths if f"{path}/".startswith(f"{top}/") and path not in self._roots}
            if not paths:
                del self._paths[number]
                with suppress(OSError):
                    self._inotify.rm_watch(number)


def main() -> None:
    daemon = DaemonConnection()
    try:
        for paths in Watch(**json.loads(daemon.settings)).bursts():
            daemon.send(NO_REQUEST, json.dumps(paths).encode())
            daemon.flush()
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
