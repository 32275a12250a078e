"""The program in a run's sandbox that finds files, and tells what can be known of each without reading its text.

Its input is an order as JSON. It prints a line of JSON with what it passed over, and then a line for each file.
"""

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from appliance.core.folder_map import NOT_ENTERED
from appliance.core.formats.globs import alternatives, deeper, matches
from appliance.core.formats.listing import first_of
from appliance.documents.kinds import kind_by_name


def _below(folder: str, deep: bool = True) -> Iterator[str]:
    for place, folders, names in os.walk(folder or "."):
        folders[:] = [name for name in folders if deep and name not in NOT_ENTERED]
        paths = (os.path.normpath(os.path.join(place, name)) for name in names)
        yield from (path for path in paths if os.path.isfile(path) and not os.path.islink(path))


def _found(given: str) -> tuple[set[str], set[str], set[str]]:
    """The files that a path, a folder or a glob names, those that only lie deeper, and all that it chose from."""
    if os.path.isfile(given):
        return {given}, set(), set()
    if os.path.isdir(given):
        seen = set(_below(given))
        return {path for path in seen if matches("**", os.path.relpath(path, given))}, set(), seen
    named, lower, seen = set[str](), set[str](), set[str]()
    for glob in alternatives(given):
        start, *wild = re.split(r"[*?\[]", glob)
        seen.update(walked := list(_below(os.path.dirname(start), deep=bool(wild))))
        paths = walked if wild else list(filter(os.path.isfile, [glob]))
        named.update(path for path in paths if matches(glob, path))
        lower.update(path for path in paths if matches(deeper(glob), path))
    return (named, lower - named, seen) if named else (lower, set(), seen)


def _beside(named: set[str], seen: set[str]) -> Iterator[str]:
    """The files that share a folder with a named one, but for hidden ones."""
    folders = set(map(os.path.dirname, named))
    return (path for path in seen if os.path.dirname(path) in folders and not os.path.basename(path).startswith("."))


def _facts(path: str, status: os.stat_result, hashed: bool, most_bytes: int) -> dict[str, object]:
    facts: dict[str, object] = {"size": status.st_size, "modified": str(date.fromtimestamp(status.st_mtime))}
    try:
        if hashed and status.st_size:
            with open(path, "rb") as file:
                facts["digest"] = hashlib.file_digest(file, "sha256").hexdigest()
        if kind_by_name(path) == "picture" and status.st_size <= most_bytes:
            from appliance.documents.formats.pictures import time_taken

            facts["taken"] = time_taken(Path(path).read_bytes()) or ""
    except OSError as error:
        facts["problem"] = error.strerror
    return {"path": path, **facts}


def main() -> None:
    order = json.load(sys.stdin)
    found = {given: _found(given) for given in order["files"]}
    paths = sorted({path for named, _, _ in found.values() for path in named})
    beside = sorted({path for named, _, seen in found.values() for path in _beside(named, seen)}.difference(paths))
    passed_over = {
        "count": len(paths),
        "missing": [given for given, (named, _, _) in found.items() if not named],
        "deeper": len({path for _, lower, _ in found.values() for path in lower}.difference(paths)),
        "beside_count": len(beside),
        "beside_names": first_of([" ".join(path.split()) for path in beside], 5),
    }
    print(json.dumps(passed_over))
    statuses = {path: os.stat(path) for path in paths} if len(paths) <= order["most_files"] else {}
    sizes = Counter(status.st_size for status in statuses.values())
    for path, status in statuses.items():
        hashed = sizes[status.st_size] > 1 or (order["hash_all"] and status.st_size <= order["most_bytes"])
        print(json.dumps(_facts(path, status, hashed, order["most_bytes"])))


if __name__ == "__main__":
    main()
