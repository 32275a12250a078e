"""Long output goes to a file, and the model gets its two ends."""

from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Model
from appliance.core.stage import Stage

_MOST_TOKENS = 8000
_MOST_CHARACTERS_PER_TOKEN = 6


class Truncator:
    def __init__(self, model: Model | None, stage: Stage, window: int) -> None:
        """Output that no model will read is counted in bytes, and `window` is the most of those."""
        self._model = model
        self._stage = stage
        self.tokens = min(window // 4, _MOST_TOKENS) if model else window

    async def clip(self, text: str, name: str) -> str:
        if len(text.encode()) <= self.tokens:
            return text
        sample = text[: self.tokens * _MOST_CHARACTERS_PER_TOKEN]
        count = await self._count(sample)
        if sample == text and count <= self.tokens:
            return text
        path = await self._stage.keep_output(f"{name}.txt", text.encode() + b"\n")
        room = len(sample)
        while True:
            room = int(room * min(0.9, 0.9 * self.tokens / max(count, 1)))
            head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
            head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
            gap = phrase("cut", count=len(text) - len(head) - len(tail), path=path)
            clipped = f"{head}\n{gap}\n{tail}"
            if room == 0 or (count := await self._count(clipped)) <= self.tokens:
                return clipped

    async def _count(self, text: str) -> int:
        return (await self._model.count_texts([text]))[0] if self._model else len(text.encode())
