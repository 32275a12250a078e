"""A run's events in words: briefly while it works, and in full afterwards."""

import json
from collections.abc import Iterator

from appliance.cli.output import one_line
from appliance.core import events as e
from appliance.core.chat import ToolCall
from appliance.core.run import Spending

Line = tuple[str, str | None]
"""Text, and its colour."""

_DIM = "bright_black"


def describe_call(call: ToolCall) -> str:
    """The whole call, with nothing left out, as a person must see it to approve it."""
    if call.name == "shell" and call.arguments.keys() == {"command"}:
        return f"$ {call.arguments['command']}"
    arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call.arguments.items())
    return f"{call.name}({arguments})"


def describe_spending(spent: Spending) -> str:
    parts = f"instructions {spent.instructions}, tools {spent.tools}, history {spent.history}, results {spent.results}"
    return f"{spent.prompt} of {spent.window} tokens: {parts}"


def _excerpt(text: str, most: int) -> Iterator[Line]:
    lines = text.splitlines()
    shown = lines if len(lines) <= most + 1 else lines[:most]
    for line in shown:
        yield f"    {one_line(line, 140)}", _DIM
    if len(lines) > len(shown):
        yield f"    … {len(lines) - len(shown)} more lines", _DIM


def narrate(event: e.Event, full: bool) -> Iterator[Line]:
    most = 12 if full else 3
    match event:
        case e.Asked() if full:
            yield f"\nTask ({event.settings.mode}, {event.settings.model}): {event.task}", "cyan"
        case e.Consulted() if full:
            yield f"  {event.purpose} ({event.seconds:.1f} s): {one_line(event.reply)}", _DIM
        case e.Replied():
            if full:
                usage = event.usage
                tokens = f"{usage.prompt_tokens} tokens in, {usage.cached_tokens} cached, {usage.completion_tokens} out"
                miss = f"; {event.effort.cache_miss}" if event.effort and event.effort.cache_miss else ""
                yield f"Step {event.step} ({event.seconds:.1f} s; {tokens}{miss})", None
                yield from _excerpt(event.message.content, most)
        case e.ToolStarted() if not event.aside or event.call.name == "read_file":
            yield f"  {one_line(describe_call(event.call), 400 if full else 140)}", _DIM if event.aside else "blue"
        case e.ToolFinished() if not event.aside:
            if event.outcome not in ("ok", "error"):
                yield f"  {event.outcome}: {one_line(describe_call(event.call))}", "yellow"
            yield from _excerpt(event.output, most)
            if event.acted:
                yield f"  {one_line(event.acted, 500)}", "yellow"
            if full:
                yield f"    ({event.seconds:.2f} s)", _DIM
        case e.Checked():
            verdict = "passed" if event.result.passed else f"failed with exit code {event.result.exit_code}"
            yield f"  check {verdict} ({event.seconds:.1f} s)", "green" if event.result.passed else "yellow"
            if full or not event.result.passed:
                yield from _excerpt(event.result.output, most)
        case e.Nudged() if event.cause not in ("check", "verifier"):
            yield f"  turned back: {one_line(event.text, 140)}", "yellow"
        case e.Abandoned():
            yield f"  starting over: {one_line(event.reason, 140)}", "yellow"
        case e.Trimmed() if event.context:
            what = f"{len(event.cleared)} results cleared, {len(event.dropped)} messages dropped"
            yield f"  prompt cut from {event.tokens_before} to {event.context.prompt} tokens: {what}", _DIM
        case e.Delegated():
            yield (
                f"  {event.kind} {one_line(event.name)} (run {event.run})" + f": {one_line(event.goal)}" * (not full),
                "cyan",
            )
        case e.Verified():
            verdict = event.result.verdict
            yield f"  verifier: {verdict.replace('_', ' ')}", "green" if verdict == "confirmed" else "yellow"
            yield from _excerpt("\n".join(event.result.problems), most)
        case e.Routed() if full or event.scope != "request":
            choice = event.choice
            yield f"  {choice.route} chose {choice.model}: {one_line(choice.reason, 200)}", _DIM
        case e.Noted():
            yield f"  {one_line(event.text, 400)}", "yellow"
        case e.Resumed():
            yield f"  going on: {event.cause}", "yellow"
        case _ if full:
            yield from _aftermath(event)


def _aftermath(event: e.Event) -> Iterator[Line]:
    match event:
        case e.ApprovalAsked():
            yield f"  asked ({event.reason}): {describe_call(event.call)}", "yellow"
        case e.ApprovalAnswered():
            verdict = "refused" if not event.allowed else "allowed for the run" if event.for_run else "allowed"
            yield f"  {verdict} by {event.key}" + (f": {event.reason}" if event.reason else ""), None
        case e.Answered():
            yield f"Answer: {event.answer}", None
        case e.FilesSettled():
            yield event.account or f"Files {event.action}", None
        case e.Rewound():
            yield f"Rewound to step {event.step}", None
        case e.StatusChanged():
            yield event.status.capitalize() + (f": {event.reason}" if event.reason else ""), None
