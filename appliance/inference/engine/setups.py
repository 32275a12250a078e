"""From config.toml to a worker's settings, and to the plan for them. Imports no native code."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.models import ModelConfig
from appliance.core.config.schema import Config
from appliance.core.errors import ModelError, UsageError
from appliance.inference.engine import frames
from appliance.inference.engine.header import read_header
from appliance.inference.engine.placement import GIB
from appliance.inference.engine.process import ENVIRONMENT

_FILE_KEYS = ("path", "projector", "draft_model", "template")
_EMBEDDER_BYTES = GIB
_PLANNING_SECONDS = 300


def files_of(home: Home, model: ModelConfig) -> dict[str, Path]:
    """By key, each file that the model's settings name."""
    named = {key: getattr(model, key) for key in _FILE_KEYS}
    return {key: (home.data / path.expanduser()).absolute() for key, path in named.items() if path}


def setup_for(home: Home, config: Config, model: ModelConfig) -> frames.Load:
    embedder_on_gpu = config.embedding.device not in (None, "cpu")
    return frames.Load(
        cache=home.prompt_cache.absolute(),
        model=model.model_copy(update=files_of(home, model)),
        engine=config.engine,
        reserved_gpu_bytes=_EMBEDDER_BYTES if embedder_on_gpu else 0,
    )


def check_files(setup: frames.Load) -> None:
    """Raise `UsageError` for a file that is missing, is not a GGUF, or is truncated."""
    model = setup.model
    read_header(setup.path)
    for key, path in (("projector", model.projector), ("draft_model", model.draft_model), ("template", model.template)):
        if path and not path.is_file():
            raise UsageError(f"there is no file at {path}; check the model's `{key}`")
        if path and key != "template":
            read_header(path)


def check_as_default(home: Home, config: Config, name: str) -> None:
    """Raise if this model has an unusable file and nothing can stand in, without loading it."""
    if (model := config.models.get(name)) and model.path and not model.fallback:
        check_files(setup_for(home, config, model))


def ask_for_plan(
    setup: frames.Load, gpu_bytes: Sequence[int] | None = None, memory_for_context: int | None = None
) -> frames.Fitted:
    """Takes a second or so. `frames.Fit` explains the arguments."""
    check_files(setup)
    question = frames.Fit(setup=setup, gpu_bytes=gpu_bytes, memory_for_context=memory_for_context)
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "appliance.inference.engine.planner"],
            input=frames.encode(question),
            capture_output=True,
            cwd="/",
            env=os.environ | ENVIRONMENT,
            timeout=_PLANNING_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModelError(f"llama.cpp did not measure {setup.path} within {_PLANNING_SECONDS} s") from None
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise ModelError(f"llama.cpp could not measure {setup.path}: {cause}")
    return frames.expected(frames.Fitted, frames.read_answer(done.stdout.splitlines()[-1]))
