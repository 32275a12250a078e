"""Token counts for a model whose tokenizer is on another machine."""

import json
import math
import re

from appliance.core.chat import ChatRequest

# Tokenizers give a token to each digit, mark and short run of letters, and up to one to each byte of a rare script.
_PIECE = re.compile(rb"[A-Z]?[a-z]{1,4}| {2,8}|[^ ]")
_PER_MESSAGE = 8
_TOOL_PREAMBLE = 100
_MARGIN = 1.1


def _pieces(text: str) -> int:
    return _PIECE.subn(b"", text.encode(errors="replace"))[1]


class Estimator:
    """Errs high at first, then follows the counts that the server reports."""

    def __init__(self) -> None:
        self._ratio = 1.0

    def text(self, text: str) -> int:
        return math.ceil(_pieces(text) * self._ratio)

    def request(self, request: ChatRequest) -> int:
        return math.ceil(self._raw(request) * self._ratio)

    def correct(self, request: ChatRequest, counted: int) -> None:
        # Upwards at once. Downwards by steps and not far, since the next text may tokenise worse, and some servers
        # report only the part of the prompt that they had to compute.
        observed = min(counted / self._raw(request) * _MARGIN, 4.0)
        self._ratio = max(observed, self._ratio * 0.97, 0.8)

    def was_too_low(self) -> None:
        self._ratio = min(self._ratio * 1.3, 4.0)

    def _raw(self, request: ChatRequest) -> int:
        texts = [json.dumps(tool.model_dump(), ensure_ascii=False) for tool in request.tools]
        for message in request.messages:
            texts += [message.content, message.reasoning]
            texts += [json.dumps(call.model_dump(), ensure_ascii=False) for call in message.calls]
        overhead = _PER_MESSAGE * (len(request.messages) + 1) + _TOOL_PREAMBLE * bool(request.tools)
        return sum(map(_pieces, texts)) + overhead
