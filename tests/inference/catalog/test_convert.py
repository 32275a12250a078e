import codecs
import json
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
from gguf import GGUFReader, TokenType
from safetensors.numpy import load_file, save_file

from appliance.core.errors import UsageError
from appliance.inference.catalog.fetch import from_folder
from appliance.inference.catalog.vocabulary import pre_tokenizer
from tests.inference.catalog import checkpoints
from tests.inference.catalog.checkpoints import expected_logits, write_checkpoint, write_json
from tests.inference.catalog.observe import PROMPT, TEXTS, observe, weights_digest
from tests.real_models import Silent, small_checkpoint

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
SMOLLM3 = {"architectures": ["SmolLM3ForCausalLM"], "num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]}


@pytest.fixture
def folder(tmp_path):
    write_checkpoint(tmp_path / "model")
    return tmp_path / "model"


def converted(folder, kind="F16"):
    from_folder(folder, folder.parent / "out.gguf", kind, Silent())
    return folder.parent / "out.gguf"


@pytest.mark.slow
def test_a_real_model_matches_its_conversion_by_llama_cpp(tmp_path):
    """reference.json was recorded from convert_hf_to_gguf.py's F16 file, quantised to Q8_0."""
    reference = json.loads(Path(__file__).with_name("reference.json").read_text())
    from_folder(small_checkpoint(), tmp_path / "small.gguf", "Q8_0", Silent())
    seen = observe(tmp_path / "small.gguf", TEXTS, prompt=PROMPT)
    assert seen["tokens"] == reference["tokens"]
    assert seen["greedy"] == reference["greedy"]
    assert weights_digest(tmp_path / "small.gguf", reference["size"]) == reference["sha256"]


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param({"shards": 3, "dtype": np.float16, "attention_bias": True}, id="sharded with biases"),
        pytest.param({"tie_word_embeddings": True, "head_dim": 32, "rope_scaling": LLAMA3_ROPE}, id="llama 3.2"),
        pytest.param({"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}, id="transformers 5"),
        pytest.param({"num_key_value_heads": 4, "rope_scaling": {"type": "linear", "factor": 4.0}}, id="linear rope"),
        pytest.param(SMOLLM3, id="smollm3"),
    ],
)
def test_llama_cpp_computes_the_logits_that_the_architecture_defines(tmp_path, variant):
    settings, weights = write_checkpoint(tmp_path / "model", **variant)
    tokens = list(range(5, 250, 5))
    logits = observe(converted(tmp_path / "model"), logits_after=tokens)["logits"]
    np.testing.assert_allclose(logits, expected_logits(settings, weights, tokens), atol=0.03)


@pytest.mark.parametrize("file", ["tokenizer.model", "tokenizer.json"])
def test_a_sentencepiece_vocabulary_gives_sentencepieces_own_tokens(folder, file):
    model = checkpoints.sentencepiece_model()
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    (folder / "tokenizer.json").unlink()
    if file == "tokenizer.model":
        (folder / file).write_bytes(model)
    else:
        vocab = {pieces.IdToPiece(index): index for index in range(pieces.GetPieceSize())}
        splits = [(text[:cut], text[cut:]) for text in vocab for cut in range(1, len(text))]
        merges = [" ".join(pair) for pair in splits if pair[0] in vocab and pair[1] in vocab]
        added = [{"id": index, "content": pieces.IdToPiece(index), "special": True} for index in range(3)]
        described = {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": merges}
        write_json(folder / file, {"added_tokens": added, "model": described})
    texts = ["the wet hen sat on a wall", "then heat that theatre, hello  é東\n", "woollen matted cathedral"]
    assert observe(converted(folder), texts)["tokens"] == [[1, *pieces.encode(text)] for text in texts]


def test_added_tokens_are_typed_and_the_table_is_padded(folder):
    kinds = GGUFReader(converted(folder)).fields["tokenizer.ggml.token_type"].contents()
    assert len(kinds) == 320
    assert kinds[260:264] == [TokenType.NORMAL, TokenType.USER_DEFINED, TokenType.CONTROL, TokenType.UNUSED]


def test_the_template_file_wins_over_the_tokenizers_config(folder):
    (folder / "chat_template.jinja").write_text("{{ messages }} é", encoding="utf-8")
    assert GGUFReader(converted(folder)).fields["tokenizer.chat_template"].contents() == "{{ messages }} é"


def test_the_makers_sampling_defaults_are_kept(folder):
    write_json(folder / "generation_config.json", {"temperature": 0.5, "top_k": 7, "top_p": None, "do_sample": True})
    fields = GGUFReader(converted(folder)).fields
    kept = {name: field.contents() for name, field in fields.items() if name.startswith("general.sampling")}
    assert kept == {"general.sampling.temp": 0.5, "general.sampling.top_k": 7}


def test_files_saved_on_windows_give_the_same_gguf(folder):
    (folder / "chat_template.jinja").write_text("one\ntwo\n")
    clean = converted(folder).read_bytes()
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert converted(folder).read_bytes() == clean


def llama_3_splitting():
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    steps = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
    ]
    return {"type": "Sequence", "pretokenizers": steps}


def test_llama_3s_way_of_splitting_is_recognised():
    assert pre_tokenizer({"pre_tokenizer": llama_3_splitting(), "model": {"ignore_merges": True}}) == "llama-bpe"


def test_a_tokenizer_that_splits_as_llama_3s_gets_no_first_token_unless_it_asks_for_one(folder):
    tokenizer = checkpoints.byte_level_tokenizer() | {"pre_tokenizer": llama_3_splitting()}
    tokenizer["model"]["ignore_merges"] = True
    write_json(folder / "tokenizer.json", tokenizer)
    assert GGUFReader(converted(folder)).fields["tokenizer.ggml.add_bos_token"].contents() is False


def changed(name, **changes):
    return lambda folder: write_json(folder / name, json.loads((folder / name).read_text()) | changes)


def with_tensor(name, tensor):
    def change(folder):
        save_file(load_file(folder / "model.safetensors") | {name: tensor}, folder / "model.safetensors")

    return change


def cut_short(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-10])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (changed("config.json", architectures=["Qwen3ForCausalLM"]), "this is Qwen3ForCausalLM"),
        (changed("config.json", **SMOLLM3 | {"no_rope_layers": [0, 1, 1, 1]}), "every fourth layer"),
        (changed("config.json", quantization_config={"quant_method": "awq"}), "already quantised"),
        (changed("config.json", rope_scaling={"rope_type": "longrope"}), "'longrope' rope scaling"),
        (changed("config.json", num_hidden_layers=3), "lack model.layers.2"),
        (changed("config.json", num_key_value_heads=4), "k_proj.weight has the shape"),
        (changed("config.json", hidden_size="wide"), "hidden_size"),
        (changed("tokenizer.json", pre_tokenizer={"type": "Whitespace"}), "splits text in a way"),
        (changed("tokenizer.json", normalizer={"type": "Lowercase"}), "splits text in a way"),
        (changed("tokenizer.json", model=[]), "tokenizer .* is damaged"),
        (with_tensor("model.layers.0.self_attn.q_norm.weight", np.ones(16, "f4")), "q_norm.weight is no part"),
        (with_tensor("model.norm.weight", np.ones(64, "i1")), "stored as I8"),
        (with_tensor("lm_head.weight", np.full((320, 64), 1e6, "f4")), "too large for 16 bits"),
        (cut_short, "cut short or damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has neither tokenizer.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: write_json(folder / "model.safetensors.index.json", {"weight_map": {"a": "../b"}}), "beside"),
    ],
)
def test_what_cannot_be_converted_is_refused_in_one_line_and_leaves_nothing(folder, damage, cause):
    damage(folder)
    with pytest.raises(UsageError, match=cause) as refusal:
        converted(folder, "Q8_0")
    assert "\n" not in str(refusal.value)
    assert list(folder.parent.iterdir()) == [folder]
