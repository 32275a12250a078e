"""The programs themselves, from npm. They are installed into the tests' cache at first use, which takes 1.1 GB."""

import json
import os
import subprocess
from functools import cache

import httpx2
import pytest

from tests.inference.engine.tiny import write_tiny
from tests.isolated import in_namespaces
from tests.real_models import CACHE

PACKAGES = ("@openai/codex@0.177.3", "@anthropic-ai/claude-code@2.1.358", "opencode-ai@1.19.5")
CLIENTS = ("codex", "claude", "opencode", "ollama")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def programs():
    folder = CACHE.parent / "test-clients"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *PACKAGES], check=True)
    return folder / "node_modules" / ".bin"


@pytest.fixture(scope="module")
def play(programs, tmp_path_factory):
    """Runs a scenario once, and gives the requests that reached the model."""

    @cache
    def requests_of(scenario):
        folder = tmp_path_factory.mktemp(scenario)
        (folder / "scenario").write_text(scenario)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
            in_namespaces("tests.server.wire.clients_scenario", folder)
        return json.loads((folder / "requests.json").read_text())

    return requests_of


@pytest.mark.parametrize("scenario", [*CLIENTS, "claude-image", "claude-pdf", "claude-overflow"])
def test_a_real_client_works_unchanged(play, scenario):
    assert len(play(scenario)) >= 2


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_clients_second_request_hits_the_engines_prompt_cache(play, client, box, tmp_path):
    box.configure(model=f'path = "{write_tiny(tmp_path / "tiny.gguf", "plain")}"\nthreads = 1', context=65_536)
    usages = []
    for request in play(client):
        if request.get("tools"):
            body = {"messages": request["messages"], "tools": request["tools"], "max_tokens": 1}
            with httpx2.Client(trust_env=False, timeout=600, headers={"x-api-key": box.owner_key}) as http:
                usages.append(http.post(f"{box.client.url}/v1/chat/completions", json=body).json()["usage"])
    first, second = usages
    assert second["prompt_tokens_details"]["cached_tokens"] >= first["prompt_tokens"] - 16
