import shutil
import sqlite3
from contextlib import closing

import numpy as np
import openai
import pytest

from appliance.core.config.home import Home
from appliance.core.config.knowledge import EmbeddingConfig
from appliance.knowledge import ranking
from appliance.knowledge.embedding.encoders import choose, known
from tests.real_models import small_embedder

NOTES = "# Car\n\nThe automobile needs new tyres.\n\n# Garden\n\nPrune the roses in March.\n"


def test_with_a_real_embedder(box, shelf):
    """One test, since loading the embedder takes longer than all of it."""
    shelf.configure(embedding=f'model = "{small_embedder()}"')
    shelf.write({"notes.md": NOTES, "soup.txt": "Simmer the leeks with potatoes."})
    assert (shelf.current().chunks, box.client.index().embedded) == (3, 3)
    assert shelf.search("vehicle wheels")[0].heading == "Car"
    assert shelf.sources("vehicle wheels", method="keywords") == []
    assert shelf.sources("What is the capital of Mongolia?") == []
    assert shelf.sources("vehicle wheels and soup", path="soup.txt") == ["soup.txt"]

    (shelf.folder / "soup.txt").rename(shelf.folder / "dinner.txt")
    shelf.sync({"notes.md": NOTES.replace("Prune the roses in March", "Feed the kitten")})
    assert box.client.index().embedded == 4
    assert (shelf.sources("cooking vegetables")[0], shelf.search("cat food")[0].heading) == ("dinner.txt", "Garden")
    assert all("roses" not in passage.text for passage in shelf.search("roses"))

    with openai.OpenAI(base_url=f"{box.client.url}/v1", api_key=box.home.owner_key.read_text().strip()) as client:
        reply = client.embeddings.create(model="any", input=["a dog", "a puppy", "tax law"])
        dog, puppy, tax = (np.array(each.embedding) for each in reply.data)
        assert len(dog) == 384 and dog @ puppy > dog @ tax + 0.3 and reply.usage.prompt_tokens == 12
        with pytest.raises(openai.BadRequestError, match="takes 256"):
            client.embeddings.create(model="any", input="word " * 10_001)
        long = {"model": "any", "input": "The tax is due in May. " * 160 + "My dog barks at night. " * 160}
        whole, start = (client.embeddings.create(**long, extra_body=cut).data[0] for cut in ({}, {"truncate": True}))
        assert dog @ whole.embedding > dog @ start.embedding + 0.1

    box.stop()
    assert shelf.current().state == "current" and box.client.index().embedded == 0


@pytest.mark.slow
def test_a_change_of_embedder_drops_the_old_vectors_and_a_broken_one_leaves_keywords(box, shelf, tmp_path):
    broken = tmp_path / "broken"
    broken.mkdir()
    shutil.copy(small_embedder() / "tokenizer.json", broken)
    box.write({"config.json": "{}", "model.safetensors": "cut short"}, broken)
    shelf.sync({"a.txt": "walnut"})
    box.stop()
    with closing(sqlite3.connect(box.home.index)) as db, db:
        db.execute("INSERT INTO vectors SELECT NULL, digest, collection, zeroblob(8) FROM backlog")
        db.execute("DELETE FROM backlog")
    shelf.configure(embedding=f'model = "{broken}"')
    result = box.cli("index", "sync")
    assert result.returncode == 1 and "the embedder failed" in result.stderr
    assert shelf.sources("walnut") == ["a.txt"]
    with closing(sqlite3.connect(box.home.index)) as db:
        assert db.execute("SELECT count(*) FROM vectors").fetchone() == (0,)


def test_the_default_falls_back_with_a_notice_and_gets_its_prefixes(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    home, (best, *_, last) = Home(tmp_path, tmp_path), known().defaults
    assert choose(home, EmbeddingConfig())[0] is None
    chosen = {}
    for name in (last, best):
        (home.models / name).parent.mkdir(parents=True)
        (home.models / name).symlink_to(small_embedder())
        chosen[name] = choose(home, EmbeddingConfig())
    assert f"models pull {best}" in chosen[last][1] and chosen[last][0].query_prefix == ""
    assert (chosen[best][0].query_prefix, chosen[best][0].passage_prefix, chosen[best][1]) == (
        "query: ",
        "passage: ",
        None,
    )
    assert chosen[best][0].fingerprint != chosen[last][0].fingerprint


def test_meaning_counts_for_little_in_a_language_that_the_embedder_spells_out():
    def winner(pieces):
        fused = ranking.fuse({1: 10, 2: 7}, {1: 0.2, 2: 0.8}, 0.1, ranking.trust(pieces))
        return max(fused, key=fused.get)

    assert (winner(1.05), winner(1.6)) == (2, 1)
