"""A conversation in the terminal: one run, continued with each message."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, InMemoryHistory

from appliance.cli.attend import attend, last_seq, report
from appliance.cli.connect import on_box
from appliance.cli.narration import describe_spending
from appliance.cli.output import interactive, note, say
from appliance.client import Client
from appliance.core import events as e
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UnreachableError, UsageError
from appliance.core.laptop import AWAITS_LAPTOP


class Session:
    def __init__(self, client: Client, options: dict[str, Any], files: list[Path]) -> None:
        self._client = client
        self._options = options
        self._files = files
        self._run: str | None = None
        self._keep: list[str] = []
        self._afresh: dict[str, Any] = {}
        """What a new conversation takes over from the run that this one continues."""
        if earlier := options.pop("continues", None):
            run = client.get(earlier)
            self._run = run.id
            if run.laptop and not on_box():
                self._afresh = {"here": Path(run.laptop.folder)} if Path.cwd() == Path(run.laptop.folder) else {}
            elif workspace := run.workspace_name or (on_box() and run.workspace):
                self._afresh = {"workspace": workspace}
        self._commands: dict[str, Callable[[str], None]] = {
            "/compact": self._compact,
            "/clear": self._clear,
            "/rewind": self._rewind,
            "/context": self._context,
            "/keep": self._mark_to_keep,
            "/file": self._attach,
            "/mode": self._mode,
            "/undo": self._undo,
            "/help": self._help,
        }

    def converse(self) -> None:
        for line in self._lines():
            word, _, rest = line.partition(" ")
            if word in ("/exit", "/quit"):
                break
            try:
                if word in self._commands:
                    self._commands[word](rest.strip())
                elif re.fullmatch(r"/\w+", word):
                    raise UsageError(f"there is no command {word}; /help lists them")
                elif line:
                    self._send(line)
            except KeyboardInterrupt:
                if not interactive():
                    raise
                note("")
            except UnreachableError:
                raise
            except ApplianceError as error:
                note(str(error), "red")
        if self._run:
            note(f"Go on later with `appliance chat --continue {self._run}`.")

    def _lines(self) -> Iterator[str]:
        if not interactive():
            yield from (line.strip() for line in sys.stdin)
            return
        history = Home.find().data / "chat-history"
        history.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        history.touch(mode=0o600)
        completer = WordCompleter([*self._commands, "/exit"], sentence=True)
        typed = InMemoryHistory() if self._options.get("memory") is False else FileHistory(history)
        prompt: PromptSession[str] = PromptSession(history=typed, completer=completer)
        note("Say what you need. /help lists commands, and Ctrl-D leaves.")
        while True:
            try:
                yield prompt.prompt("\n> ").strip()
            except KeyboardInterrupt:
                continue
            except EOFError:
                return

    def _send(self, text: str) -> None:
        seen = last_seq(self._client, self._run) if self._run else 0
        before = self._client.get(self._run).snapshot if self._run else 0
        options = self._options if self._run else self._afresh | self._options
        self._run = self._client.start(text, self._files, **options, keep=self._keep, continues=self._run).id
        self._keep, self._files = [], []
        run = attend(self._client, self._run, seen)
        if run.status != "done" or run.snapshot != before:
            report(run)

    def _current(self) -> str:
        if self._run is None:
            raise UsageError("the conversation has not begun")
        return self._run

    def _compact(self, _: str) -> None:
        """Put a recap in place of the messages so far."""
        self._client.compact(self._current())
        self._context("")

    def _clear(self, _: str) -> None:
        """Begin a new conversation."""
        if self._run and self._client.get(self._run).staged:
            note(f"Run {self._run} keeps its staged changes; `appliance runs apply` or `discard` settles them.")
        self._run, self._keep = None, []
        note("Cleared.")

    def _rewind(self, step: str) -> None:
        """[STEP] Take back your last message and its staged changes, or go back to a step."""
        run_id = self._current()
        if step and not step.isdecimal():
            raise UsageError("give a step's number, or nothing to take back the last message")
        target = int(step) if step else self._step_before_last_message(run_id)
        if target is None:
            run = self._client.get(run_id)
            if set(run.changes) - set(run.staged):
                raise UsageError("changes were applied since that message; /undo them first")
            if run.staged:
                self._client.discard(run_id, run.snapshot)
            self._clear("")
        else:
            self._client.rewind(run_id, target)
            note(f"Back at the end of step {target}.")

    def _step_before_last_message(self, run_id: str) -> int | None:
        step, starts = 0, list[int]()
        for event in self._client.events(run_id, follow=False):
            if isinstance(event, e.Asked):
                starts.append(step)
            elif isinstance(event, e.Replied):
                step = event.step
            elif isinstance(event, e.Rewound) and event.conversation:
                step, starts = event.step, [start for start in starts if start < event.step]
        return starts[-1] if len(starts) > 1 else None

    def _context(self, _: str) -> None:
        """Show how the window is spent."""
        spent = self._client.get(self._current()).context
        say(describe_spending(spent) if spent else "Nothing has been sent yet.")

    def _mark_to_keep(self, text: str) -> None:
        """TEXT Keep this in the prompt, however much else is cut."""
        if not text:
            raise UsageError("say what to keep")
        self._keep.append(text)
        note("It goes with your next message, and stays.")

    def _attach(self, path: str) -> None:
        """PATH Send this file or folder with your next message."""
        if not (path and os.path.exists(os.path.expanduser(path))):
            raise UsageError("name a file or folder of this machine")
        self._files.append(Path(path))
        note("It goes with your next message.")

    def _mode(self, mode: str) -> None:
        """MODE Switch to plan, manual, review or auto."""
        if mode not in ("plan", "manual", "review", "auto"):
            raise UsageError("the modes are plan, manual, review and auto")
        self._options["mode"] = mode
        note(f"The mode is {mode}, from your next message.")

    def _undo(self, _: str) -> None:
        """Reverse all that this conversation has applied."""
        run = self._client.undo(self._current())
        note(run.reason or "" if run.reason_code == AWAITS_LAPTOP else "Undone.")

    def _help(self, _: str) -> None:
        """Show this list."""
        for name, command in self._commands.items():
            note(f"{name:<9} {command.__doc__}")
        note(f"{'/exit':<9} Leave.")
