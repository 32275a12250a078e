"""A vocabulary-only GGUF for each of our small templates."""

import ctypes
import json
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import gguf
import llama_cpp
import pytest

from appliance.core.config.models import ModelConfig
from appliance.inference.dialects.speaker import Speaker
from tests.real_models import small_checkpoint, small_gguf

MERGES = 2500
TEMPLATES = Path(__file__).parent / "templates"
CHATML = "<|im_end|> <|im_start|> <|end_of_text|> <|start_of_role|> <|end_of_role|>"
QWEN = "<tool_call> </tool_call> <tool_response> </tool_response> <think> </think>"
MISTRAL = "</s> [INST] [/INST] [TOOL_CALLS] [ARGS] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]"
# The control tokens, with the end of a text first and of a turn second where they differ; then the user-defined.
MARKERS = {
    "qwen-xml": (CHATML, QWEN),
    "hermes": (CHATML, QWEN),
    "glm": (
        "<|user|> <|observation|> <|assistant|> <|system|>",
        f"{QWEN} <arg_key> </arg_key> <arg_value> </arg_value>",
    ),
    "gemma4": (
        "<turn|> <|turn> <|think|> <|tool> <tool|>",
        '<|tool_call> <tool_call|> <|tool_response> <tool_response|> <|channel> <channel|> <|"|>',
    ),
    "gpt-oss": ("<|return|> <|call|> <|end|> <|start|> <|channel|> <|message|> <|constrain|>", ""),
    "mistral": (MISTRAL, "[THINK] [/THINK]"),
    "mistral-nemo": (MISTRAL, ""),
    "llama3": ("<|eot_id|> <|start_header_id|> <|end_header_id|> <|python_tag|>", ""),
    "lfm2": ("<|im_end|> <|im_start|> <|tool_call_start|> <|tool_call_end|>", ""),
    "prompted": ("<end_of_turn> <start_of_turn>", ""),
}
DIALECTS = {name: name for name in (*MARKERS, "smollm2")} | {"described": "hermes"}


def each(*dialects, but=()):
    """Run a test with a `model` for every template of these dialects, or of all."""
    names = [name for name, dialect in DIALECTS.items() if dialect in (dialects or DIALECTS) and dialect not in but]
    return pytest.mark.parametrize("model", names, indirect=True)


@dataclass
class Loaded:
    """A speaker, and llama.cpp's own view of the same vocabulary to check it against."""

    name: str
    pointer: object
    speaker: Speaker

    def fresh(self, **config):
        return Speaker(self.pointer, ModelConfig(path="model.gguf", **config))

    @property
    def vocab(self):
        return llama_cpp.llama_model_get_vocab(self.pointer)

    @property
    def template(self):
        return llama_cpp.llama_model_chat_template(self.pointer, None).decode()

    @property
    def ending(self):
        return llama_cpp.llama_vocab_eos(self.vocab)

    @cached_property
    def single_bytes(self):
        return {self.piece(token): token for token in range(llama_cpp.llama_vocab_n_tokens(self.vocab))[:400]}

    def tokenize(self, text):
        data = text.encode()
        tokens = (llama_cpp.llama_token * (len(data) + 1))()
        return tokens[: llama_cpp.llama_tokenize(self.vocab, data, len(data), tokens, len(tokens), False, True)]

    @cached_property
    def piece(self):
        @cache
        def piece(token):
            buffer = (ctypes.c_char * 256)()
            return buffer[: llama_cpp.llama_token_to_piece(self.vocab, token, buffer, 256, 0, True)]

        return piece

    def text(self, tokens):
        return b"".join(map(self.piece, tokens)).decode()

    def is_marker(self, token):
        special = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
        return bool(llama_cpp.llama_vocab_get_attr(self.vocab, token) & special)

    def ends(self, token):
        return llama_cpp.llama_vocab_is_eog(self.vocab, token)


@cache
def load(name):
    if name == "smollm2":
        return open_model(name, small_gguf())
    return with_template((TEMPLATES / f"{name}.jinja").read_text(), DIALECTS[name], name)


def with_template(template, dialect, name="custom", **options):
    control, user_defined = (markers.split() for markers in MARKERS[dialect])
    return with_markers(template, control, user_defined, name, second_ending=dialect == "glm", **options)


def with_markers(
    template, control, user_defined, name, *, second_ending=False, sampling=None, merges=MERGES, suppressed=""
):
    """The first control token ends a reply, and so does any that llama.cpp knows for an ending."""
    merges = _merges()[:merges]
    alphabet = [*map(chr, (*range(33, 127), *range(161, 173), *range(174, 324)))]
    text = list(dict.fromkeys(alphabet + [merge.replace(" ", "") for merge in merges]))
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(Path(folder) / "vocabulary.gguf", "llama")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(["<s>", *control, *user_defined, *text])
        writer.add_token_types([3] * (1 + len(control)) + [4] * len(user_defined) + [1] * len(text))
        writer.add_token_merges(merges)
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        if second_ending:
            writer.add_eot_token_id(2)
        for key, value in (sampling or {}).items():
            writer.add_float32(f"general.sampling.{key}", value)
        if suppressed:
            first = 1 + len(control) + len(user_defined)
            writer.add_array("tokenizer.ggml.suppress_tokens", [first + text.index(one) for one in suppressed])
        if template is not None:
            writer.add_chat_template(template)
        _write(writer)
        return open_model(name, Path(folder) / "vocabulary.gguf")


def sentencepiece():
    """A vocabulary of the kind that starts every text with a space."""
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(Path(folder) / "vocabulary.gguf", "llama")
        writer.add_tokenizer_model("llama")
        markers = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>"]
        text = ["▁", *map(chr, range(33, 127)), "▁a", '▁"']
        writer.add_token_list([*markers, *(f"<0x{byte:02X}>" for byte in range(256)), *text])
        writer.add_token_types([2, 3, 3, 3, 3, 4, 4] + [6] * 256 + [1] * len(text))
        writer.add_chat_template((TEMPLATES / "hermes.jinja").read_text())
        _write(writer)
        return open_model("sentencepiece", Path(folder) / "vocabulary.gguf")


def _write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


@cache
def _merges():
    merges = json.loads((small_checkpoint() / "tokenizer.json").read_text())["model"]["merges"]
    return [merge if isinstance(merge, str) else " ".join(merge) for merge in merges[:MERGES]]


def open_model(name, path):
    parameters = llama_cpp.llama_model_default_params()
    parameters.vocab_only = True
    pointer = llama_cpp.llama_model_load_from_file(bytes(path), parameters)
    assert pointer
    return Loaded(name, pointer, Speaker(pointer, ModelConfig(path=path)))
