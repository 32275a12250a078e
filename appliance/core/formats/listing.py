"""Naming the first few of many."""

from collections.abc import Callable, Sequence


def first_of(items: Sequence[str], most: int, spelt: Callable[[str], str] = str, between: str = ", ") -> str:
    """Such as `a, b and 3 more`."""
    names = between.join(map(spelt, items[:most]))
    return f"{names} and {len(items) - most:,} more" if len(items) > most else names
