"""The exact facts of a run, kept by the program so that no summary has to be trusted with them."""

from collections.abc import Sequence

from appliance.agent.state import RunState
from appliance.core.stage import Change


def facts(state: RunState, changes: Sequence[Change]) -> dict[str, list[str]]:
    """By heading, the most valuable first."""
    commands = [f"{' '.join(run.command.split())[:120]} -> exit {run.exit_code}" for run in state.commands]
    sections = {
        "The owner said to keep": [text for text in state.kept if text not in state.asked.keep],
        "You noted": list(state.conversation.notes),
        "Decisions": state.decisions,
        "Files changed": [f"{change.path} ({change.kind})" for change in changes],
        "Commands run": commands,
    }
    return {heading: list(dict.fromkeys(lines)) for heading, lines in sections.items() if lines}


def write_note(sections: dict[str, list[str]], room: int | None = None, whole_at: str = "") -> str:
    """At most about `room` characters, with the newest lines of each section and a pointer to the rest."""
    parts = []
    for place, (heading, lines) in enumerate(sections.items()):
        shown = lines
        if room is not None and not heading.startswith("The owner"):
            # A section may take two thirds of what is left, so that the later ones still get a word in.
            share = room if place == len(sections) - 1 else room * 2 // 3
            shown = _newest(lines, share)
            room -= sum(map(len, shown))
        rest = [f"({len(lines) - len(shown)} more in {whole_at})"] if len(shown) < len(lines) else []
        parts.append("\n- ".join([f"{heading}:", *rest, *shown]))
    return "\n".join(parts) or "(nothing yet)"


def _newest(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(reversed(lines)):
        room -= len(line) + 3
        if room < 0:
            return lines[len(lines) - count :]
    return lines
