"""A program that proves a build of llama.cpp: a tiny model must give the same tokens quantised as it does plain.

A build can list a card and still have no kernels for it. Run as `python token_check.py cpu|gpu`, when llama-cpp-python
and NumPy are all that is installed. It exits with a message if something is wrong, unless llama.cpp aborts first.
"""

import ctypes
import struct
import sys
import tempfile
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

_WIDTH = 256
_BATCH = 64
"""Large enough for the matrix library. A single token then takes llama.cpp's own kernels."""
_LEAST_AGREEMENT = 0.98
_NUMBERS = {
    "vocab_size": _WIDTH,
    "context_length": 256,
    "embedding_length": _WIDTH,
    "feed_forward_length": _WIDTH,
    "block_count": 1,
    "attention.head_count": 2,
}
_NORMS = ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")
_LAYER = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
_QUANTISED = {
    "blk.0.ffn_up": llama_cpp.GGML_TYPE_Q4_K,
    "blk.0.ffn_down": llama_cpp.GGML_TYPE_Q6_K,
    "output": llama_cpp.GGML_TYPE_Q8_0,
}
"""The kinds that real models use. Each has kernels of its own, which a build may lack."""
_UINT32, _FLOAT32, _STRING = 4, 6, 8


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _quantised(values: NDArray[np.floating], kind: int) -> bytes:
    source, target = values.astype(np.float32), ctypes.create_string_buffer(values.size * 2)
    arguments = (ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p)
    quantise = ctypes.CFUNCTYPE(ctypes.c_size_t, *arguments)(("ggml_quantize_chunk", llama_cpp.llama_cpp._lib))
    size = quantise(kind, source.ctypes.data, target, 0, *values.shape, None)
    return target.raw[:size]


def tiny_model(quantised: bool) -> bytes:
    """A GGUF file with random weights and no vocabulary."""
    keys = {f"llama.{key}": struct.pack("<II", _UINT32, value) for key, value in _NUMBERS.items()}
    keys["llama.attention.layer_norm_rms_epsilon"] = struct.pack("<If", _FLOAT32, 1e-5)
    keys["general.architecture"] = struct.pack("<I", _STRING) + _text("llama")
    keys["tokenizer.ggml.model"] = struct.pack("<I", _STRING) + _text("none")
    random = np.random.default_rng(0)
    tensors: dict[str, NDArray[np.floating]] = {name: np.ones(_WIDTH, np.float32) for name in _NORMS}
    for name in ("token_embd", "output", *(f"blk.0.{part}" for part in _LAYER)):
        tensors[name] = random.normal(0, _WIDTH**-0.5, (_WIDTH, _WIDTH)).astype(np.float16)

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(_text(key) + value for key, value in keys.items())
    data = b""
    for name, values in tensors.items():
        kind = llama_cpp.GGML_TYPE_F16 if values.dtype == np.float16 else llama_cpp.GGML_TYPE_F32
        content = values.tobytes()
        if quantised and name in _QUANTISED:
            content = _quantised(values, kind := _QUANTISED[name])
        header += _text(f"{name}.weight") + struct.pack(
            f"<I{values.ndim}QIQ", values.ndim, *values.shape, kind, len(data)
        )
        data += content
    return header + bytes(-len(header) % 32) + data


def last_logits(path: Path, on_gpu: bool) -> NDArray[np.float32]:
    params, no_devices = llama_cpp.llama_model_default_params(), (ctypes.c_void_p * 1)()
    params.n_gpu_layers = -1
    if not on_gpu:
        params.devices = ctypes.addressof(no_devices)
    model = llama_cpp.llama_model_load_from_file(bytes(path), params)
    settings = llama_cpp.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = 1
    if not model or not (context := llama_cpp.llama_init_from_model(model, settings)):
        sys.exit("it cannot load a model")
    for count in (_BATCH, 1):
        tokens = (llama_cpp.llama_token * count)(*range(count))
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, count)) != 0:
            sys.exit("it cannot compute a token")
    logits = np.array(llama_cpp.llama_get_logits_ith(context, -1)[:_WIDTH], np.float32)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return logits


def main(device: str) -> None:
    llama_cpp.llama_backend_init()
    if device == "gpu" and not llama_cpp.llama_supports_gpu_offload():
        sys.exit("it finds no GPU")
    with tempfile.TemporaryDirectory() as folder:
        plain, quantised = Path(folder, "plain.gguf"), Path(folder, "quantised.gguf")
        plain.write_bytes(tiny_model(quantised=False))
        quantised.write_bytes(tiny_model(quantised=True))
        expected, computed = last_logits(plain, on_gpu=False), last_logits(quantised, on_gpu=device == "gpu")
    if not np.corrcoef(expected, computed)[0, 1] > _LEAST_AGREEMENT:
        sys.exit("it computes wrong numbers")


if __name__ == "__main__":
    main(sys.argv[1])
