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


def write_tiny(path, kind, seed=0):
    """The vocabulary is the 256 bytes, one pair, and ChatML's two markers."""
    writer = gguf.GGUFWriter(path, ARCHITECTURES[kind])
    size = _add_vocabulary(writer)
    _add_shape(writer, kind)
    random = np.random.default_rng(seed)
    for name, shape in _tensors(kind, size).items():
        if "norm" in name:
            values = np.ones(shape)
        elif name.endswith("ssm_a"):
            values = np.full(shape, -0.02)
        else:
            values = random.normal(0, 1.2 / shape[-1] ** 0.5, shape)
        writer.add_tensor(name, values.astype(np.float32))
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


def _add_shape(writer, kind):
    writer.add_block_count(LAYERS)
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


def _tensors(kind, vocabulary):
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
    common |= {"ffn_gate.weight": (INNER, WIDTH), "ffn_up.weight": (INNER, WIDTH), "ffn_down.weight": (WIDTH, INNER)}
    tensors = {
        "token_embd.weight": (vocabulary, WIDTH),
        "output.weight": (vocabulary, WIDTH),
        "output_norm.weight": (WIDTH,),
    }
    for layer in range(LAYERS):
        mixer = recurrent if kind == "hybrid" and layer < LAYERS - 1 else attention
        tensors |= {f"blk.{layer}.{name}": shape for name, shape in (common | mixer).items()}
    return tensors
