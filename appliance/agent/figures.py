"""Whether an answer's figures are those that a tool gave. Pure."""

import re

from appliance.tables.numbers import number_readings

_FIGURE = re.compile(r"\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,']\d+)*")


def unfounded_figure(answer: str, given: str) -> str | None:
    """The first in the answer that is not in the given text, however either spells it. It may be rounded to cents."""
    known = {round(float(value), 2) for figure in _FIGURE.findall(given) for value in number_readings(figure)}
    known |= {float(digits) for digits in re.findall(r"\d+", given)}
    for figure in _FIGURE.findall(re.sub(r"\[[\d, ]+\]", "", answer)):
        if (readings := number_readings(figure)) and not known & {round(float(value), 2) for value in readings}:
            return str(figure)
    return None
