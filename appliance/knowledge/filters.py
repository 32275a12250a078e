"""Which files a search's `path`, `since` and `until` leave. Pure."""

from collections.abc import Mapping, Sequence

from appliance.core.errors import UsageError
from appliance.core.formats.gitignore import Patterns, is_valid
from appliance.core.knowledge import SearchRequest
from appliance.knowledge.fields.records import File
from appliance.knowledge.records import folded


def passing(request: SearchRequest, files: Sequence[File], dates: Mapping[int, str]) -> list[int]:
    """The files' ids, newest first. A date in `dates`, from a field, counts before a mail's, photo's or the disk's."""
    path = (request.path or "").removeprefix("./")
    if path.strip("./") and not is_valid(path):
        raise UsageError(f"{path[:80]!r} is not a folder, a file or a pattern such as *.pdf")
    patterns = Patterns([folded(path)]) if path.strip("./") else None
    days = {}
    for file in files:
        day = dates.get(file.id) or file.day or ""
        # A year or a month is the start of its days.
        if request.since and day < request.since:
            continue
        if request.until and not "" < day[: len(request.until)] <= request.until:
            continue
        if patterns is None or file.source == path or patterns.matches(folded(file.source)):
            days[file.id] = day
    return sorted(days, key=days.__getitem__, reverse=True)
