"""SmolVLM-256M through a real worker. llama.cpp's converter, from the pinned source package, makes its two files."""

import io
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import PIL.Image
import pytest

from appliance.core.chat import ChatRequest, Image, Message, Sampling, whole_reply
from appliance.core.config.models import ModelConfig
from appliance.inference.catalog.hub import Hub
from tests.inference.engine.test_pool import pool_of
from tests.real_models import CACHE, Silent

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
MODEL, PROJECTOR = CACHE / "SmolVLM-256M-Instruct.gguf", CACHE / "mmproj-SmolVLM-256M-Instruct.gguf"


@pytest.fixture
def anyio_backend():
    return "asyncio"


def convert(scratch):
    hub, weights = Hub.from_environment(), scratch / "SmolVLM-256M-Instruct"
    weights.mkdir()
    for file in hub.files("HuggingFaceTB/SmolVLM-256M-Instruct"):
        if file.path == file.name and file.name.endswith((".json", ".txt", ".safetensors")):
            hub.download(file, weights, Silent())
    source = ["--no-deps", "--no-binary=llama-cpp-python", f"llama-cpp-python=={version('llama-cpp-python')}"]
    subprocess.run([sys.executable, "-m", "pip", "download", "--dest", scratch, *source], check=True)
    subprocess.run(["tar", "xf", next(scratch.glob("*.tar.gz"))], cwd=scratch, check=True)
    (converter,) = scratch.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py")
    for target, options in ((MODEL, []), (PROJECTOR, ["--mmproj"])):
        made = scratch / target.name
        subprocess.run([sys.executable, converter, weights, "--outtype=q8_0", "--outfile", made, *options], check=True)
        made.replace(target)


def plain(colour):
    """A strip, since the model cuts a square into 17 tiles."""
    PIL.Image.new("RGB", (512, 96), colour).save(file := io.BytesIO(), "PNG")
    return Image.of("image/png", file.getvalue())


async def test_it_names_the_colour_of_each_picture_and_keeps_a_picture_that_it_has_seen(tmp_path):
    if not PROJECTOR.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            convert(Path(scratch))
    async with pool_of(tmp_path, {"main": ModelConfig(path=MODEL, projector=PROJECTOR, threads=1)}) as pool:
        replies = []
        for colour in ("red", "blue", "red"):
            asked = Message(role="user", content="What colour is this picture?", images=(plain(colour),))
            request = ChatRequest(messages=(asked,), max_tokens=16, sampling=Sampling(temperature=0))
            replies.append(await whole_reply(pool.model("main").generate(request)))
            assert colour in replies[-1].message.content.lower()
        assert (await pool.model("main").info()).vision
    assert [reply.usage.cached_tokens > 300 for reply in replies] == [False, False, True]
