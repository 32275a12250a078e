"""The process that waits for one folder to change. Watching a hung mount would block whoever does it."""

import os

import watchfiles

from appliance.knowledge.worker import serve


class Watcher:
    def __init__(self, root: str, homes: list[str]) -> None:
        self._root = os.path.realpath(root)
        # The index may lie in the folder, and writing it must not count as a change.
        own = tuple(f"{home}/" for home in homes if not self._root.startswith(f"{home}/"))
        self._changes = watchfiles.watch(
            self._root,
            watch_filter=lambda _, path: not path.startswith(own),
            debounce=1000,
            step=100,
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        self._watching = False

    def changed(self) -> list[str]:
        """The first answer comes as soon as the folder is watched, and each later one when something has changed."""
        for changes in self._changes:
            if changes or not self._watching:
                self._watching = True
                return sorted({os.path.relpath(path, self._root) for _, path in changes})
        raise ValueError("the watch has ended")


if __name__ == "__main__":
    serve(Watcher)
