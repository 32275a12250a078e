import ctypes
from collections import Counter

import llama_cpp
import numpy as np
import pytest

from appliance.core.chat import Sampling
from appliance.inference.engine.job import Job
from appliance.inference.engine.sampling import Sampler
from tests.inference.engine.rig import BareTurn

SIZE = 5000
RECORD = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def llama_cpp_chances(logits, settings, seen):
    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for sampler in (
        llama_cpp.llama_sampler_init_penalties(
            SIZE, 64, settings.repeat_penalty or 1, settings.frequency_penalty or 0, settings.presence_penalty or 0
        ),
        llama_cpp.llama_sampler_init_top_k(settings.top_k or 0),
        llama_cpp.llama_sampler_init_top_p(1 if settings.top_p is None else settings.top_p, 1),
        llama_cpp.llama_sampler_init_min_p(settings.min_p or 0, 1),
        llama_cpp.llama_sampler_init_temp(settings.temperature),
        llama_cpp.llama_sampler_init_dist(0),
    ):
        llama_cpp.llama_sampler_chain_add(chain, sampler)
    for token in seen:
        llama_cpp.llama_sampler_accept(chain, token)
    records = np.zeros(SIZE, RECORD)
    records["id"], records["logit"] = np.arange(SIZE), logits
    array = llama_cpp.llama_token_data_array(records.ctypes.data_as(llama_cpp.llama_token_data_p), SIZE, -1, False)
    llama_cpp.llama_sampler_apply(chain, ctypes.byref(array))
    kept = np.frombuffer(ctypes.string_at(array.data, array.size * RECORD.itemsize), RECORD)
    llama_cpp.llama_sampler_free(chain)
    return np.bincount(kept["id"], kept["p"], SIZE)


@pytest.mark.parametrize("spread", [1, 4])
@pytest.mark.parametrize(
    "settings",
    [
        Sampling(temperature=0),
        Sampling(temperature=1),
        Sampling(temperature=2, top_k=1000),
        Sampling(temperature=0.2, top_p=0.9),
        Sampling(temperature=1, top_p=0),
        Sampling(temperature=2, top_p=0.3),
        Sampling(temperature=1.5, min_p=0.05),
        Sampling(temperature=1, min_p=1, top_k=10**6),
        Sampling(temperature=0.7, top_k=20, top_p=0.8, min_p=0.01, presence_penalty=1.5, frequency_penalty=0.3),
        Sampling(temperature=1.5, top_k=40, top_p=0.9, repeat_penalty=1.3, presence_penalty=0.2),
    ],
)
def test_the_distribution_is_that_of_llama_cpps_own_samplers(settings, spread):
    logits = np.random.default_rng(0).normal(0, spread, SIZE).astype(np.float32)
    seen = np.argsort(logits)[[-1, -1, -3]].tolist()
    sampler = Sampler(settings.over(Sampling(seed=0)))
    for token in seen:
        sampler.note(token)
    ours = np.bincount([sampler.choose(logits) for _ in range(1000)], minlength=SIZE) / 1000
    theirs = llama_cpp_chances(logits, settings, seen)
    assert not ours[theirs == 0].any()
    # Kolmogorov and Smirnov's test at 0.1%, along the vocabulary and from the likeliest token down.
    for order in (np.arange(SIZE), np.argsort(logits)):
        assert np.abs(np.cumsum((ours - theirs)[order])).max() < 1.95 / 1000**0.5


@pytest.mark.parametrize("top_p", [1, 0.9, 0.6])
@pytest.mark.parametrize("temperature", [1, 1.5])
def test_a_long_tail_of_unlikely_tokens_keeps_its_share(temperature, top_p):
    logits = np.random.default_rng(0).uniform(-0.6, 0, SIZE).astype(np.float32) - temperature * np.log(SIZE)
    logits[[7, 4000]] = 0, -1
    settings = Sampling(temperature=temperature, top_p=top_p, seed=0)
    sampler, theirs = Sampler(settings), llama_cpp_chances(logits := logits.astype(np.float32), settings, [])
    ours = np.bincount([sampler.choose(logits) for _ in range(3000)], minlength=SIZE) / 3000
    assert not ours[theirs == 0].any()
    assert np.abs(np.cumsum((ours - theirs)[np.argsort(logits)])).max() < 1.95 / 3000**0.5


@pytest.mark.parametrize("settings", [Sampling(temperature=0), Sampling(top_k=40, top_p=0.99, seed=1)])
def test_a_mask_leaves_only_its_tokens_however_unlikely(settings):
    logits = np.linspace(0, 200, SIZE, dtype=np.float32)
    mask = np.packbits(np.isin(np.arange(SIZE), [3, 9]), bitorder="little")
    sampler = Sampler(settings)
    assert {sampler.choose(logits, mask) for _ in range(30)} == ({9} if settings.temperature == 0 else {3, 9})


@pytest.mark.parametrize("draft", [[], [0], [2]])
def test_a_draft_does_not_move_the_chances(draft):
    chances = np.array([0.6, 0.3, 0.1])
    rows = np.log([chances, chances]).astype(np.float32)
    sampler, firsts = Sampler(Sampling(temperature=1, seed=0)), Counter()
    for _ in range(2000):
        job = Job(1, BareTurn([1]), sampler, None, [1], prompt_length=1, limit=9)
        job.advance(rows, draft)
        firsts[job.tokens[1]] += 1
    assert np.array([firsts[token] for token in range(3)]) / 2000 == pytest.approx(chances, abs=0.035)


def test_a_dialects_bias_tips_the_choice():
    turn = BareTurn([1])
    turn.bias = lambda: {2: 1.5}
    job = Job(1, turn, Sampler(Sampling(temperature=0)), None, [1], prompt_length=1, limit=9)
    job.advance(np.array([[1, 0, 0]], np.float32), [])
    assert turn.tokens == [2]
