"""What a server's refusal means. The servers share no error codes, so their words have to be read as well."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from pydantic_core import from_json

from appliance.core.value import JsonObject
from appliance.inference.upstream_request import BUDGET_FIELDS

_REQUEST_AT_FAULT = (400, 413, 422, 500)
"""llama-server and Ollama answer some faults of the request with a 500."""
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|model) length|too many tokens"
    r"|exceed.{0,40}context|context[ _](length|size|window).{0,40}(exceed|only|overflow)"
    r"|\b(prompt|input) (is )?too (long|large)|greater than the context",
    re.IGNORECASE,
)
_COUNTS = re.compile(r'"n_prompt_tokens": ?(\d+), ?"n_ctx": ?(\d+)')
_NO_VISION = re.compile(
    r"image input|not a multimodal|at most 0 image|not support.{0,20}(image|vision|multimodal)", re.IGNORECASE
)
_ABOUT_REASONING = re.compile(r"reasoning|think", re.IGNORECASE)
_SECOND_NAMES = (*BUDGET_FIELDS, "repetition_penalty")


@dataclass(frozen=True)
class Refusal:
    status: int
    text: str
    retry_after_header: str = ""

    @property
    def blames_request(self) -> bool:
        return self.status in _REQUEST_AT_FAULT

    @property
    def message(self) -> str:
        """For a person: the sentence in the server's JSON, or else the start of whatever it sent."""
        said: object = self.text
        with suppress(ValueError):
            said = from_json(self.text)
        while isinstance(said, dict):
            said = next((said[key] for key in ("error", "message", "detail") if said.get(key)), self.text)
        return " ".join(str(said).split())[:300]

    @property
    def is_overflow(self) -> bool:
        return self.blames_request and _OVERFLOW.search(self.text) is not None

    @property
    def counts(self) -> tuple[int, int] | None:
        """The prompt's length and the window, which llama-server gives with an overflow."""
        found = _COUNTS.search(self.text)
        return (int(found[1]), int(found[2])) if found else None

    @property
    def is_about_images(self) -> bool:
        return self.blames_request and _NO_VISION.search(self.text) is not None

    @property
    def retry_after(self) -> float | None:
        """In seconds. The header holds either that or a date."""
        header = self.retry_after_header.strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
            return float(header)
        with suppress(ValueError, OverflowError):
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        return None

    def unwanted_field(self, body: JsonObject) -> str | None:
        """A field that is there for another kind of server, if this one has objected to it."""
        if not self.blames_request:
            return None
        for name in _SECOND_NAMES:
            if name in body and name in self.text:
                return name
        # Ollama refuses an effort for a model that does not think, and templates refuse levels that they lack.
        if "reasoning_effort" in body and _ABOUT_REASONING.search(self.text):
            return "reasoning_effort"
        return None
