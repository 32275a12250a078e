"""`appliance eval`."""

import signal
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.connect import connected, on_box
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table
from appliance.core.config.home import Home
from appliance.core.errors import UsageError

if TYPE_CHECKING:
    from appliance.evals.results import Attempt, Conditions, Result

_SUITE_HELP = (
    "`household`, its half `dev` or `test`, their parts `everyday-dev`, `harder-dev`, `everyday-test` "
    "and `harder-test`, a folder, or one task file."
)


def evaluate(
    suite: Annotated[str, typer.Argument(help=_SUITE_HELP)],
    model: Annotated[str | None, typer.Option(help="The model to measure.")] = None,
    profile: Annotated[str | None, typer.Option(help="The harness profile, such as `plain`.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Have the verifier test each result.")] = False,
    attempts: Annotated[int | None, typer.Option(min=1, help="The most attempts at each task, as for `run`.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only tasks so named. Repeat it, or use commas.")
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only tasks of this kind. Repeat it, or use commas.")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=16, help="How many tasks to run at once.")] = 1,
    max_seconds: Annotated[float, typer.Option(help="The time that each task may take.")] = 300,
    out: Annotated[Path | None, typer.Option(help="Write the result here too, after each task.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the tasks that are already in --out.")] = False,
    against: Annotated[Path | None, typer.Option(help="The result to compare with. By default the last.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a suite of tasks, and report passes, damage, false `done`, steps, tokens and time."""
    from appliance.core.formats.parsing import validate
    from appliance.evals import runner
    from appliance.evals.results import Conditions, History, begin, read_result, write_result
    from appliance.evals.suite import load_suite

    if not on_box():
        raise UsageError("an evaluation makes its workspaces beside the daemon; run it on the box")
    home = Home.find()
    loaded = load_suite(suite, only or (), kind or ())
    given = {"model": model, "profile": profile, "max_seconds": max_seconds, "verify": verify, "attempts": attempts}
    conditions = validate(Conditions, given, "the options")
    earlier = read_result(against) if against else None
    result = begin(loaded.name, conditions, out, resume)
    history = History(home.data / "evals", loaded.name)
    pending = [case for case in loaded.cases if (case.name, case.fingerprint) not in result.identities]

    # `timeout` and systemd stop a command with SIGTERM, and its run must not be left going.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    interrupted = False
    try:
        if pending:
            with connected() as client, closing(runner.attempts(client, pending, conditions, jobs)) as ended:
                for number, done in enumerate(ended, len(loaded.cases) - len(pending) + 1):
                    _progress(f"{number}/{len(loaded.cases)}", done)
                    result = result.adding(done)
                    history.keep(result)
                    if out:
                        write_result(out, result)
    except KeyboardInterrupt:
        interrupted = True
        note(f"Stopped, with {len(result.tasks)} done." + (" Add --resume to go on." if out else ""))
    finally:
        signal.signal(signal.SIGTERM, handler)
    if result.tasks:
        _report(result, earlier or history.before(result), as_json)
    if interrupted:
        raise typer.Exit(130)


def _progress(position: str, attempt: "Attempt") -> None:
    reasons = [f"damaged {', '.join(attempt.damage)}"] if attempt.damage else []
    why = one_line("; ".join([*reasons, *attempt.faults]), 240)
    verdict = "pass" if attempt.passed else "FAIL, false done" if attempt.false_done else "FAIL"
    cost = f"{attempt.steps:2} steps {attempt.seconds:6.1f} s"
    line = f"{position:>7}  {verdict:<16}  {attempt.name:<20} {cost}  run {attempt.run}  {why}"
    note(line.rstrip(), None if attempt.passed else "red")


def _report(result: "Result", earlier: "Result | None", as_json: bool) -> None:
    from appliance.evals.report import HEADERS, compare, models, rows, summarise

    summary = summarise(result.tasks)
    comparison = compare(result, earlier) if earlier else None
    if earlier and not comparison:
        note("The earlier result holds none of these tasks as they are now, so nothing is compared.")
    if as_json:
        against = comparison.model_dump(mode="json") if comparison else None
        emit({**result.model_dump(mode="json"), "summary": summary.model_dump(), "against": against})
        return
    total = summary.all
    false_done = ""
    if total.false_done is not None and total.passed < total.tasks:
        false_done = f" Of the {total.tasks - total.passed} that failed, {total.false_done} ended `done`."
    say(
        f"{result.suite}, {_setting(models(result.tasks), result.conditions)}: {total.passed} of {total.tasks} passed "
        f"({total.passed / total.tasks:.0%}), {total.damaged} did damage ({total.damaged / total.tasks:.0%})."
        f"{false_done}\n"
        "Steps, tokens and seconds are medians per task.\n"
    )
    if not comparison or comparison.now.all.tasks < total.tasks:
        table(HEADERS, rows(summary))
        if not comparison:
            return
        say(f"\nBoth results hold {comparison.now.all.tasks} of these tasks.")
    setting = _setting(comparison.models, comparison.conditions)
    say(f"In brackets, the result of {comparison.started.astimezone():%Y-%m-%d %H:%M}, {setting}.\n")
    table(HEADERS, rows(comparison.now, comparison.earlier))
    say(f"\nNewly passed: {', '.join(comparison.gained) or 'none'}")
    say(f"Newly failed: {', '.join(comparison.lost) or 'none'}")


def _setting(models: tuple[str, ...], conditions: "Conditions") -> str:
    return (
        f"model {' and '.join(models)}"
        + (f", profile {conditions.profile}" if conditions.profile else "")
        + (", verified" if conditions.verify else "")
        + (f", up to {conditions.attempts} attempts" if conditions.attempts else "")
    )
