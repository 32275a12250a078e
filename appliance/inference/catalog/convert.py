"""Safetensors of the Llama or SmolLM3 architecture to a 16-bit GGUF, one tensor at a time and without torch."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_VERSION, GGUFWriter, LlamaFileType, RopeScalingType
from gguf.utility import LocalTensor
from numpy.typing import NDArray

from appliance.core.errors import UsageError
from appliance.inference.catalog.checkpoint import (
    INSTEAD,
    Generation,
    Settings,
    read_generation,
    read_settings,
    read_tensors,
)
from appliance.inference.catalog.large_files import need_room
from appliance.inference.catalog.progress import Progress
from appliance.inference.catalog.vocabulary import add_vocabulary

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Slot:
    """A tensor that the architecture calls for."""

    source: str
    name: str
    shape: tuple[int, ...]
    rotary_heads: int = 0
    optional: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if len(self.shape) > 1 else np.float32)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def slots(settings: Settings) -> Iterator[Slot]:
    width, inner = settings.hidden_size, settings.intermediate_size
    queries, keys = settings.num_attention_heads * settings.head_size, settings.kv_heads * settings.head_size
    table = (settings.vocab_size, width)
    yield Slot("model.embed_tokens.weight", "token_embd.weight", table)
    for layer in range(settings.num_hidden_layers):
        source, name = f"model.layers.{layer}", f"blk.{layer}"
        yield Slot(f"{source}.input_layernorm.weight", f"{name}.attn_norm.weight", (width,))
        yield Slot(f"{source}.post_attention_layernorm.weight", f"{name}.ffn_norm.weight", (width,))
        for theirs, ours, shape, heads in (
            ("self_attn.q_proj", "attn_q", (queries, width), settings.num_attention_heads),
            ("self_attn.k_proj", "attn_k", (keys, width), settings.kv_heads),
            ("self_attn.v_proj", "attn_v", (keys, width), 0),
            ("self_attn.o_proj", "attn_output", (width, queries), 0),
            ("mlp.gate_proj", "ffn_gate", (inner, width), 0),
            ("mlp.up_proj", "ffn_up", (inner, width), 0),
            ("mlp.down_proj", "ffn_down", (width, inner), 0),
        ):
            yield Slot(f"{source}.{theirs}.weight", f"{name}.{ours}.weight", shape, heads)
            yield Slot(f"{source}.{theirs}.bias", f"{name}.{ours}.bias", shape[:1], heads, optional=True)
    yield Slot("model.norm.weight", "output_norm.weight", (width,))
    yield Slot("lm_head.weight", "output.weight", table, optional=settings.tie_word_embeddings)


def plan(settings: Settings, tensors: dict[str, LocalTensor]) -> list[Slot]:
    """Every tensor is accounted for before a byte is written: one left out would give a model that talks nonsense."""
    filled = [slot for slot in slots(settings) if slot.source in tensors or not slot.optional]
    for slot in filled:
        if (tensor := tensors.get(slot.source)) is None:
            raise UsageError(f"the weights lack {slot.source}, which config.json calls for")
        if tensor.dtype not in _STORED_AS:
            raise UsageError(f"{slot.source} is stored as {tensor.dtype}, which cannot be converted; {INSTEAD}")
        if tensor.shape != slot.shape:
            raise UsageError(f"{slot.source} has the shape {tensor.shape}, but config.json calls for {slot.shape}")
    for name in sorted(tensors.keys() - {slot.source for slot in filled}):
        if not name.endswith("rotary_emb.inv_freq"):
            raise UsageError(f"{name} is no part of the {settings.architecture} architecture; {INSTEAD}")
    return filled


def convert(folder: Path, target: Path, name: str, progress: Progress) -> None:
    settings = read_settings(folder)
    tensors = read_tensors(folder)
    filled = plan(settings, tensors)
    total = sum(slot.size for slot in filled)
    need_room(target.parent, total)

    with closing(GGUFWriter(target, settings.architecture)) as writer:
        writer.add_name(name)
        _add_settings(writer, settings)
        _add_sampling(writer, read_generation(folder))
        add_vocabulary(writer, folder, settings.vocab_size)
        factors = llama3_rope_factors(settings) if settings.rope.rope_type == "llama3" else None
        if factors is not None:
            writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
        for slot in filled:
            writer.add_tensor_info(slot.name, slot.shape, slot.dtype, slot.size)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        if factors is not None:
            writer.write_tensor_data(factors)
        done = 0
        with progress.step("Converting", total) as advance:
            for slot in filled:
                writer.write_tensor_data(_values(slot, tensors[slot.source]))
                done += slot.size
                advance(done)


def _values(slot: Slot, tensor: LocalTensor) -> NDArray[Any]:
    stored = tensor.mmap_bytes().view(_STORED_AS[tensor.dtype])
    values = np.empty(stored.size, slot.dtype)
    for start in range(0, stored.size, _BLOCK):
        block = stored[start : start + _BLOCK]
        if tensor.dtype == "BF16":
            block = (block.astype(np.uint32) << 16).view(np.float32)
        try:
            with np.errstate(over="raise"):
                values[start : start + _BLOCK] = block
        except FloatingPointError:
            raise UsageError(f"{slot.source} holds values too large for 16 bits; {INSTEAD}") from None
    if slot.rotary_heads:
        # transformers rotates a head's first half against its second, and llama.cpp rotates neighbouring rows.
        values = values.reshape(slot.rotary_heads, 2, -1, *slot.shape[1:]).swapaxes(1, 2)
    return values.reshape(slot.shape)


def llama3_rope_factors(settings: Settings) -> NDArray[np.float32]:
    """What each frequency is divided by: 1 for the fast ones, the whole factor for the slow, and a blend between."""
    rope = settings.rope
    frequencies = rope.rope_theta ** -(np.arange(0, settings.head_size, 2) / settings.head_size)
    turns = rope.original_max_position_embeddings * frequencies / (2 * math.pi)
    kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope.factor), dtype=np.float32)


def _add_sampling(writer: GGUFWriter, generation: Generation) -> None:
    if generation.top_k is not None:
        writer.add_sampling_top_k(max(generation.top_k, 0))
    for value, add in (
        (generation.temperature, writer.add_sampling_temp),
        (generation.top_p, writer.add_sampling_top_p),
        (generation.min_p, writer.add_sampling_min_p),
        (generation.repetition_penalty, writer.add_sampling_penalty_repeat),
    ):
        if value is not None:
            add(value)


def _add_settings(writer: GGUFWriter, settings: Settings) -> None:
    writer.add_file_type(LlamaFileType.MOSTLY_F16)
    writer.add_quantization_version(GGML_QUANT_VERSION)
    writer.add_vocab_size(settings.vocab_size)
    writer.add_block_count(settings.num_hidden_layers)
    writer.add_context_length(settings.max_position_embeddings)
    writer.add_embedding_length(settings.hidden_size)
    writer.add_feed_forward_length(settings.intermediate_size)
    writer.add_head_count(settings.num_attention_heads)
    writer.add_head_count_kv(settings.kv_heads)
    writer.add_key_length(settings.head_size)
    writer.add_value_length(settings.head_size)
    writer.add_layer_norm_rms_eps(settings.rms_norm_eps)

    rope = settings.rope
    writer.add_rope_dimension_count(settings.head_size)
    writer.add_rope_freq_base(rope.rope_theta)
    if settings.architecture == "smollm3":
        writer.add_array("smollm3.attention.rope_pattern", settings.rotary_layers)
    if rope.rope_type in ("linear", "yarn"):
        writer.add_rope_scaling_type(RopeScalingType(rope.rope_type))
        writer.add_rope_scaling_factor(rope.factor)
    if rope.rope_type == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope.original_max_position_embeddings)
        for value, add in (
            (rope.attention_factor, writer.add_rope_scaling_yarn_attn_factor),
            (rope.beta_fast, writer.add_rope_scaling_yarn_beta_fast),
            (rope.beta_slow, writer.add_rope_scaling_yarn_beta_slow),
        ):
            if value is not None:
                add(value)
