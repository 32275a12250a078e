"""The two jobs here that need llama.cpp. Run as a program, so that a crash in native code costs only this process."""

import ctypes
import json
import sys

import llama_cpp
from llama_cpp._ggml import libggml

_DISCRETE_GPU = 1


def quantise(source: str, target: str, kind: str) -> int:
    """llama.cpp logs a line for each tensor to standard error, which the caller reads as progress."""
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    llama_cpp.llama_log_set(ctypes.cast(0, llama_cpp.llama_log_callback), None)
    paths = [path.encode(errors="surrogateescape") for path in (source, target)]
    return int(llama_cpp.llama_model_quantize(*paths, ctypes.pointer(parameters)))


def gpus() -> list[dict[str, object]]:
    """Only the cards that this build can drive. An integrated one has no memory of its own, and is left out."""
    libggml.ggml_backend_dev_count.restype = ctypes.c_size_t
    libggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    libggml.ggml_backend_dev_description.restype = ctypes.c_char_p
    found: list[dict[str, object]] = []
    for index in range(libggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(libggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        if libggml.ggml_backend_dev_type(device) == _DISCRETE_GPU:
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            libggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
            name = libggml.ggml_backend_dev_description(device).decode(errors="replace")
            found.append({"name": name, "memory": total.value})
    return found


if __name__ == "__main__":
    llama_cpp.llama_backend_init()
    if sys.argv[1] == "quantise":
        sys.exit(quantise(*sys.argv[2:]))
    print(json.dumps(gpus()))
