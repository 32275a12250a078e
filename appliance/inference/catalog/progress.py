"""How long jobs tell their caller what they are doing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def step(self, label: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[int], None]]:
        """A step of `total` bytes, of which `done` need no work. Call what it yields with the bytes done so far."""
