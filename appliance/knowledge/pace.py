"""How fast recent work went, to tell how long the rest will take."""

from collections import deque


class Pace:
    def __init__(self) -> None:
        self._recent: deque[tuple[int, float]] = deque(maxlen=100)

    def did(self, count: int, seconds: float) -> None:
        self._recent.append((count, seconds))

    def seconds_for(self, count: float) -> float | None:
        done = sum(count for count, _ in self._recent)
        return count * sum(seconds for _, seconds in self._recent) / done if done else None if count else 0
