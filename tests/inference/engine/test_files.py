"""What can be known of a model before it is loaded."""

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.core.errors import UsageError
from appliance.inference.engine.header import BLOCKS, read_header
from tests.real_models import small_gguf


def test_the_sizes_of_tensor_types_are_the_gguf_packages():
    assert BLOCKS.items() <= gguf.GGML_QUANT_SIZES.items()


def test_a_real_header_gives_the_layers_and_the_size_of_each_tensor():
    header = read_header(small_gguf())
    assert header.layers == 30
    assert header.tensors["blk.0.attn_q.weight"] == 576 * 576 // 32 * 34


@pytest.mark.parametrize("length", [4, 20, 700, 3000, 50_000, -1])
def test_a_file_cut_anywhere_is_called_truncated(tiny, tmp_path, length):
    (path := tmp_path / "cut.gguf").write_bytes(tiny["hybrid"].read_bytes()[:length])
    with pytest.raises(UsageError, match=r"cut\.gguf is truncated"):
        read_header(path)


@pytest.mark.parametrize("content", [b"", b"<!doctype html>", b"version https://git-lfs.github.com/spec/v1"])
def test_other_files_are_called_not_gguf(tmp_path, content):
    (path := tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(UsageError, match="is not a GGUF file"):
        read_header(path)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(at=st.integers(0, 8000), noise=st.binary(min_size=1, max_size=8))
def test_a_damaged_header_is_read_or_refused_in_one_line(tiny, at, noise):
    content = tiny["plain"].read_bytes()
    (path := tiny["plain"].with_name("damaged.gguf")).write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        assert read_header(path).size == len(content)
    except UsageError as error:
        assert "\n" not in str(error)
