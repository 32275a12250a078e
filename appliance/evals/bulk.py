"""Long files from short declarations, the same on every machine."""

import random
import re
from collections.abc import Iterator
from datetime import timedelta

from appliance.evals.task import Bulk

_FIELD = re.compile(
    r"\{(?:(?P<number>n)|time:(?P<time>[^{}]+)|(?P<low>\d+)\.\.(?P<high>\d+)|(?P<options>[^{}|]*\|[^{}]*))\}"
)


def generate(path: str, bulk: Bulk) -> Iterator[str]:
    # Only `random()` is promised to give the same sequence in every version of Python.
    draw = random.Random(path).random

    def fill(field: re.Match[str]) -> str:
        if field["number"]:
            return str(number)
        if field["time"]:
            return (bulk.start + timedelta(seconds=bulk.every_seconds * (number - 1))).strftime(field["time"])
        if field["options"]:
            options = field["options"].split("|")
            return options[int(draw() * len(options))]
        low, high = sorted((int(field["low"]), int(field["high"])))
        return str(low + int(draw() * (high - low + 1))).zfill(len(field["low"]))

    for number in range(1, bulk.lines + 1):
        yield _FIELD.sub(fill, bulk.put.get(number, bulk.line)) + "\n"
