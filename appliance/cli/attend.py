"""Staying with a run in the terminal: its steps as they happen, its questions, and the review of its changes."""

import sys
from collections.abc import Sequence
from typing import Any

import typer

from appliance.cli.narration import describe_call, narrate
from appliance.cli.output import emit, interactive, note, one_line, safe, say
from appliance.cli.reviewing import candidate_lines, remarks_on, show_diff, show_summary
from appliance.client import Client
from appliance.core import events as e
from appliance.core.errors import ConflictError
from appliance.core.knowledge import Source
from appliance.core.run import Question, Run

_EXIT_CODES = {"done": 0, "running": 0, "failed": 1, "waiting": 3, "cancelled": 130}
_MOST_DIFF_LINES, _MOST_NAMED = 2000, 100


class _Screen:
    """Shows text as the model writes it, then wipes it, since only the answer belongs on standard output."""

    def __init__(self) -> None:
        self._live: Any = None
        self._text = ""

    def show(self, event: e.Event) -> None:
        if isinstance(event, e.Delta):
            self._write(event.text)
            return
        self.wipe()
        for line in narrate(event, full=False):
            note(*line)
        if isinstance(event, e.Asked | e.Briefed | e.Nudged | e.ToolFinished):
            self._write("")

    def wipe(self) -> None:
        if self._live:
            self._live.stop()
        self._text = ""

    def _write(self, text: str) -> None:
        if not sys.stderr.isatty():
            return
        from rich.console import Console  # Not above, since it is slow to load, and a script has no terminal.
        from rich.live import Live
        from rich.text import Text

        self._live = self._live or Live(
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._text = (self._text + text)[-1500:]
        self._live.update(Text("\n".join(safe(self._text or "…").split("\n")[-15:]), style="dim"))
        self._live.start()
        self._live.refresh()


def last_seq(client: Client, run_id: str) -> int:
    known = client.get(run_id).seq
    return max((event.seq for event in client.events(run_id, known, follow=False)), default=known)


def attend(client: Client, run_id: str, seen: int, as_json: bool = False) -> Run:
    """Follow the run until it ends, or waits for someone who is not at this terminal. Ctrl-C cancels it."""
    try:
        return _follow(client, run_id, seen, as_json)
    except KeyboardInterrupt:
        note("")
        return client.cancel(run_id)


def _follow(client: Client, run_id: str, seen: int, as_json: bool) -> Run:
    screen = _Screen()
    while True:
        try:
            for event in client.events(run_id, after=seen):
                seen = event.seq
                screen.show(event)
        finally:
            screen.wipe()
        run = client.get(run_id)
        if run.answer is not None and not as_json:
            say(run.answer)
            list_sources(run.sources)
        if run.status == "running":
            continue
        if run.status != "waiting" or as_json or not interactive():
            return run
        try:
            run = _answer(client, run, run.question) if run.question else _review(client, run)
        except EOFError:
            note("")
            return run
        if run.status != "running":
            return run


def _prompt(text: str) -> str:
    print(text, end="", file=sys.stderr, flush=True)
    return input().strip()


def _choice(question: str, letters: str) -> str:
    while (letter := _prompt(question).lower()[:1]) not in tuple(letters):
        pass
    return letter


def _answer(client: Client, run: Run, question: Question) -> Run:
    note(f"\nThis call waits for you ({question.reason}):", "yellow")
    note(describe_call(question.call))
    show_diff(client.pending_write(run.id).lines)
    always = f"[a]lways in this run for {one_line(', '.join(question.grounds), 60)}, " if question.grounds else ""
    letter = _choice(f"Allow it? [y]es, {always}[n]o, [l]ater: ", "yanl" if always else "ynl")
    if letter == "n":
        return client.deny(run.id, question.id, _prompt("Tell the model why (optional): "))
    return run if letter == "l" else client.approve(run.id, question.id, for_run=letter == "a")


def _review(client: Client, run: Run) -> Run:
    if run.answer is None or run.reason_code in ("conflict", "laptop"):
        return run
    note("")
    review = client.review(run.id)
    changed = [item.path for item in review.items if not item.only_moved]
    if changed:
        # Where many files only move, their lines would bury the rest.
        paths = changed if len(changed) <= _MOST_NAMED < len(review.items) else ()
        lines = client.diff(run.id, paths).decode(errors="replace").removesuffix("\n").split("\n")
        show_diff(lines if review.holds else lines[:_MOST_DIFF_LINES])
        if len(lines) > _MOST_DIFF_LINES and not review.holds:
            note(f"{len(lines) - _MOST_DIFF_LINES:,} more lines are in `appliance runs diff {run.id}`.", "yellow")
    show_summary(review.summary, remarks_on(review))
    skip = any(item.conflict for item in review.items)
    which = "those without a conflict" if skip else "these changes"
    letter = _choice(f"Apply {which}? [y]es, [n]o, [c]omment, [l]ater: ", "yncl")
    if letter == "c" and (comment := _prompt("What should be different? ")):
        return client.start(comment, continues=run.id)
    try:
        if letter == "y":
            return client.apply(run.id, snapshot=run.snapshot, skip_conflicts=skip)
        if letter == "n":
            return client.discard(run.id, snapshot=run.snapshot)
    except ConflictError as error:
        note(f"Nothing was {'applied' if letter == 'y' else 'discarded'}: {error}", "red")
    return run


def list_sources(sources: Sequence[Source]) -> None:
    lines: dict[str, None] = {}
    for source in sources:
        where = f"[{source.number}] {source.collection}: {source.place}: " if source.source else ""
        found = "checked, the quote is in the file" if source.quote else "checked, the passage is in the file"
        lines[one_line(where + (found if source.checked else f"UNVERIFIED, {source.problem}"), 500)] = None
    if lines:
        say("\n".join(["", *lines]))


def report(run: Run) -> None:
    """Where the run stands, and the commands that lead on from there."""
    if run.question:
        note(
            f"Run {run.id} waits for approval ({run.question.reason}):\n  {describe_call(run.question.call)}", "yellow"
        )
        note(f"Answer with `appliance runs approve {run.id}` or `appliance runs deny {run.id}`.")
    elif run.status == "waiting":
        note(f"Run {run.id} waits. {run.reason}", "yellow")
        show_summary(run.standing.staged)
        for line in candidate_lines(run):
            note(line)
        if run.staged and run.reason_code != "laptop":
            note(f"See `appliance runs diff {run.id}`, then `runs apply` or `runs discard` it.")
    elif run.status in ("failed", "cancelled"):
        note(f"Run {run.id} {'failed: ' if run.status == 'failed' else 'was '}{run.reason}", "red")
        if run.staged:
            show_summary(run.standing.staged)
            note(f"Its changes are staged, not applied. Go on with `appliance run --continue {run.id} TASK`.")
    elif run.changes and not run.idle:
        show_summary(run.standing.applied)
        note(f"Applied. `appliance runs undo {run.id}` reverses it.", "green")
    elif run.status == "done" and run.account:
        note(run.account)


def conclude(run: Run, as_json: bool) -> None:
    if as_json:
        emit(run.model_dump(mode="json"))
    report(run)
    raise typer.Exit(_EXIT_CODES[run.status])
