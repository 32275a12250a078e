"""What a message says. Unless its task has `push_answer`, nothing in it can have come from inside a file. Pure.

So a run's answer and its reason stay out, as either may quote one, and a failure is told by its code.
"""

import re
from collections.abc import Sequence
from errno import EDQUOT, ENOSPC

from appliance.core.account import cited, describe, printable, summarise
from appliance.core.errors import StorageError
from appliance.core.formats.listing import first_of
from appliance.core.io.host_inputs import InputError
from appliance.core.notifications import Notification
from appliance.core.review import Summary
from appliance.core.run import Run
from appliance.core.tasks import Proposal, Task, TaskResult

_MOST_BYTES = 3000
"""ntfy turns a message of over 4,096 bytes into an attachment, and the link is still to come."""
_ROOM, _ROOM_WITH_LOSSES = 700, 2400
"""Characters for a list of changes."""
_MOST_NAMED = 10
_SPACES = re.compile(r"\s")
_MOST_ACTS = 10
_FAILURES = {
    "max_idle_steps": "It was getting nowhere.",
    "max_steps": "It reached its limit of steps.",
    "max_seconds": "It ran out of time.",
    "max_tokens": "It reached its limit of tokens.",
    "max_repeats": "The model kept repeating itself.",
    "max_malformed": "The model's replies could not be used.",
    "max_denials": "Too many of its calls were refused.",
    "max_checks": "Its check did not pass.",
    "turned_back": "Its check did not pass.",
    "max_verifications": "The verifier did not accept its work.",
    "model_unavailable": "The model could not be reached.",
    "sandbox_unavailable": "The sandbox does not work.",
    "context_length_exceeded": "The work did not fit the model's window.",
    "storage": "The disk refused a write.",
}


def about_run(run: Run, task: Task | None, proposals: Sequence[Proposal], arrived: Sequence[str] = ()) -> Notification:
    subject = f"Task {run.scheduled}" if run.scheduled else "A run"
    quotes = task is not None and task.push_answer
    about = {"task": run.scheduled, "run": run.id, "person": run.person}
    lines = [_changes("Applied", run.standing.applied, ()), *map(printable, run.acts[:_MOST_ACTS])]
    touched = {path for change in run.changes for path in (change.path, change.moved_from)}
    if arrived and not run.changes:
        lines.append(f"No file was changed for {_names(arrived)}.")
    elif not touched.isdisjoint(arrived) and (left := [path for path in arrived if path not in touched]):
        lines.append(f"Arrived too, and left in place: {_names(left)}.")
    if run.status == "failed":
        cause = (
            printable(run.reason or "") if quotes else _FAILURES.get(run.reason_code or "", "Open the run to see why.")
        )
        return _message("failure", f"{subject} failed", [*lines, cause], about)
    if run.status == "waiting":
        lines = [*_needs(run, proposals), *lines]
    # The answer comes last, so that it is what is cut.
    room = _MOST_BYTES - sum(len(line.encode(errors="replace")) + 2 for line in lines if line)
    lines += _answer(run, max(room, 100)) if quotes else []
    if run.status == "waiting":
        return _message("approval", f"{subject} needs a yes", lines, about)
    verdict = run.verdict if task and (quotes or run.verdict in task.verdicts) else None
    title = f"{subject}: {verdict}" if verdict else f"{subject} {'passed' if run.checked else 'is done'}"
    return _message("result", title, lines if any(lines) else ["Open the run to read its answer."], about)


def for_the_owner(run: Run, proposals: Sequence[Proposal]) -> Notification:
    """About the run of a person who cannot say yes."""
    return _message("approval", f"A run of {run.person} needs your yes", _needs(run, proposals), {"run": run.id})


def about_set_aside(name: str, task: Task, paths: Sequence[str]) -> Notification:
    lines = [f"It keeps failing on {_names(paths)}.", "Run the task to try again, or dismiss the file."]
    return _message("failure", f"Task {name} has set a file aside", lines, {"task": name, "person": task.person})


def about_failure(result: TaskResult, error: Exception, task: Task | None, person: str | None) -> Notification:
    """For a failure before any run began."""
    cause = f"The input {error.name} failed." if isinstance(error, InputError) else "It could not be started."
    if isinstance(error, StorageError) or (isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT)):
        cause = _FAILURES["storage"]
    body = printable(result.reason or "") if task and task.push_answer else f"{cause} The list of tasks says why."
    return _message("failure", f"Task {result.task} failed", [body], {"task": result.task, "person": person})


def reminder(name: str, task: Task, changed: Sequence[str]) -> Notification:
    files = f"Files: {_names(changed)}." if changed else None
    return _message("reminder", "Reminder", [task.prompt, files], {"task": name, "person": task.person})


def _needs(run: Run, proposals: Sequence[Proposal]) -> list[str | None]:
    if run.question:
        return [f"It asks to use {printable(run.question.call.name)}."]
    tasks = [f"It would {each.action} the task {each.name}. {each.when or 'When files arrive'}." for each in proposals]
    return [
        _changes("Waiting", run.standing.staged, proposals),
        *tasks,
        "No two attempts agree." if run.candidates else None,
    ]


def _changes(label: str, summary: Summary, proposals: Sequence[Proposal]) -> str | None:
    if tasks := {each.path for each in proposals}:
        summary = summarise(item for item in (*summary.losses, *summary.others) if item.path not in tasks)
    return f"{label}: {describe(summary, _ROOM_WITH_LOSSES if summary.losses else _ROOM)}." if summary.total else None


def _names(paths: Sequence[str]) -> str:
    return first_of(paths, _MOST_NAMED, printable)


def _answer(run: Run, room: int) -> list[str | None]:
    summary = run.data.get("summary") if isinstance(run.data, dict) else None
    sources = _cut("\n".join(cited(run.sources)), room // 2)
    return [_cut(summary if isinstance(summary, str) else run.answer or "", room - len(sources.encode()) - 10), sources]


def _cut(text: str, room: int) -> str:
    encoded = text.encode(errors="replace")
    return encoded[:room].decode(errors="ignore") + ("…" if len(encoded) > room else "")


def _message(kind: str, title: str, lines: Sequence[str | None], about: dict[str, str | None]) -> Notification:
    text = "\n\n".join(filter(None, lines))
    body = "\n".join(printable(_SPACES.sub(" ", line)) for line in text.splitlines())
    fields = {"kind": kind, "title": printable(" ".join(title.split()))[:120], "body": _cut(body, _MOST_BYTES)}
    return Notification.model_validate(fields | about)
