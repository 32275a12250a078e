"""Long files from short declarations, the same on every machine."""

import random
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from appliance.evals.task import Bulk

Draw = Callable[[], float]
"""Of a generator's methods, only `random()` is promised to give the same sequence in every version of Python."""

_FIELD = re.compile(
    r"\{(?:(?P<number>n)|time:(?P<time>[^{}]+)|(?P<low>\d+)\.\.(?P<high>\d+)|(?P<options>[^{}|]*\|[^{}]*))\}"
)


def generate(path: str, bulk: Bulk) -> Iterator[str]:
    draw = random.Random(path).random
    for number in range(1, bulk.lines + 1):
        yield fill(bulk.put.get(number, bulk.line), number, bulk.start, bulk.every_seconds, draw) + "\n"


def fill(template: str, number: int, start: datetime, every_seconds: float, draw: Draw) -> str:
    """The template with a value in each field, as the item of this number in a series."""

    def value(field: re.Match[str]) -> str:
        if field["number"]:
            return str(number)
        if field["time"]:
            return (start + timedelta(seconds=every_seconds * (number - 1))).strftime(field["time"])
        if field["options"]:
            options = field["options"].split("|")
            return options[int(draw() * len(options))]
        low, high = sorted((int(field["low"]), int(field["high"])))
        return str(low + int(draw() * (high - low + 1))).zfill(len(field["low"]))

    return _FIELD.sub(value, template)
