"""What a server's list of models tells about it. Every part is optional, and so is the list."""

from pydantic import AliasPath, BaseModel, Field, ValidationError


class ListedModel(BaseModel):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    n_ctx: int | None = Field(None, validation_alias=AliasPath("meta", "n_ctx"))
    modalities: list[str] | None = Field(None, validation_alias=AliasPath("architecture", "input_modalities"))

    @property
    def window(self) -> int | None:
        return self.max_model_len or self.n_ctx


class _Listing(BaseModel):
    data: list[ListedModel]


def find_listed(listing: bytes, model: str) -> ListedModel:
    try:
        entries = _Listing.model_validate_json(listing).data
    except ValidationError:
        return ListedModel()
    # A server with one model answers to any name.
    return next((entry for entry in entries if entry.id == model or len(entries) == 1), ListedModel())
