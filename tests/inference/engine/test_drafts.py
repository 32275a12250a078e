import random

import pytest

from appliance.inference.engine.drafts import MOST_STEP_TOKENS, Costs, draft_lengths
from appliance.inference.engine.ngram_draft import Lookup, Record


def cpu(size):
    """Kernels that take rows in fours."""
    return 0.4 + 1.2 * (size // 4) + 0.6 * (size % 4)


def measured(cost):
    """Under a load that drifts by a factor of three."""
    costs, choices = Costs(slope=0.2), random.Random(0)
    for step in range(3000):
        size = choices.choice([1, choices.randint(1, MOST_STEP_TOKENS)])
        costs.observe(size, cost(size) * (1 + step / 1500) * choices.uniform(0.95, 1.05))
    return costs


def following(prompt, reply):
    lookup = Lookup(prompt, 4096, Record(memory=512))
    for token in reply:
        lookup.add(token, chosen=True)
    return lookup


def test_step_costs_are_learned_through_noise_and_drift():
    costs = measured(cpu)
    assert [costs.of(size) for size in (1, 3, 4, 7, 16)] == pytest.approx([1, 2.2, 1.6, 3.4, 5.2], rel=0.08)


def test_a_kernel_that_takes_sixteen_rows_is_found_and_filled():
    costs = measured(lambda size: cpu(size) - size // 16)
    assert [costs.of(size) for size in (4, 12, 16, 20)] == pytest.approx([1.6, 4, 4.2, 5.4], rel=0.08)
    assert draft_lengths([[0.96] * 23], 1, costs) == [15]
    assert draft_lengths([[0.96] * 23], 1, measured(cpu)) < [15]


def test_drafts_grow_with_confidence_and_fill_the_sizes_that_are_cheap():
    costs = measured(cpu)
    sizes = [1 + draft_lengths([[chance] * 23], 1, costs)[0] for chance in (0.2, 0.7, 0.99)]
    assert sizes[:2] == [1, 4]
    assert sizes[2] in (8, 12, 16, 20, 24)
    assert draft_lengths([[0.3] * 9], 3, costs) == [1]


def test_nothing_is_drafted_where_a_batch_saves_nothing_and_much_where_it_is_free():
    assert draft_lengths([[0.95] * 20], 1, measured(float)) == [0]
    assert draft_lengths([[0.6] * 20], 1, measured(lambda size: 1 + size / 500))[0] >= 4


def test_a_dear_rollback_makes_drafts_rarer():
    costs = measured(cpu)
    assert draft_lengths([[0.7] * 9], 1, costs) != [0]
    assert draft_lengths([[0.7] * 9], 1, costs, rollback=0.5) == [0]
    assert draft_lengths([[0.99] * 9], 1, costs, rollback=0.5) != [0]


def test_a_step_goes_to_the_reply_that_is_surest():
    unsure, sure = draft_lengths([[0.1] * 9, [0.98] * 9], 2, measured(cpu))
    assert (unsure, sure) == (0, 6)


def test_the_longest_match_is_followed():
    assert following([1, 2, 3, 4, 5, 9, 3, 7, 7, 0], [2, 3]).propose(3)[0] == [4, 5, 9]
    assert following([1, 2, 3], [8]).propose(3) == ([], [])


def test_after_an_edit_the_copy_resumes_where_it_stopped():
    newline = 0
    lines = [token for line in range(1, 12) for token in (*range(10 * line, 10 * line + 6), newline)]
    assert following(lines, [*lines[:19], 999, newline]).propose(2)[0] == [40, 41]


def test_a_copy_that_resumes_is_trusted_sooner_than_a_match_elsewhere():
    prompt = list(range(200))
    resumed, elsewhere = (following(prompt, [*range(20), 999, token]).propose(1)[1][0] for token in (21, 150))
    assert elsewhere < 0.5 < resumed


def test_guesses_that_keep_failing_lose_their_credit_without_being_drafted():
    prompt = list(range(200))
    copying = following(prompt, [*range(100), 150]).propose(1)[1][0]
    jumping = following(prompt, [*range(0, 100, 2), 150]).propose(1)[1][0]
    assert jumping < 0.05 < 0.3 < copying
