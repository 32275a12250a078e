"""Ollama's embeddings and `/v1/rerank`, on real models. They are slow, since loading torch takes many seconds."""

import ollama
import pytest

from appliance.inference.catalog.encoder_files import pull_encoder
from appliance.inference.catalog.hub import Hub
from tests.box import Box
from tests.real_models import CACHE, Silent, small_embedder
from tests.server.wire.requests import post

pytestmark = pytest.mark.slow

DOCUMENTS = ["Prune the roses in March.", "The boiler was serviced on 3 May.", "Simmer the leeks."]


@pytest.fixture(scope="module")
def searching(tmp_path_factory):
    reranker = CACHE / "ms-marco-MiniLM-L6-v2"
    if not reranker.exists():
        pull_encoder("cross-encoder/ms-marco-MiniLM-L6-v2", reranker, Hub.from_environment(), Silent())
    box = Box(tmp_path_factory.mktemp("searching"))
    box.configure(f'[embedding]\nmodel = "{small_embedder()}"\nreranker = "{reranker}"')
    yield box
    box.stop()
    box.model.close()


def test_the_document_that_answers_comes_first(searching):
    asked = {"query": "When was the boiler serviced?", "documents": DOCUMENTS, "top_n": 2, "return_documents": True}
    best, second = post(searching, "/v1/rerank", **asked).json()["results"]
    assert (best["index"], best["document"]["text"]) == (1, DOCUMENTS[1])
    assert 1 >= best["relevance_score"] > second["relevance_score"] >= 0


def test_ollamas_two_routes_give_the_same_vector(searching):
    with ollama.Client(searching.client.url, headers={"x-api-key": searching.owner_key}, trust_env=False) as client:
        several = client.embed("any", ["a dog", "word " * 1000]).embeddings
        assert client.embeddings("any", "a dog").embedding == pytest.approx(several[0], abs=1e-4)
