"""What a server's list of models tells about it. Every part is optional, and so is the list."""

from dataclasses import dataclass

from pydantic import BaseModel, ValidationError


class _Meta(BaseModel):
    n_ctx: int | None = None


class _Architecture(BaseModel):
    input_modalities: list[str] | None = None


class _Entry(BaseModel):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    meta: _Meta | None = None
    architecture: _Architecture | None = None


class _Listing(BaseModel):
    data: list[_Entry]


@dataclass(frozen=True)
class ServerFacts:
    is_llama_server: bool = False
    window: int | None = None
    vision: bool | None = None


def read_facts(listing: bytes, model: str) -> ServerFacts:
    try:
        entries = _Listing.model_validate_json(listing).data
    except ValidationError:
        return ServerFacts()
    # A server with one model answers to any name.
    entry = entries[0] if len(entries) == 1 else next((each for each in entries if each.id == model), None)
    if entry is None:
        return ServerFacts()
    modalities = entry.architecture.input_modalities if entry.architecture else None
    return ServerFacts(
        is_llama_server=entry.owned_by == "llamacpp",
        window=entry.max_model_len or (entry.meta.n_ctx if entry.meta else None),
        vision=None if modalities is None else "image" in modalities,
    )
