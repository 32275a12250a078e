"""The exact facts of a run, kept by the program so that no summary has to be trusted with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from appliance.agent.state import RunState
from appliance.core.account import phrases, summary_of
from appliance.core.stage import Change

_LONGEST_MESSAGE = 200


@dataclass(frozen=True)
class Section:
    heading: str
    lines: list[str]
    always_whole: bool = False
    width: int | None = None
    """Where room is short, a line is cut to this."""


def facts(state: RunState, staged: Sequence[Change], cut_tasks: Sequence[str]) -> list[Section]:
    """The most valuable first."""
    kept = [text for text in state.kept if text not in state.asked.keep]
    commands = [f"{' '.join(run.command.split())[:120]} -> exit {run.exit_code}" for run in state.commands]
    said = [" ".join(task.split()) for task in cut_tasks]
    sections = [
        Section("The owner said to keep", kept, always_whole=True),
        Section("Your to-do list", list(state.conversation.todo), always_whole=True),
        Section("You noted", list(state.conversation.notes)),
        Section("Decisions", state.decisions),
        Section("Changes that were applied", phrases(summary_of(state.applied))),
        Section("Changes that are staged", phrases(summary_of(staged))),
        Section("The owner said earlier", said, width=_LONGEST_MESSAGE),
        Section("Commands run", commands),
    ]
    return [replace(section, lines=list(dict.fromkeys(section.lines))) for section in sections if section.lines]


def write_note(sections: list[Section], room: int | None = None, whole_at: str = "") -> str:
    """At most about `room` characters, with the newest lines of each section and a pointer to the rest."""
    parts = []
    for section in sections:
        shown = section.lines
        if room is not None and not section.always_whole:
            # A section may take two thirds of what is left, so that the later ones still get a word in.
            width = section.width or room
            shown = [line if len(line) <= width else f"{line[:width]}... (all in {whole_at})" for line in shown]
            shown = _newest(shown, room if section is sections[-1] else room * 2 // 3)
            room -= sum(map(len, shown))
        if left_out := len(section.lines) - len(shown):
            shown = [f"({left_out} more in {whole_at})", *shown]
        parts.append("\n- ".join([f"{section.heading}:", *shown]))
    return "\n".join(parts) or "(nothing yet)"


def _newest(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(reversed(lines)):
        room -= len(line) + 3
        if room < 0:
            return lines[len(lines) - count :]
    return lines
