"""`appliance judge`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli import options
from appliance.cli.output import JsonFlag, emit, interactive, note, say, table
from appliance.core.errors import UsageError


def judge(
    question: Annotated[str, typer.Argument(help="The question, - for standard input, or the word `calibrate`.")],
    rest: Annotated[list[str] | None, typer.Argument(metavar="OPTIONS", help="Or for `calibrate`, a file.")] = None,
    named: Annotated[list[str] | None, typer.Option("--option", "-o", help="An option. By default yes and no.")] = None,
    listed: Annotated[str | None, typer.Option("--options", help="The options, with commas.")] = None,
    model: options.Model = None,
    threshold: Annotated[float | None, typer.Option(help="In place of `judge.threshold`.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question with a probability for each option. `judge calibrate FILE` measures thresholds on cases."""
    from appliance.cli.connect import connected
    from appliance.core.formats.parsing import MAX_BYTES, decode

    given = [*(named or ()), *filter(None, map(str.strip, (listed or "").split(",")))]
    if question == "calibrate":
        if len(rest or ()) != 1:
            raise UsageError("give `judge calibrate` one file of labelled cases")
        return _calibrate(Path((rest or [""])[0]), given, model, as_json)
    if question == "-":
        question = decode(sys.stdin.buffer.read(MAX_BYTES + 1), "the question")
    with connected() as client:
        found = client.judge(question, [*(rest or ()), *given] or ["yes", "no"], model, threshold)
    for opinion in (*found.earlier, found):
        chances = ", ".join(f"{option} {chance:.2f}" for option, chance in opinion.probabilities.items())
        note(f"{opinion.model}: {chances}" + (f"; not accepted: {opinion.doubt}" if opinion.doubt else ""))
    if as_json:
        emit(found.model_dump(mode="json"))
    elif found.status == "accepted":
        say(found.choice)
    elif interactive():
        while (choice := typer.prompt("Your answer", found.choice, err=True)) not in found.probabilities:
            pass
        return say(choice)
    raise typer.Exit(0 if found.status == "accepted" else 3)


def _calibrate(file: Path, given: list[str], model: str | None, as_json: bool) -> None:
    from appliance.cli.connect import connected
    from appliance.evals.calibration import read_cases, tabulate

    cases, answers = read_cases(file, given), []
    with connected() as client:
        for number, case in enumerate(cases, 1):
            answers.append(client.judge(case.question, case.options, model, refer=False))
            if sys.stderr.isatty():
                print(f"{number}/{len(cases)}", end="\r", file=sys.stderr)
    rows = tabulate(cases, answers)
    if as_json:
        return emit({"cases": len(cases), "model": answers[0].model, "thresholds": [row.model_dump() for row in rows]})
    say(f"{len(cases)} cases, model {answers[0].model}\n")
    cells = [
        [f"{r.threshold:.2f}", r.accepted, r.wrong, f"{r.wrong / r.accepted:.0%}" if r.accepted else "-"] for r in rows
    ]
    return table(["THRESHOLD", "ACCEPTED", "WRONG", "WRONG OF ACCEPTED"], cells)
