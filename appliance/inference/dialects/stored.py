"""What a GGUF says about talking to its model: a template, special tokens and sampling defaults."""

import ctypes
from contextlib import suppress
from typing import Any

import llama_cpp

from appliance.core.chat import Sampling
from appliance.inference.dialects.family import shipped_text

_SAMPLING_KEYS = {
    "temperature": "temp",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
    "repeat_penalty": "penalty_repeat",
}


class Stored:
    def __init__(self, model: llama_cpp.llama_model_p) -> None:
        self._model = model
        self._vocab: Any = llama_cpp.llama_model_get_vocab(model)
        self.bos = self._text(llama_cpp.llama_vocab_bos(self._vocab))
        self.eos = self._text(llama_cpp.llama_vocab_eos(self._vocab))

    def template(self) -> str:
        """Some models keep a second template for requests with tools, which serves for all requests."""
        for name in (b"tool_use", None):
            if source := llama_cpp.llama_model_chat_template(self._model, name):
                return bytes(source).decode(errors="replace")
        return shipped_text("chatml.jinja")

    def endings(self) -> list[str]:
        """The tokens at which the model stops."""
        tokens = range(llama_cpp.llama_vocab_n_tokens(self._vocab))
        return [self._text(token) for token in tokens if llama_cpp.llama_vocab_is_eog(self._vocab, token)]

    def is_token(self, text: str) -> bool:
        data = text.encode()
        tokens = (llama_cpp.llama_token * 2)()
        count = llama_cpp.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, True)
        return count > 0 and self._text(tokens[count - 1]) == text

    def sampling(self) -> Sampling:
        """The makers' defaults. One that is out of range is passed over."""
        found = Sampling()
        for name, key in _SAMPLING_KEYS.items():
            with suppress(ValueError):
                given = {name: float(self.metadata(f"general.sampling.{key}"))}
                found = Sampling.model_validate(given, strict=False).over(found)
        return found

    def metadata(self, key: str) -> str:
        """A short value, or nothing."""
        buffer = ctypes.create_string_buffer(64)
        llama_cpp.llama_model_meta_val_str(self._model, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def _text(self, token: int) -> str:
        if token < 0:
            return ""
        buffer = ctypes.create_string_buffer(256)
        size = llama_cpp.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, True)
        return buffer.raw[: max(size, 0)].decode(errors="replace")
