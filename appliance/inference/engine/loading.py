"""Loading a model onto the best device that will take it."""

import contextlib
import ctypes
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import llama_cpp

from appliance.core.config.models import ModelConfig
from appliance.core.errors import ModelError
from appliance.inference.engine.devices import default_threads, find_gpus, idle_gpu, layers_to_try
from appliance.inference.engine.drafts import MOST_STEP_TOKENS
from appliance.inference.engine.header import read_header
from appliance.inference.engine.llama_context import Context, kind_of

# Sequences kept for later, beside those at work. A plain one costs only its own tokens; any other has a fixed state.
_SPARE_SEQUENCES = {"plain": 28, "window": 3, "hybrid": 4}
_ERROR_LEVEL = 4
_errors: list[str] = []


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _keep_errors(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level == _ERROR_LEVEL and not _errors:
        _errors.append(" ".join(text.decode(errors="replace").split()))


@dataclass(frozen=True)
class Loaded:
    model: llama_cpp.llama_model_p
    context: Context
    on_gpu: bool
    device: str
    notice: str | None
    fingerprint: str
    """Changes with anything that could change a computed prompt."""

    def close(self) -> None:
        self.context.close()
        llama_cpp.llama_model_free(self.model)


def load(path: Path, config: ModelConfig, seats: int) -> Loaded:
    llama_cpp.llama_log_set(_keep_errors, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
    gpus = find_gpus()
    threads = config.threads or default_threads()
    tries = [config.gpu_layers or 0] if gpus else [0]
    if gpus and config.gpu_layers is None:
        tries = layers_to_try(read_header(path), config.context, gpus)
    for layers in tries:
        with contextlib.suppress(ModelError) if layers != tries[-1] else contextlib.nullcontext():
            model, context = _open(path, config.context, seats, threads, layers)
            break

    total = llama_cpp.llama_model_n_layer(model) + 1
    device = f"CPU, {threads} thread{'s' * (threads > 1)}"
    notices = []
    if layers:
        device = f"{' + '.join(gpu.name for gpu in gpus)}, {min(layers, total)} of {total} layers"
    elif config.gpu_layers != 0 and (idle := idle_gpu(gpus)):
        notices.append(idle)
    if config.context > (trained := llama_cpp.llama_model_n_ctx_train(model)) > 0:
        notices.append(f"`context` is {config.context}, but the model was trained on only {trained} tokens")
    fingerprint = _fingerprint(path, config.context, bool(layers))
    return Loaded(model, context, bool(layers), device, "; ".join(notices) or None, fingerprint)


def _open(path: Path, size: int, seats: int, threads: int, layers: int) -> tuple[llama_cpp.llama_model_p, Context]:
    _errors.clear()
    params = llama_cpp.llama_model_default_params()
    params.n_gpu_layers = layers
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise ModelError(f"cannot load {path}: {''.join(_errors) or 'llama.cpp gave no reason'}")
    try:
        sequences = seats + _SPARE_SEQUENCES[kind_of(model)]
        return model, Context(model, size=size, sequences=sequences, outputs=seats + MOST_STEP_TOKENS, threads=threads)
    except ModelError as error:
        llama_cpp.llama_model_free(model)
        raise ModelError(": ".join([f"cannot load {path}", str(error), *_errors])) from None


def _fingerprint(path: Path, *settings: object) -> str:
    """Hashing every weight would add seconds to each start, so this takes the file's identity and a sample."""
    stat = path.stat()
    digest = hashlib.sha256(repr((llama_cpp.__version__, stat.st_size, stat.st_mtime_ns, settings)).encode())
    with path.open("rb") as file:
        for part in range(256):
            file.seek(stat.st_size * part // 256)
            digest.update(file.read(4096))
    return digest.hexdigest()[:32]
