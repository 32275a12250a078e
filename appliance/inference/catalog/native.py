"""The two jobs here that need llama.cpp. Run as a program, so that a crash in native code costs only this process."""

import ctypes
import json
import sys

import llama_cpp

from appliance.inference.engine.devices import find_gpus


def quantise(source: str, target: str, kind: str) -> int:
    """llama.cpp logs a line for each tensor to standard error, which the caller reads as progress."""
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    llama_cpp.llama_log_set(ctypes.cast(0, llama_cpp.llama_log_callback), None)
    paths = [path.encode(errors="surrogateescape") for path in (source, target)]
    return int(llama_cpp.llama_model_quantize(*paths, ctypes.pointer(parameters)))


def gpus() -> list[dict[str, object]]:
    """Only the cards that this build can drive. An integrated one has no memory of its own, and is left out."""
    return [{"name": gpu.name, "memory": gpu.total_bytes} for gpu in find_gpus() if not gpu.integrated]


if __name__ == "__main__":
    llama_cpp.llama_backend_init()
    if sys.argv[1] == "quantise":
        sys.exit(quantise(*sys.argv[2:]))
    print(json.dumps(gpus()))
