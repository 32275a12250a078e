"""What a message says. Unless its task has `push_answer`, nothing in it can have come from inside a file. Pure.

So a run's answer and its reason stay out, as either may quote one, and a failure is told by its code.
"""

from collections.abc import Sequence

from appliance.core.account import list_changes
from appliance.core.io.host_inputs import InputError
from appliance.core.notifications import Notification
from appliance.core.run import Run
from appliance.core.tasks import Task, TaskResult

_MOST_BYTES = 3000
"""ntfy turns a message of over 4,096 bytes into an attachment, and the link is still to come."""
_MOST_NAMED = 10
_FAILURES = {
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


def about_run(run: Run, task: Task | None) -> Notification:
    subject = f"Task {run.scheduled}" if run.scheduled else "A run"
    quotes = task is not None and task.push_answer
    about = {"task": run.scheduled, "run": run.id, "person": run.person}
    if run.status == "failed":
        cause = run.reason if quotes else _FAILURES.get(run.reason_code or "", "Open the run to see why.")
        return _message("failure", f"{subject} failed", [cause], about)
    lines = [_answer(run) if quotes else None]
    if applied := [change for change in run.changes if change not in run.staged]:
        lines.append(f"Applied: {list_changes(applied)}.")
    if run.status == "waiting":
        needs = f"It asks to use {run.question.call.name}." if run.question else f"Waiting: {list_changes(run.staged)}."
        # First, so that it is never what is cut.
        return _message("approval", f"{subject} needs a yes", [needs, *lines], about)
    verdict = run.verdict if task and (quotes or run.verdict in task.verdicts) else None
    title = f"{subject}: {verdict}" if verdict else f"{subject} {'passed' if run.checked else 'is done'}"
    return _message("result", title, lines if any(lines) else ["Open the run to read its answer."], about)


def about_failure(result: TaskResult, error: Exception, task: Task | None, person: str | None) -> Notification:
    """For a failure before any run began."""
    cause = f"The input {error.name} failed." if isinstance(error, InputError) else "It could not be started."
    body = result.reason if task and task.push_answer else f"{cause} The list of tasks says why."
    return _message("failure", f"Task {result.task} failed", [body], {"task": result.task, "person": person})


def reminder(name: str, task: Task, changed: Sequence[str]) -> Notification:
    more = f", and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
    files = f"Files: {', '.join(changed[:_MOST_NAMED])}{more}." if changed else None
    return _message("reminder", "Reminder", [task.prompt, files], {"task": name, "person": task.person})


def _answer(run: Run) -> str | None:
    summary = run.data.get("summary") if isinstance(run.data, dict) else None
    return summary if isinstance(summary, str) else run.answer


def _message(kind: str, title: str, lines: Sequence[str | None], about: dict[str, str | None]) -> Notification:
    body = "\n\n".join(filter(None, lines)).encode(errors="replace")
    text = body[:_MOST_BYTES].decode(errors="ignore") + ("…" if len(body) > _MOST_BYTES else "")
    text = "".join(character for character in text if character >= " " or character in "\n\t")
    return Notification.model_validate({"kind": kind, "title": " ".join(title.split())[:120], "body": text} | about)
