"""Labelled cases for the judge, and what each threshold would accept of them."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from appliance.core.errors import UsageError
from appliance.core.formats.parsing import validate
from appliance.core.judging import Judgement, JudgeRequest
from appliance.core.value import JsonObject, Value
from appliance.evals.records import read_records

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LABELS = ("label", "answer", "expected")


class Case(JudgeRequest):
    label: str


class Row(Value):
    threshold: float
    accepted: int
    wrong: int


def read_cases(file: Path, options: Sequence[str]) -> list[Case]:
    """A case with no options of its own has those given, or else every label in the file."""
    found = {}
    for line, fields in read_records(file, lambda text: _rows(text, file)):
        label = next((fields[key] for key in _LABELS if fields.get(key) not in (None, "")), None)
        if label is None or not fields.get("question"):
            raise UsageError(f"{file}, case at line {line}: it needs a `question` and a `label`")
        own = fields.get("options") or ()
        own = [option.strip() for option in own.split("|")] if isinstance(own, str) else own
        found[line] = (fields["question"], own, str(label).strip())
    if not found:
        raise UsageError(f"{file} has no cases")
    labels = sorted({label.casefold() for _, _, label in found.values()})
    cases = []
    for line, (question, own, label) in found.items():
        given = {"question": question, "options": own or options or labels, "label": label}
        cases.append(case := validate(Case, given, f"{file}, case at line {line}"))
        if label.casefold() not in map(str.casefold, case.options):
            raise UsageError(f"{file}, case at line {line}: its label {label!r} is not among its options")
    return cases


def _rows(text: str, file: Path) -> Iterator[tuple[int, JsonObject]]:
    for separator in ",;\t":
        reader, header = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), None
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                names = [cell.lower() for cell in cells]
                if "question" in names and {*names} & {*_LABELS}:
                    header = names
                elif header and any(cells):
                    if any(cells[len(header) :]):
                        raise UsageError(f"{file}, line {reader.line_num}: it has more cells than the header")
                    yield reader.line_num, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise UsageError(f"{file}, line {reader.line_num}: {error}") from None
        if header:
            return
    raise UsageError(f"{file} has no header with the columns `question` and `label`")


def tabulate(cases: Sequence[Case], answers: Sequence[Judgement]) -> list[Row]:
    judged = [
        (answer.probabilities[answer.choice], answer.choice.casefold() != case.label.casefold())
        for case, answer in zip(cases, answers, strict=True)
    ]
    taken = {threshold: [wrong for chance, wrong in judged if chance >= threshold] for threshold in THRESHOLDS}
    return [Row(threshold=threshold, accepted=len(wrong), wrong=sum(wrong)) for threshold, wrong in taken.items()]
