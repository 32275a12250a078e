"""Token counts for a model whose tokenizer is on another machine."""

import json
import math
import re
from itertools import accumulate

from cachetools import LRUCache

from appliance.core.chat import ChatRequest, Message

# Tokenizers give a token to each digit, mark and short run of letters, and up to one to each byte of a rare script.
_PIECE = re.compile(rb'\b[A-Z]?[a-z]{1,4}|[a-z]{1,3}| {2,8}| (?=[0-9])|"[:,}]|\{"|[-=*#_.]{1,3}|[^ ]')
_NO_WORD = re.compile(rb"[a-z]{24,}")
_LONGEST_TOKEN = re.compile(r"[A-Za-z]{1,8}|[0-9]{1,3}|[^\x00-\x7f]{1,6}")
_PER_MESSAGE = 12
_TOOL_PREAMBLE = 100
_PER_IMAGE = 1500
"""Projectors give an image from a few hundred tokens to a few thousand."""
_MARGIN = 1.05
_TELLING = 500
"""The count of a shorter prompt says more about the server's template than about its tokenizer."""
_LEAST_SHARE = 64
"""A short message beside a long one is mostly markup, which its share would not cover."""
_REMEMBERED = 4096


def _pieces(text: str) -> int:
    content = text.encode(errors="replace")
    unlike_words = sum(map(len, _NO_WORD.findall(content))) // 3
    return max(_PIECE.subn(b"", content)[1] + unlike_words, len(text) // 4)


def _text_of(message: Message) -> str:
    calls = (json.dumps(call.model_dump(), ensure_ascii=False) for call in message.calls)
    images = (f"<image {hash(image.data)}>" for image in message.images)
    return "".join((*images, message.content, message.reasoning, *calls))


def _raw_texts(request: ChatRequest) -> list[str]:
    return [request.completion.prompt + (request.completion.suffix or "")] if request.completion else []


def _parts(request: ChatRequest) -> list[str]:
    """The tools, and then each message."""
    tools = "".join(json.dumps(tool.model_dump(), ensure_ascii=False) for tool in request.tools)
    return [tools, *map(_text_of, request.messages), *_raw_texts(request)]


def _prefixes(parts: list[str]) -> list[int]:
    """A digest of the first n parts, for each n from 0."""
    return list(accumulate(parts, lambda digest, part: hash((digest, part)), initial=0))


def _guess(part: str) -> int:
    return _pieces(part) + _PER_MESSAGE


def at_least(request: ChatRequest) -> int:
    """Fewer tokens than even a large vocabulary needs. Reasoning is left out, as many templates leave it out."""
    texts = [*(tool.description for tool in request.tools), *(message.content for message in request.messages)]
    return sum(_LONGEST_TOKEN.subn("", text)[1] for text in (*texts, *_raw_texts(request)))


class Estimator:
    """Takes the server's count for the beginning of a prompt that it has seen, and guesses high for the rest."""

    def __init__(self) -> None:
        self._ratio = 1.0
        self._prompts: LRUCache[int, float] = LRUCache(_REMEMBERED)
        self._messages: LRUCache[int, float] = LRUCache(_REMEMBERED)
        """Each one's share of what a prompt grew by. These serve after a cut, when the beginning is new."""

    def text(self, text: str) -> int:
        return math.ceil(_pieces(text) * self._ratio)

    def request(self, request: ChatRequest) -> int:
        parts = _parts(request)
        known, counted = self._beginning(parts)
        preamble = _TOOL_PREAMBLE if request.tools and not known else 0
        rest = sum(self._messages.get(hash(part), 0) * _MARGIN or _guess(part) * self._ratio for part in parts[known:])
        new_images = sum(len(message.images) for message in request.messages[max(0, known - 1) :])
        return math.ceil(counted * _MARGIN + preamble + rest + new_images * _PER_IMAGE)

    def correct(self, request: ChatRequest, counted: int) -> None:
        # Some servers report only the part of the prompt that they had to compute.
        if counted <= at_least(request):
            return
        parts = _parts(request)
        guesses = [_guess(part) for part in parts]
        known, before = self._beginning(parts)
        if known and counted > before:
            for part, guess in zip(parts[known:], guesses[known:], strict=True):
                share = (counted - before) * guess / sum(guesses[known:])
                self._messages[hash(part)] = max(share, min(guess, _LEAST_SHARE))
        self._prompts[_prefixes(parts)[-1]] = counted
        if sum(guesses) >= _TELLING and not any(message.images for message in request.messages):
            # Upwards at once, and downwards by steps, since the next text may tokenise worse.
            self._ratio = max(min(counted / sum(guesses) * _MARGIN**2, 4.0), self._ratio * 0.97, 1.0)

    def _beginning(self, parts: list[str]) -> tuple[int, float]:
        """How many of these parts the server has counted as one prompt, and its count."""
        seen = [(length, self._prompts[key]) for length, key in enumerate(_prefixes(parts)) if key in self._prompts]
        return seen[-1] if seen else (0, 0)
