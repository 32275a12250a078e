"""Tiny Llama checkpoints with random weights, and the architecture's forward pass as transformers defines it."""

import io
import json

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
SENTENCES = [
    f"the {a} {b} sat on a {c}" for a in ("red", "old", "wet") for b in ("cat", "hen") for c in ("mat", "wall")
]
SETTINGS = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def write_json(path, content):
    path.write_text(json.dumps(content, indent=1))


def byte_level_tokenizer():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, plain), *(chr(256 + offset) for offset in range(256 - len(plain)))]
    special = ["<|pad|>", "<|start|>", "<|end|>"]
    added = [{"id": index, "content": text, "special": True} for index, text in enumerate(special)]
    added += [{"id": 261, "content": "<tool_call>", "special": False}, {"id": 262, "content": "<|user|>"}]
    return {
        "added_tokens": added,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        "model": {
            "type": "BPE",
            "vocab": {text: index for index, text in enumerate([*special, *alphabet, "th", "the"])},
            "merges": [["t", "h"], ["th", "e"]],
        },
    }


def sentencepiece_model():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=model,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def random_weights(settings):
    random = np.random.default_rng(7)
    width, inner, heads = settings["hidden_size"], settings["intermediate_size"], settings["num_attention_heads"]
    size = settings.get("head_dim", width // heads)
    queries, keys = heads * size, settings["num_key_value_heads"] * size
    shapes = {"model.embed_tokens.weight": (settings["vocab_size"], width), "model.norm.weight": (width,)}
    if not settings.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (settings["vocab_size"], width)
    for layer in range(settings["num_hidden_layers"]):
        attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
        for name, shape in attention.items():
            shapes[f"model.layers.{layer}.self_attn.{name}_proj.weight"] = shape
            if settings.get("attention_bias"):
                shapes[f"model.layers.{layer}.self_attn.{name}_proj.bias"] = shape[:1]
        for name, shape in {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}.items():
            shapes[f"model.layers.{layer}.mlp.{name}_proj.weight"] = shape
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"model.layers.{layer}.{name}.weight"] = (width,)
    return {
        name: random.normal("norm" in name, 0.17, shape).astype(np.float16).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_checkpoint(folder, shards=1, dtype=np.float32, **changes):
    settings = SETTINGS | changes
    weights = random_weights(settings)
    folder.mkdir(parents=True)
    write_json(folder / "config.json", settings)
    write_json(folder / "tokenizer.json", byte_level_tokenizer())
    write_json(folder / "tokenizer_config.json", {"chat_template": TEMPLATE})
    names = [f"model-{number + 1:05}-of-{shards:05}.safetensors" for number in range(shards)]
    places = {name: names[index % shards] if shards > 1 else "model.safetensors" for index, name in enumerate(weights)}
    for shard in set(places.values()):
        save_file({name: weights[name].astype(dtype) for name in weights if places[name] == shard}, folder / shard)
    if shards > 1:
        write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
    return settings, weights


def _frequencies(settings, size):
    rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
    frequencies = rope.get("rope_theta", settings["rope_theta"]) ** -(np.arange(0, size, 2) / size)
    if rope.get("type") == "linear":
        return frequencies / rope["factor"]
    if rope.get("rope_type") == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        blend = np.clip(
            (rope["original_max_position_embeddings"] * frequencies / (2 * np.pi) - low) / (high - low), 0, 1
        )
        return (1 - blend) * frequencies / rope["factor"] + blend * frequencies
    return frequencies


def expected_logits(settings, weights, tokens):
    heads = settings["num_attention_heads"]
    size = settings.get("head_dim", settings["hidden_size"] // heads)
    angles = np.tile(np.outer(np.arange(len(tokens)), _frequencies(settings, size)), 2)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + settings["rms_norm_eps"]) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def by_head(x):
        x = x.reshape(len(tokens), -1, size).swapaxes(0, 1)
        return np.repeat(x, heads // len(x), axis=0)

    def rotate(x):
        first, second = np.split(x, 2, axis=-1)
        return x * np.cos(angles) + np.concatenate([-second, first], axis=-1) * np.sin(angles)

    x = weights["model.embed_tokens.weight"][tokens]
    for index in range(settings["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(linear(normed, f"{layer}.self_attn.{name}_proj")) for name in "qkv")
        if settings.get("no_rope_layers", [1] * (index + 1))[index]:
            q, k = rotate(q), rotate(k)
        scores = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(size)))
        attended = (scores / scores.sum(-1, keepdims=True)) @ v
        x = x + linear(attended.swapaxes(0, 1).reshape(len(tokens), -1), f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(normed, f"{layer}.mlp.gate_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(normed, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")
    return norm(x, "model.norm")[-1] @ weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).T
