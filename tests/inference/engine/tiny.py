"""Tiny models with random weights. They talk nonsense, but their logits hang on their whole history."""

import gguf
import numpy as np

ARCHITECTURES = {"plain": "llama", "window": "gemma3", "hybrid": "qwen35"}
WINDOW = 24
WIDTH, HEADS, HEAD, INNER, LAYERS = 32, 2, 32, 64, 4
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def never_ending(name, values):
    """A `change` after which a greedy reply has no end."""
    if name == "output.weight":
        values[257:] = 0
    return values


def letters(count):
    """A schema that makes such a model write so many tokens."""
    return {"type": "string", "pattern": f"^[a-z]{{{count}}}$"}


def write_tiny(path, kind, seed=0, *, experts=0, mtp=False, change=lambda name, values: values):
    """The vocabulary is the 256 bytes, one pair, and ChatML's two markers. Experts go with a plain model."""
    writer = gguf.GGUFWriter(path, ARCHITECTURES[kind])
    size = _add_vocabulary(writer)
    _add_shape(writer, kind, experts, mtp)
    return _write(writer, path, _tensors(kind, size, experts, mtp), seed, change)


def write_projector(path):
    """In Qwen2-VL's form. With the hybrid model, an image's cells take their positions from a grid."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_string("clip.projector_type", "qwen2vl_merger")
    numbers = {"embedding_length": 32, "feed_forward_length": 32, "block_count": 1, "attention.head_count": 1}
    for key, value in (numbers | {"projection_dim": WIDTH, "image_size": 56, "patch_size": 14}).items():
        writer.add_uint32(f"clip.vision.{key}", value)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    writer.add_array("clip.vision.image_mean", [0.5] * 3)
    writer.add_array("clip.vision.image_std", [0.5] * 3)
    tensors = dict.fromkeys(["v.patch_embd.weight", "v.patch_embd.weight.1"], (32, 3, 14, 14))
    for name in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"):
        tensors |= {f"v.blk.0.{name}.weight": (32, 32), f"v.blk.0.{name}.bias": (32,)}
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
        tensors |= {f"{name}.weight": (32,), f"{name}.bias": (32,)}
    tensors |= {"mm.0.weight": (128, 128), "mm.0.bias": (128,), "mm.2.weight": (WIDTH, 128), "mm.2.bias": (WIDTH,)}
    return _write(writer, path, tensors, 0, lambda name, values: values)


def _write(writer, path, tensors, seed, change):
    random = np.random.default_rng(seed)
    for name, shape in tensors.items():
        if "norm" in name:
            values = np.ones(shape)
        elif name.endswith("ssm_a"):
            values = np.full(shape, -0.02)
        else:
            values = random.normal(0, 1.2 / shape[-1] ** 0.5, shape)
        writer.add_tensor(name, change(name, values).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_vocabulary(writer):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    tokens = [chr(byte if byte in printable else next(others)) for byte in range(256)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*tokens, "qz", "<|im_start|>", "<|im_end|>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * 257 + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges(["q z"])
    writer.add_bos_token_id(257)
    writer.add_eos_token_id(258)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    return 259


def _add_shape(writer, kind, experts, mtp):
    writer.add_block_count(LAYERS + mtp)
    if mtp:
        writer.add_nextn_predict_layers(1)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(1e-6)
    if kind == "window":
        writer.add_sliding_window(WINDOW)
        writer.add_sliding_window_pattern(2)
    if kind == "hybrid":
        writer.add_rope_dimension_count(16)
        writer.add_rope_dimension_sections([3, 3, 2, 0])
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(32)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(2)
        writer.add_ssm_group_count(2)
        writer.add_full_attention_interval(4)


def _tensors(kind, vocabulary, experts, mtp):
    attention = {
        "attn_q.weight": (HEADS * HEAD * (2 if kind == "hybrid" else 1), WIDTH),
        "attn_k.weight": (HEAD, WIDTH),
        "attn_v.weight": (HEAD, WIDTH),
        "attn_output.weight": (WIDTH, HEADS * HEAD),
    }
    if kind != "plain":
        attention |= {"attn_q_norm.weight": (HEAD,), "attn_k_norm.weight": (HEAD,)}
    recurrent = {
        "attn_qkv.weight": (96, WIDTH),
        "attn_gate.weight": (32, WIDTH),
        "ssm_conv1d.weight": (96, 4),
        "ssm_beta.weight": (2, WIDTH),
        "ssm_alpha.weight": (2, WIDTH),
        "ssm_norm.weight": (16,),
        "ssm_out.weight": (WIDTH, 32),
        "ssm_dt.bias": (2,),
        "ssm_a": (2,),
    }
    norms = {"plain": ["ffn"], "hybrid": ["post_attention"], "window": ["ffn", "post_attention", "post_ffw"]}[kind]
    common = {f"{name}_norm.weight": (WIDTH,) for name in ["attn", *norms]}
    feed_forward = {"gate": (INNER, WIDTH), "up": (INNER, WIDTH), "down": (WIDTH, INNER)}
    if experts:
        common |= {f"ffn_{name}_exps.weight": (experts, *shape) for name, shape in feed_forward.items()}
        common["ffn_gate_inp.weight"] = (experts, WIDTH)
    else:
        common |= {f"ffn_{name}.weight": shape for name, shape in feed_forward.items()}
    tensors = {
        "token_embd.weight": (vocabulary, WIDTH),
        "output.weight": (vocabulary, WIDTH),
        "output_norm.weight": (WIDTH,),
    }
    for layer in range(LAYERS):
        mixer = recurrent if kind == "hybrid" and layer < LAYERS - 1 else attention
        tensors |= {f"blk.{layer}.{name}": shape for name, shape in (common | mixer).items()}
    if mtp:
        joining = {"nextn.eh_proj.weight": (WIDTH, 2 * WIDTH), "nextn.enorm.weight": (WIDTH,)}
        layer = common | attention | joining | {"nextn.hnorm.weight": (WIDTH,)}
        tensors |= {f"blk.{LAYERS}.{name}": shape for name, shape in layer.items()}
    return tensors
