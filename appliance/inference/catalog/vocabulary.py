"""A checkpoint's tokenizer, as llama.cpp wants it described."""

import logging
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf import GGUFWriter, SpecialVocab, TokenType
from sentencepiece import SentencePieceProcessor

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.catalog.checkpoint import GENERATION, INSTEAD, read_json, read_text

TEXT_FILES = (
    "config.json",
    GENERATION,
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
SENTENCEPIECE_FILE = "tokenizer.model"

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PRE_TOKENIZERS: dict[tuple[tuple[str, ...], bool], str] = {
    (("ByteLevel",), False): "gpt-2",
    (("Digits", "ByteLevel"), False): "smollm",
    ((_WORDS + r"\p{N}{1,3}" + _REST,), True): "llama-bpe",
    ((_WORDS + r"\p{N}{1,3}" + _REST,), False): "smaug-bpe",
    ((_WORDS + r"\p{N}" + _REST,), False): "qwen2",
    ((_TEKKEN,), True): "tekken",
}
"""llama.cpp's name for a way of splitting text: by its steps, and by whether a word in the vocabulary skips merging."""


@dataclass(frozen=True)
class Token:
    text: str
    kind: TokenType
    score: float = -1000.0


def add_vocabulary(writer: GGUFWriter, folder: Path, size: int) -> None:
    try:
        _add(writer, folder, size)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise UsageError(f"the tokenizer in {folder} is damaged or of an unknown kind ({error!r})") from None


def _add(writer: GGUFWriter, folder: Path, size: int) -> None:
    files = {
        name: read_json(folder / name) for name in TEXT_FILES if name.endswith("json") and (folder / name).exists()
    }
    tokenizer, config = files.get("tokenizer.json"), files.get("tokenizer_config.json", {})
    byte_level = tokenizer is not None and not tokenizer["model"].get("byte_fallback")

    if tokenizer is not None and byte_level:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre_tokenizer(tokenizer))
        tokens = {index: Token(text, TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    else:
        writer.add_tokenizer_model("llama")
        writer.add_tokenizer_pre("default")
        if (folder / SENTENCEPIECE_FILE).is_file():
            tokens = _sentencepiece(folder / SENTENCEPIECE_FILE)
        elif tokenizer is not None:
            tokens = _ranked_by_merges(tokenizer)
        else:
            raise UsageError(f"{folder} has neither tokenizer.json nor {SENTENCEPIECE_FILE}")
    if max(tokens) >= size:
        raise UsageError(f"the tokenizer in {folder} has more tokens than the model's {size}")
    tokens |= dict(_added(files))

    # Embedding tables are often padded beyond the tokenizer's last id.
    table = [tokens.get(index) or Token(f"[PAD{index}]", TokenType.UNUSED, -10000.0) for index in range(size)]
    writer.add_token_list([token.text for token in table])
    writer.add_token_types([token.kind for token in table])
    if not byte_level:
        writer.add_token_scores([token.score for token in table])
    for key, value in (
        ("add_space_prefix", config.get("add_prefix_space")),
        ("clean_spaces", config.get("clean_up_tokenization_spaces")),
    ):
        if isinstance(value, bool):
            writer.add_bool(f"tokenizer.ggml.{key}", value)
    if tokenizer is not None and byte_level and "NFC" in _kinds(tokenizer.get("normalizer"), "normalizers"):
        writer.add_bool("tokenizer.ggml.normalizer.nfc", True)
    _special(folder, tokenizer or {}, byte_level, size).add_to_gguf(writer, quiet=True)


def _special(folder: Path, tokenizer: JsonObject, byte_level: bool, size: int) -> SpecialVocab:
    """The merges, the ids of the first and last tokens, and the chat template."""
    texts = {name: read_text(folder / name) for name in TEXT_FILES if (folder / name).exists()}
    # It warns about how pairs of sentences are joined, which no chat model does, for every Llama 3 checkpoint.
    logging.getLogger("gguf.vocab").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as clean:
        # gguf opens these files itself, and would fail on one that an editor gave a byte order mark.
        for name, text in texts.items():
            Path(clean, name).write_text(text, encoding="utf-8")
        special = SpecialVocab(clean, load_merges=byte_level, n_vocab=size)
    # On these two points llama.cpp's converter is ahead of the released gguf package.
    special.chat_template = texts.get("chat_template.jinja", special.chat_template)
    if "ByteLevel" in _kinds(tokenizer.get("post_processor"), "processors"):
        special.add_special_token = {"bos": False, "eos": False} | special.add_special_token
    elif byte_level and pre_tokenizer(tokenizer) == "llama-bpe":
        # Unless told otherwise, llama.cpp starts every text with Llama 3's first token, which SmolLM3 never saw there.
        special.add_special_token = {"bos": False} | special.add_special_token
    return special


def _kinds(stage: JsonObject | None, sequence_key: str) -> set[str]:
    return {step["type"] for step in stage.get(sequence_key, [stage])} if stage else set()


def pre_tokenizer(tokenizer: JsonObject) -> str:
    """A wrong guess would load and run, and quietly make the model worse. So anything unknown is refused."""
    model = tokenizer["model"]
    steps = tuple(_splitting_steps(tokenizer.get("pre_tokenizer") or {}))
    name = PRE_TOKENIZERS.get((steps, bool(model.get("ignore_merges"))))
    rewrites = _kinds(tokenizer.get("normalizer"), "normalizers") - {"NFC"}
    if name is None or rewrites or model.get("type", "BPE") != "BPE":
        raise UsageError(f"this tokenizer splits text in a way that the converter does not know; {INSTEAD}")
    return name


def _splitting_steps(step: JsonObject) -> Iterator[str]:
    match step:
        case {"type": "Sequence", "pretokenizers": inner}:
            for each in inner:
                yield from _splitting_steps(each)
        case {"type": "ByteLevel", "add_prefix_space": False}:
            if step.get("use_regex", True):
                yield "ByteLevel"
        case {"type": "Digits", "individual_digits": True}:
            yield "Digits"
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated"}:
            yield pattern
        case _:
            yield "unknown"


def _sentencepiece(path: Path) -> dict[int, Token]:
    pieces = SentencePieceProcessor()
    pieces.LoadFromFile(str(path))
    kinds = (
        (pieces.IsUnknown, TokenType.UNKNOWN),
        (pieces.IsControl, TokenType.CONTROL),
        (pieces.IsUnused, TokenType.UNUSED),
        (pieces.IsByte, TokenType.BYTE),
    )
    return {
        index: Token(
            pieces.IdToPiece(index),
            next((kind for holds, kind in kinds if holds(index)), TokenType.NORMAL),
            pieces.GetScore(index),
        )
        for index in range(pieces.GetPieceSize())
    }


def _ranked_by_merges(tokenizer: JsonObject) -> dict[int, Token]:
    """llama.cpp joins the pair whose result scores highest, so an earlier merge needs a higher score."""
    scores: dict[str, float] = {}
    for rank, merge in enumerate(tokenizer["model"]["merges"]):
        scores.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), -float(rank))
    return {
        index: Token(
            text,
            TokenType.BYTE if re.fullmatch(r"<0x[0-9A-F]{2}>", text) else TokenType.NORMAL,
            scores.get(text, -1e9),
        )
        for text, index in tokenizer["model"]["vocab"].items()
    }


def _added(files: dict[str, JsonObject]) -> Iterator[tuple[int, Token]]:
    """Three files can list added tokens. The later ones know more, and win."""
    listed = [(index, {"content": text}) for text, index in files.get("added_tokens.json", {}).items()]
    listed += [(token["id"], token) for token in files.get("tokenizer.json", {}).get("added_tokens", [])]
    listed += files.get("tokenizer_config.json", {}).get("added_tokens_decoder", {}).items()
    for index, token in listed:
        text = token["content"]
        # Publishers often forget to mark a chat marker as special, and text could then pose as one.
        if token.get("special") or re.fullmatch(r"<[|\uff5c].*[|\uff5c]>|<pad>|<mask>|<unused.*>", text):
            yield int(index), Token(text, TokenType.CONTROL)
        else:
            yield int(index), Token(text.replace("\u2581", " "), TokenType.USER_DEFINED)
