"""Images for a model that sees, through llama.cpp's mtmd: from an image to its tokens, and from those to the cache."""

import ctypes
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import llama_cpp
from cachetools import LRUCache
from llama_cpp import mtmd_cpp as mtmd

from appliance.core.chat import Image
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ModelError, UsageError
from appliance.inference.engine import native_log
from appliance.inference.engine.breakdown import CppMap, Use, entries
from appliance.inference.engine.devices import Gpu
from appliance.inference.engine.llama_context import NO_ROOM, Context
from appliance.inference.engine.pixels import read_pixels
from appliance.inference.engine.tokens import image_tokens

_REMEMBERED_IMAGES = 1024


class _Usage(ctypes.Structure):
    _fields_ = (("by_device", CppMap), ("image_max_tokens", ctypes.c_int), ("non_causal", ctypes.c_bool))


_usage = ctypes.CFUNCTYPE(_Usage, ctypes.c_char_p, mtmd.mtmd_context_params)(
    ("_Z21mtmd_get_memory_usagePKc19mtmd_context_params", mtmd._libmtmd)
)


@dataclass(frozen=True)
class _Layout:
    tokens: list[int]
    """The family's markers around the image, and its tiles."""
    tiles: dict[int, int]
    """From the first token of each tile to its number among mtmd's chunks."""


def projector_use(config: ModelConfig, gpu: Gpu | None) -> list[Use]:
    assert config.projector
    usage = _usage(os.fsencode(config.projector), _params(gpu))
    return [Use(device, size, 0, 0) for device, size in entries(usage.by_device, width=2)]


class Projector:
    def __init__(self, config: ModelConfig, context: Context, gpu: Gpu | None) -> None:
        assert config.projector
        path, params = os.fsencode(config.projector), _params(gpu)
        params.n_threads = context.threads
        params.warmup = gpu is not None
        with native_log.errors_only():
            usage = _usage(path, params)
        # Where an image's cells all see one another, they must be in one batch.
        if usage.non_causal and usage.image_max_tokens > context.batch_size:
            params.image_max_tokens = context.batch_size
        native_log.take_error()
        handle = mtmd.mtmd_init_from_file(path, context.model, params)
        if not handle:
            raise ModelError(f"cannot load the projector {config.projector}: {native_log.take_error()}")
        if not mtmd.mtmd_support_vision(handle):
            mtmd.mtmd_free(handle)
            raise ModelError(f"the projector {config.projector} is not for images")
        self._handle, self._context = handle, context
        self._layouts: LRUCache[bytes, _Layout] = LRUCache(_REMEMBERED_IMAGES)
        self._chunks: tuple[bytes, mtmd.mtmd_input_chunks_p] | None = None
        """Of the latest image only, since they hold its pixels."""
        self._encoded: int | None = None
        """The first token of the tile whose embeddings mtmd holds."""

    def close(self) -> None:
        self._free_chunks()
        mtmd.mtmd_free(self._handle)

    def tokens(self, image: Image) -> list[int]:
        return self._layout(image).tokens

    def viewer(self, images: Sequence[Image]) -> Callable[[int, int, int], bool]:
        """A function that computes a tile of these images, given its first token, a sequence and a position.

        It returns False if the cache is full, and part of the tile may then be in the sequence.
        """
        tiles = {first: (image, chunk) for image in images for first, chunk in self._layout(image).tiles.items()}
        return lambda first, sequence, position: self._compute(first, *tiles[first], sequence, position)

    def _compute(self, first: int, image: Image, number: int, sequence: int, position: int) -> bool:
        chunk = mtmd.mtmd_input_chunks_get(self._chunks_of(image), number)
        assert chunk
        native_log.take_error()
        if self._encoded != first:
            self._encoded = None
            if mtmd.mtmd_encode_chunk(self._handle, chunk) != 0:
                raise ModelError(f"the projector could not read an image: {native_log.take_error()}")
            self._encoded = first
        embeddings, context = mtmd.mtmd_get_output_embd(self._handle), self._context
        assert embeddings
        end, no_callback = llama_cpp.llama_pos(), mtmd.mtmd_helper_post_decode_callback()
        result = mtmd.mtmd_helper_decode_image_chunk(
            self._handle,
            context.handle,
            chunk,
            embeddings,
            llama_cpp.llama_pos(position),
            llama_cpp.llama_seq_id(sequence),
            context.batch_size,
            ctypes.pointer(end),
            no_callback,
            ctypes.c_void_p(),
        )
        if result not in (0, NO_ROOM):
            raise ModelError(f"llama.cpp could not compute an image: {native_log.take_error()}")
        return bool(result == 0)

    def _layout(self, image: Image) -> _Layout:
        key = _key(image)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(key, self._chunks_of(image))
        return self._layouts[key]

    def _lay_out(self, key: bytes, chunks: mtmd.mtmd_input_chunks_p) -> _Layout:
        layout = _Layout([], {})
        for number in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk = mtmd.mtmd_input_chunks_get(chunks, number)
            assert chunk
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                count = ctypes.c_size_t()
                text = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.pointer(count))
                layout.tokens.extend(text[: count.value] if text else ())
            else:
                cells, positions = mtmd.mtmd_input_chunk_get_n_tokens(chunk), mtmd.mtmd_input_chunk_get_n_pos(chunk)
                tile = image_tokens(b"%b %d" % (key, number), cells, positions)
                layout.tiles[tile[0]] = number
                layout.tokens.extend(tile)
        return layout

    def _chunks_of(self, image: Image) -> mtmd.mtmd_input_chunks_p:
        key = _key(image)
        if self._chunks and self._chunks[0] == key:
            return self._chunks[1]
        self._free_chunks()
        width, height, pixels = read_pixels(image)
        bitmap = mtmd.mtmd_bitmap_init(width, height, (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels))
        chunks: mtmd.mtmd_input_chunks_p | None = mtmd.mtmd_input_chunks_init()
        assert bitmap and chunks
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        native_log.take_error()
        failed = mtmd.mtmd_tokenize(self._handle, chunks, ctypes.pointer(text), (ctypes.c_void_p * 1)(bitmap), 1)
        mtmd.mtmd_bitmap_free(bitmap)
        if failed:
            mtmd.mtmd_input_chunks_free(chunks)
            raise UsageError(f"the model cannot take an image of {width} by {height}: {native_log.take_error()}")
        self._chunks = key, chunks
        return chunks

    def _free_chunks(self) -> None:
        if self._chunks:
            mtmd.mtmd_input_chunks_free(self._chunks[1])
        self._chunks = None


def _params(gpu: Gpu | None) -> mtmd.mtmd_context_params:
    mtmd.mtmd_helper_log_set(native_log.callback, ctypes.c_void_p())
    params: mtmd.mtmd_context_params = mtmd.mtmd_context_params_default()
    params.use_gpu = gpu is not None
    params.device = ctypes.c_void_p(gpu.handle if gpu else None)
    params.print_timings = False
    return params


def _key(image: Image) -> bytes:
    return hashlib.sha256(image.data.encode()).digest()
