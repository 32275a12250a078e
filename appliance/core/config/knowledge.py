"""`[embedding]`, `[index]` and `[collections.NAME]`. The descriptions are the config reference."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from appliance.core.config.paths import GivenPath
from appliance.core.text_limits import Lines
from appliance.core.value import Value

FieldType = Literal["number", "date", "text"]
MOST_FIELDS = 30


class EmbeddingConfig(Value):
    model: str | None = Field(None, min_length=1, description="A pulled embedder's name, or a folder.")
    reranker: str | None = Field(None, min_length=1, description="A cross-encoder that reorders the best results.")
    query_prefix: str | None = Field(None, description="Put before a query. By default what the model needs.")
    passage_prefix: str | None = Field(None, description="Put before a passage. By default what the model needs.")
    device: str | None = Field(None, description="Such as `cpu` or `cuda:1`. By default a GPU that has 2 GB free.")
    idle_seconds: float = Field(600, ge=0, description="Stop the search worker after this long unused; 0 is never.")


class FieldConfig(Value):
    type: FieldType = Field("text", description="`number`, `date` or `text`.")
    about: str = Field("", max_length=500, description="What to look for, in words for the model.")
    options: tuple[Annotated[str, Field(min_length=1, max_length=200)], ...] = Field(
        (), max_length=200, description="A closed list that the model chooses from, for a text field."
    )

    @model_validator(mode="after")
    def _options_are_text(self) -> Self:
        if self.options and self.type != "text":
            raise ValueError("`options` go with a text field; leave out `type`")
        return self


def _can_be_columns(fields: dict[str, Any], taken: Collection[str] = ("source",)) -> dict[str, Any]:
    names = set(taken)
    for name in fields:
        if not name.isidentifier() or len(name) > 64:
            raise ValueError(f"{name[:80]!r} cannot name a field; use letters, digits and _, as in `due_date`")
        if name.lower() in names:
            raise ValueError(f"there is already a column named {name.lower()}; give the field another name")
        names.add(name.lower())
    return fields


EachFields = Annotated[
    dict[str, FieldConfig | Annotated[str, Field(max_length=500)]],
    Field(max_length=MOST_FIELDS),
    AfterValidator(lambda fields: _can_be_columns(fields, ("path", "copy_of", "problem"))),
]
"""The fields of `ask_each`, where a description alone will do."""


class CollectionConfig(Value):
    path: GivenPath = Field(description="A folder of documents.")
    include: Lines = Field((), description="If given, only files that match one of these patterns.")
    exclude: Lines = Field((), description="Patterns of files and folders to leave out.")
    fields: dict[str, FieldConfig] = Field(default_factory=dict, max_length=MOST_FIELDS)
    model: str | None = Field(None, description="The model that fills the fields. By default the default one.")
    date_order: Literal["day first", "month first"] | None = Field(
        None, description="`day first` or `month first`: how a field reads 03/04/2025 if its document gives no sign."
    )

    @field_validator("fields")
    @classmethod
    def _columns(cls, fields: dict[str, FieldConfig]) -> dict[str, FieldConfig]:
        return _can_be_columns(fields)


class SpeechConfig(Value):
    model: str = Field(
        "openai/whisper-small", min_length=1, description="A Whisper model for `models pull speech`, or a folder."
    )


class IndexConfig(Value):
    file_mb: int = Field(100, ge=1, description="The largest file that is read.")
    file_seconds: float = Field(120, gt=0, description="Time to read one file.")
    memory_mb: int = Field(4096, ge=256, description="Memory to read one file.")
    rescan_seconds: float = Field(300, ge=0.1, description="How often a network mount is scanned for changes.")
    hung_seconds: float = Field(20, gt=0, description="A folder that is silent for this long is reported as hung.")
