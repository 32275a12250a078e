"""Whether a prompt that leaves a GPU is worth copying off it, while a request waits for the room."""

from dataclasses import dataclass

_LEAST_TOKENS = 128
_CHANCE_OF_RETURN = 1 / 8
"""For a prompt that was asked only once."""


@dataclass
class CopyPrices:
    """Seconds for a token, as measured."""

    reading: float | None = None
    copying: float | None = None

    def note_reading(self, tokens: int, seconds: float) -> None:
        self.reading = _blended(self.reading, tokens, seconds)

    def note_copying(self, tokens: int, seconds: float) -> None:
        self.copying = _blended(self.copying, tokens, seconds)

    @property
    def copying_pays(self) -> bool:
        return self.reading is None or self.copying is None or self.copying < self.reading * _CHANCE_OF_RETURN


def _blended(known: float | None, tokens: int, seconds: float) -> float | None:
    if tokens < _LEAST_TOKENS:
        return known
    return seconds / tokens if known is None else (3 * known + seconds / tokens) / 4
