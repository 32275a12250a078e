"""`[embedding]`, `[index]` and `[collections.NAME]`. The descriptions are the config reference."""

from pydantic import Field

from appliance.core.config.paths import GivenPath
from appliance.core.run import Lines
from appliance.core.value import Value


class EmbeddingConfig(Value):
    model: str | None = Field(None, min_length=1, description="A pulled embedder's name, or a folder.")
    reranker: str | None = Field(None, min_length=1, description="A cross-encoder that reorders the best results.")
    query_prefix: str | None = Field(None, description="Put before a query. By default what the model needs.")
    passage_prefix: str | None = Field(None, description="Put before a passage. By default what the model needs.")
    device: str | None = Field(None, description="Such as `cpu` or `cuda:1`. By default a GPU that has 1 GB free.")
    idle_seconds: float = Field(600, ge=0, description="Stop the search worker after this long unused; 0 is never.")


class CollectionConfig(Value):
    path: GivenPath = Field(description="A folder of documents.")
    include: Lines = Field((), description="If given, only files that match one of these patterns.")
    exclude: Lines = Field((), description="Patterns of files and folders to leave out.")


class IndexConfig(Value):
    file_mb: int = Field(100, ge=1, description="The largest file that is read.")
    file_seconds: float = Field(120, gt=0, description="Time to read one file.")
    memory_mb: int = Field(4096, ge=256, description="Memory to read one file.")
    rescan_seconds: float = Field(300, ge=0.1, description="How often a network mount is scanned for changes.")
    hung_seconds: float = Field(20, gt=0, description="A folder that is silent for this long is reported as hung.")
