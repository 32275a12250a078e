"""Real models for tests, pulled and converted by the product's own code once, then kept in the user's cache."""

from contextlib import nullcontext
from pathlib import Path

import platformdirs

from appliance.inference.catalog.encoder_files import pull_encoder
from appliance.inference.catalog.hub import Hub
from appliance.inference.catalog.large_files import locked

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Found at import, before any test points HOME somewhere else.
CACHE = platformdirs.user_cache_path("appliance") / "test-models"


class Silent:
    """A `Progress` that tells nothing."""

    def note(self, text):
        pass

    def step(self, label, total, done=0):
        return nullcontext(lambda done: None)


def small_checkpoint() -> Path:
    return _checkpoint(REPOSITORY)


def small_gguf() -> Path:
    """Shared between test runs: copy it before changing it."""
    return _gguf(REPOSITORY, "Q8_0")


def larger_gguf() -> Path:
    """Of the small one's family. It takes minutes to fetch, so it is for slow tests."""
    return _gguf("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_K_M")


def _checkpoint(repository: str) -> Path:
    """The folder of its safetensors."""
    folder = CACHE / repository.partition("/")[2]
    if not (folder / "model.safetensors").exists():
        with locked(folder):
            hub = Hub.from_environment()
            listed = {file.path: file for file in hub.files(repository)}
            for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
                hub.download(listed[name], folder, Silent())
    return folder


def _gguf(repository: str, quantisation: str) -> Path:
    target = CACHE / f"{repository.partition('/')[2]}-{quantisation}.gguf"
    if not target.exists():
        from appliance.inference.catalog.fetch import from_folder

        with locked(CACHE):
            if not target.exists():
                from_folder(_checkpoint(repository), target, quantisation, Silent())
    return target


def small_embedder() -> Path:
    """The folder of all-MiniLM-L6-v2."""
    folder = CACHE / "all-MiniLM-L6-v2"
    if not folder.exists():
        pull_encoder("sentence-transformers/all-MiniLM-L6-v2", folder, Hub.from_environment(), Silent())
    return folder
