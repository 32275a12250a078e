"""Checking the sums that a model writes out in its notes. Pure."""

import ast
import operator
import re
from collections.abc import Callable

_NUMBER = r"\d{1,12}(?:[.,]\d{1,2}(?!\d)|\.\d+)?"
_TERM = rf"\(*{_NUMBER}\)*"
_EQUATION = re.compile(
    rf"(?:^- |[:=] |[^\W\d]{{2}} )({_TERM}(?: [-+*/\u00d7] {_TERM})+) = (-?{_NUMBER})(?![.,:/]?\d|%| [-+*/\u00d7] )"
)
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def corrected(notes: str) -> str | None:
    """The notes as far as the first wrong result, which is put right. None if none is wrong."""
    lines = notes.splitlines()
    for number, line in enumerate(lines):
        for found in _EQUATION.finditer(line):
            try:
                value = _value(ast.parse(found[1].replace(",", ".").replace("\u00d7", "*"), mode="eval").body)
            except (SyntaxError, ZeroDivisionError):
                continue
            said = found[2].replace(",", ".")
            if abs(value - float(said)) > 0.5001 * 10 ** -len(said.partition(".")[2]):
                right = f"{value:.4f}".rstrip("0").rstrip(".")
                return "\n".join([*lines[:number], line[: found.start(2)] + right, ""])
    return None


def _value(node: ast.expr) -> float:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    return float(ast.literal_eval(node))
