"""The lengths of text that requests and settings may hold."""

from typing import Annotated

from pydantic import AfterValidator, Field


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


Line = Annotated[str, Field(min_length=1, max_length=16_384), AfterValidator(_no_nul)]
Lines = Annotated[tuple[Line, ...], Field(max_length=1000)]
Prose = Annotated[str, Field(max_length=1_000_000)]
