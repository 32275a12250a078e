import pytest

from appliance.core.errors import NotFoundError
from appliance.inference.catalog.entries import shipped_catalog
from appliance.inference.catalog.hardware import Gpu, Hardware
from appliance.inference.engine.placement import GIB


def box(memory, cores=8, *cards):
    gpus = tuple(Gpu(name="card", memory=int(card * GIB)) for card in cards)
    return Hardware(memory=int(memory * GIB), cores=cores, gpus=gpus)


@pytest.mark.parametrize(
    ("hardware", "name"),
    [
        (box(1.8), "qwen3.5-2b"),
        (box(3.7), "qwen3.5-2b"),
        (box(24, 2), "qwen3.5-2b"),
        (box(7.6, 4), "qwen3.5-4b"),
        (box(128, 32), "qwen3.5-4b"),
        (box(16, 2, 3.9), "qwen3.5-4b"),
        (box(16, 8, 7.6), "qwen3.5-9b"),
        (box(16, 8, 15.6), "gemma-4-12b"),
        (box(31, 8, 7.6), "qwen3.6-35b-a3b"),
        (box(31, 8, 11.7), "qwen3.6-35b-a3b"),
        (box(23, 8, 15.6), "qwen3.6-35b-a3b"),
        (box(64, 8, 3.9), "qwen3.5-4b"),
        (box(32, 8, 23.6), "qwen3.8-27b"),
        (box(32, 8, 11.7, 11.7), "qwen3.8-27b"),
    ],
    ids=str,
)
def test_the_pick_follows_the_memory_that_hardware_really_reports(hardware, name):
    assert shipped_catalog().choices(hardware)[0] == name


def test_the_next_choices_are_the_weaker_entries_that_suit_and_never_smollm2():
    assert shipped_catalog().choices(box(16, 8, 7.6)) == ["qwen3.5-9b", "qwen3.5-4b", "qwen3.5-2b", "smollm3-3b"]


def test_a_pulled_file_is_found_in_any_letter_case(tmp_path):
    (pulled := tmp_path / "gpt-oss-20b-mxfp4.gguf").touch()
    assert shipped_catalog().models["gpt-oss-20b"].path(tmp_path) == pulled


def test_every_pick_fits_where_it_is_picked_and_the_fallback_has_been_run():
    catalog = shipped_catalog()
    assert catalog.models[catalog.fallback].tested
    for entry in catalog.models.values():
        assert all(
            room is None or room > entry.size_gb for room in (entry.together_gb or entry.gpu_gb, entry.memory_gb)
        )


def test_an_entry_is_found_by_its_repository_in_any_case_and_a_typo_gets_the_nearest():
    catalog = shipped_catalog()
    assert (
        catalog.find("SmolLM2-1.7B-Instruct") == catalog.find("huggingfacetb/smollm2-1.7b-instruct") == "smollm2-1.7b"
    )
    with pytest.raises(NotFoundError, match=r"the nearest is qwen3\.5-9b"):
        catalog.find("qwen35-9b")
