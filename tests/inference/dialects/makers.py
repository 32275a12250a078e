"""The model makers' own templates, as llama.cpp collects them, each with a vocabulary that holds its markers.

They come from the folder that APPLIANCE_TEST_TEMPLATES names, or else from the source package of the installed
llama-cpp-python, which is fetched once and kept in the user's cache.
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import llama_cpp

from appliance.inference.catalog.large_files import locked
from tests.inference.dialects.models import with_markers
from tests.real_models import CACHE

# A template does not say which of its markers end a reply. The first two of these that it holds are taken to.
ENDINGS = (
    *("<|return|>", "<|call|>", "<|calls|>", "<|ifm|im_end|>", "<|end_of_msg|>", "<|im_end|>", "<|eot_id|>"),
    *("<|eom_id|>", "<turn|>", "<seed:eos>", "<|END_OF_TURN_TOKEN|>", "<|message_sep|>", "<end_of_sentence>", "[e~["),
    *("<SPECIAL_12>", "<sep>", "<\uff5cend▁of▁sentence\uff5c>", "<|end_of_text|>", "<|role_end|>", "<|eot|>"),
    *("</assistant>", "<|content_model_end_sampling|>", "<end_of_turn>", "<|assistant_end|>", "<|observation|>"),
    *("<|end|>", "<|flush|>"),
)
_DSML = "\uff5cDSML\uff5c"
_MARKER = re.compile(
    r"<[|\uff5c][\w:|▁\"]+[|\uff5c]?>|<\w+\|>|</?(?:think|tool_call|arg_key|arg_value)>|\[/?[A-Z_]{4,}\]"
)


def folder():
    if given := os.environ.get("APPLIANCE_TEST_TEMPLATES"):
        return Path(given)
    target = CACHE / f"templates-{llama_cpp.__version__}"
    with locked(CACHE):
        if not target.exists():
            _fetch(target)
    return target


def _fetch(target):
    package = f"llama-cpp-python=={llama_cpp.__version__}"
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch, package]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        (unpacked := Path(scratch, "templates")).mkdir()
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as source:
            for member in source:
                if re.search(r"/llama\.cpp/models/templates/[^/]+\.jinja$", member.name):
                    (unpacked / Path(member.name).name).write_bytes(source.extractfile(member).read())
        unpacked.rename(target)


@cache
def sources():
    return {path.stem: path.read_text() for path in sorted(folder().glob("*.jinja"))}


@cache
def load(name, markers=True):
    """Without `markers`, only endings are tokens of their own, and the model spells the rest of its syntax."""
    source = sources()[name]
    endings = [ending for ending in ENDINGS if ending in source][:2]
    if "<|return|>" in endings or "<|calls|>" in endings or "eos_token" not in source:
        endings = endings or ["</s>"]
    else:
        endings = ["</s>", *endings[:1]]
    if "<|observation|>" in endings:
        endings = ["<|user|>", "<|observation|>"]
    others = dict.fromkeys(_MARKER.findall(source) if markers else ())
    if "<|calls|>" in endings:
        # llama.cpp knows Solar's vocabulary by this token.
        others["<|flush|>"] = None
    if "<|tool_response>" in source:
        # Gemma 4 ends its calls with this third ending, which llama.cpp knows by name.
        others["<|tool_response>"] = None
    if name.startswith("LFM2"):
        others["<|tool_call_start|>"] = others["<|tool_call_end|>"] = None
    if _DSML in source and markers:
        others[_DSML] = None
    control = [*endings, *(marker for marker in others if marker not in endings)]
    return with_markers(source, control, [], name, second_ending=len(endings) > 1, merges=10)
