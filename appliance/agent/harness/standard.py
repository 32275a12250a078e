"""The standard harness: the model's own loop, opened with what it would otherwise spend steps to learn."""

import re
import shlex
from datetime import date

from appliance.agent.context.survey import Lines, spell, survey
from appliance.agent.context.word_overlap import stems
from appliance.agent.harness.plain import PlainHarness
from appliance.agent.prompts.phrases import phrase
from appliance.core.events import Briefed
from appliance.core.formats.sizes import spell_size
from appliance.core.tool import Listing

_MOST_LISTED = 60
_MOST_SHOWN_CHARACTERS = 24_000
_LARGE_BYTES = 10_000


class StandardHarness(PlainHarness):
    async def brief(self) -> Briefed:
        """Whatever varies goes into the opening, so that one cached head serves every task, folder and day."""
        context = self._context
        state = context.journal.state
        asked, earlier = state.asked, state.conversation
        plain = await super().brief()
        if asked.settings.tools == ():
            return plain
        room = min(context.window // 2, _MOST_SHOWN_CHARACTERS)
        found = await survey(asked.task, context.gate.preview, room, search=True, attached=asked.settings.attached)
        parts = [phrase("today", date=date.today())]
        if context.environment:
            parts.append(context.environment)
        if found.listing.paths or found.listing.complete:
            parts.append(_listing(found.listing, asked.task, min(_MOST_LISTED, context.window // 100)))
        parts += [_file(path, lines) for path, lines in found.shown.items()]
        told = [entry.message.content for entry in earlier.entries if entry.kind == "task"]
        news = [part for part in parts if not any(part in opening for opening in told)]
        return plain.model_copy(
            update={
                "opening": "\n\n".join([*news, plain.opening]),
                "listing": found.listing.paths,
                "shown": found.shown,
                "seen": found.seen,
            }
        )

    def _statement(self, task: str) -> str:
        """Marked, so that it stands out from the files before it."""
        return task if self._context.journal.state.asked.settings.tools == () else phrase("task", task=task)


def _listing(listing: Listing, task: str, most: int) -> str:
    """Of many files, those that share words with the task and then those nearest the top."""
    if not listing.paths:
        return phrase("no_files")
    filled = {path.rstrip("/").rpartition("/")[0] + "/" for path in listing.paths}
    paths = list(listing.paths)
    if len(paths) <= most:
        paths = [path for path in paths if path not in filled]
    wanted = stems(task)
    kept = set(sorted(paths, key=lambda path: (-len(stems(path) & wanted), path.rstrip("/").count("/")))[:most])
    lines = []
    for path in filter(kept.__contains__, paths):
        size = listing.sizes.get(path)
        name = _quoted(path)
        lines.append(f"{name} ({spell_size(size)})" if size is not None and not 0 < size < _LARGE_BYTES else name)
    if len(kept) < len(paths) or not listing.complete:
        lines.append(phrase("more_files"))
    return phrase("listing", lines="\n".join(lines))


def _quoted(path: str) -> str:
    """As `ls` does it. A model copies a name into a command as it saw it."""
    return path if re.fullmatch(r"[\w./+,=@%-]+", path) else shlex.quote(path.replace("\n", "\\n"))


def _file(path: str, lines: Lines) -> str:
    """The fence is longer than any in the file, so that its text cannot pose as the task."""
    text = spell(lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return phrase("shown_part" if 0 in lines else "shown_file", path=_quoted(path), fence=fence, text=text)
