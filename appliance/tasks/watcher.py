"""The process that says which of the triggers' folders have changed. Setting up a watch can block for long."""

import json
import os

import watchfiles

from appliance.core.io.worker_protocol import NO_REQUEST, DaemonConnection


def main() -> None:
    daemon = DaemonConnection()
    folders: list[str] = json.loads(daemon.settings)
    watching = False
    for changes in watchfiles.watch(
        *folders, watch_filter=None, step=200, rust_timeout=200, yield_on_timeout=True, ignore_permission_denied=True
    ):
        paths = {path for _, path in changes}
        # The first report names them all, for what came while the watch was being set up.
        touched = [each for each in folders if not watching or any(_is_within(path, each) for path in paths)]
        watching = True
        if touched:
            daemon.send(NO_REQUEST, json.dumps(touched).encode())
            daemon.flush()
        # A watch stays with a folder that is deleted or moved, and not with its name. The daemon starts another.
        if any(kind == watchfiles.Change.deleted and path in folders for kind, path in changes):
            os._exit(0)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


if __name__ == "__main__":
    main()
