"""Text to tokens and back, keeping markers apart from text that only spells them.

A marker is a token with a meaning of its own, such as `<|im_end|>` or `<tool_call>`. Lone surrogates, which no real
text holds, carry the difference inside a `str`:

- On the way in, `guard` puts one inside each marker that outside text spells, so a template passes it on as text.
- On the way out, each marker that the family uses is one surrogate, which no run of ordinary tokens can produce.
"""

import ctypes
import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import llama_cpp

from appliance.inference.dialects.images import encode_with_images

GUARD = "\udfff"
_FIRST_SYMBOL = 0xD800
_BRACKETED = r"<[^<>\[\]\s]+>|\[[^<>\[\]\s]+\]"
_HTML_TAG = re.compile(
    "</?(a|b|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span|strong|sub|sup"
    "|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)
_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_SPECIAL = _CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
_SPACE = " \t\n\r\v\f"


class Vocabulary:
    def __init__(self, model: llama_cpp.llama_model_p, template: str, syntax: Iterable[str]) -> None:
        """`syntax` is every string of the family's speech."""
        self._vocab: Any = llama_cpp.llama_model_get_vocab(model)
        self._buffer = ctypes.create_string_buffer(256)
        self.size: int = llama_cpp.llama_vocab_n_tokens(self._vocab)
        spoken = "\n".join(syntax)
        self._attributes = dict(self._find_markers(template + spoken))
        self.markers = {self.text(token): token for token in self._attributes}
        odd = sorted((text for text in self.markers if not re.fullmatch(_BRACKETED, text)), key=len, reverse=True)
        self._candidates = re.compile("|".join([*map(re.escape, odd), _BRACKETED]))
        used = dict.fromkeys(found[0] for found in self.markers_in(spoken))
        self._symbol_of = {self.markers[text]: chr(_FIRST_SYMBOL + index) for index, text in enumerate(used)}
        self.symbols = {symbol: token for token, symbol in self._symbol_of.items()}
        self._spellings = {ord(symbol): self.text(token) for symbol, token in self.symbols.items()}
        self.bos: int = llama_cpp.llama_vocab_bos(self._vocab)
        self.eos: int = llama_cpp.llama_vocab_eos(self._vocab)
        self.endings = frozenset(
            token for token in (*self._attributes, self.eos) if llama_cpp.llama_vocab_is_eog(self._vocab, token)
        )
        count = ctypes.c_int32()
        listed = llama_cpp.llama_vocab_get_suppress_tokens(self._vocab, ctypes.byref(count))
        self.suppressed: frozenset[int] = frozenset(listed[index] for index in range(count.value))
        """The model's file says that these must never be drawn."""
        self.adds_bos: bool = llama_cpp.llama_vocab_get_add_bos(self._vocab)
        roles = (llama_cpp.llama_vocab_fim_pre, llama_cpp.llama_vocab_fim_suf, llama_cpp.llama_vocab_fim_mid)
        filling = tuple(role(self._vocab) for role in roles)
        self.fill_markers: tuple[int, ...] | None = filling if min(filling) >= 0 else None
        """For filling in the middle: the tokens before the prefix, the suffix and the middle."""
        self._adds_space = self.decode(self._tokenize("a")) != b"a"
        sample = [self.size, self.markers, template, [self.piece(token) for token in range(0, self.size, 101)]]
        self.fingerprint = hashlib.sha256(ascii(sample).encode()).digest()

    def _find_markers(self, named: str) -> Iterator[tuple[int, int]]:
        attributes_of, vocab = llama_cpp.llama_vocab_get_attr, self._vocab
        for token in range(self.size):
            attributes = attributes_of(vocab, token)
            if not attributes & _SPECIAL or len(text := self.text(token)) < 2:
                continue
            # Gemma's vocabularies list runs of spaces and HTML tags as user-defined, and those are ordinary text.
            bracketed = text[0] in "<[" and text[-1] in ">]"
            if attributes & _CONTROL or (bracketed and (text in named or not _HTML_TAG.fullmatch(text))):
                yield token, attributes

    def piece(self, token: int) -> bytes:
        if token >= self.size:
            return b""  # It is part of an image.
        size = llama_cpp.llama_token_to_piece(self._vocab, token, self._buffer, len(self._buffer), 0, True)
        if size < 0:
            self._buffer = ctypes.create_string_buffer(-size)
            return self.piece(token)
        return self._buffer.raw[:size]

    def text(self, token: int) -> str:
        return self.piece(token).decode(errors="replace") if token >= 0 else ""

    def decode(self, tokens: Iterable[int]) -> bytes:
        return b"".join(map(self.piece, tokens))

    def with_start(self, tokens: list[int]) -> list[int]:
        """A prompt's tokens, after the one that starts every text if the model wants one."""
        return [self.bos, *tokens] if self.adds_bos and tokens[:1] != [self.bos] else tokens

    def markers_in(self, text: str) -> Iterator[re.Match[str]]:
        start = 0
        while found := self._candidates.search(text, start):
            if found[0] in self.markers:
                yield found
            # A tag that is no marker may hold one, as DeepSeek's tags do.
            start = found.end() if found[0] in self.markers else found.start() + 1

    def guard(self, data: Any) -> Any:
        """A copy of outside text, or of JSON data, in which nothing can become a marker."""
        if isinstance(data, str):
            return GUARD.join(self._split_markers(data.encode(errors="replace").decode()))
        if isinstance(data, dict):
            return {self._guard_key(key): self.guard(value) for key, value in data.items()}
        return [self.guard(item) for item in data] if isinstance(data, list) else data

    def _guard_key(self, key: str) -> str:
        # Some templates turn a schema's keys into tags.
        as_tag = f"<{key}>" in self.markers or f"</{key}>" in self.markers
        return f"{self.guard(key)}{GUARD if as_tag else ''}"

    def _split_markers(self, text: str) -> list[str]:
        cuts = [found.start() + 1 for found in self.markers_in(text)]
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]

    def encode_prompt(self, text: str) -> list[int]:
        """Rendered text as llama.cpp would tokenise it, but for the markers that are guarded."""
        tokens: list[int] = []
        start = attributes = 0
        for found in [*self.markers_in(text), None]:
            between = text[start : found.start() if found else None].replace(GUARD, "")
            if attributes & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP:
                between = between.lstrip(_SPACE)
            if found is None:
                return tokens + encode_with_images(between, self.encode_text)
            marker, start = self.markers[found[0]], found.end()
            attributes = self._attributes[marker]
            if attributes & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP:
                between = between.rstrip(_SPACE)
            tokens += [*encode_with_images(between, self.encode_text), marker]
        return tokens

    def encode_text(self, text: str, *, continuing: bool = False) -> list[int]:
        """Tokens that hold no marker. llama.cpp finds user-defined ones in any text, so it gets them in halves."""
        tokens: list[int] = []
        for index, part in enumerate(self._split_markers(text)):
            if self._adds_space and (index or continuing):
                # SentencePiece starts every text with a space: let a line break take it, and drop both.
                tokens += self._tokenize("\n" + part)[len(self._tokenize("\n")) :]
            else:
                tokens += self._tokenize(part)
        return tokens

    def _tokenize(self, text: str) -> list[int]:
        if not text:
            return []
        data = text.encode(errors="replace")
        count = -len(data) - 1
        while count < 0:
            tokens = (llama_cpp.llama_token * -count)()
            count = llama_cpp.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, False)
        return tokens[:count]

    def mark(self, text: str) -> str:
        """The family's syntax as the model writes it, with a symbol for each marker."""
        marked, start = "", 0
        for found in self.markers_in(text):
            marked += text[start : found.start()] + self._symbol_of.get(self.markers[found[0]], found[0])
            start = found.end()
        return marked + text[start:]

    def unmark(self, marked: str) -> str:
        return marked if marked.isascii() else marked.translate(self._spellings)

    def encode_marked(self, marked: str) -> list[int]:
        tokens: list[int] = []
        for part in re.split("([\ud800-\udfff])", marked):
            tokens += [self.symbols[part]] if part in self.symbols else self.encode_text(part, continuing=True)
        return tokens

    def written(self, token: int) -> str | bytes:
        """What a generated token adds to marked text: a symbol, or bytes that may be part of a character."""
        if symbol := self._symbol_of.get(token):
            return symbol
        return b"" if self._attributes.get(token, 0) & _CONTROL else self.piece(token)
