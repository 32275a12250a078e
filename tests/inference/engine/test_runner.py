"""Each test runs on a plain, a sliding-window and a hybrid model, and `start` compares all logits with cold ones."""

import random

import pytest

from appliance.core.chat import Reply, Sampling, TextDelta
from appliance.core.errors import ContextError, ModelError
from appliance.inference.engine import schedule
from tests.inference.engine.rig import GREEDY, BareTurn, quickly_on, text


def written(rig, id_):
    return sum(isinstance(piece, TextDelta) for piece in rig.pieces[id_])


def step_until(rig, condition):
    for _ in range(500):
        if condition():
            return
        rig.runner.step()
    raise AssertionError("it never happened")


def test_forced_tokens_take_no_step_of_their_own(start):
    rig, steps = start(draft=False), 0
    turn = BareTurn(text(20, 1), script={0: [1, 2, 3], 4: text(9, 2), 14: [7] * 30})
    id_ = rig.submit(turn, tokens=20)
    while rig.runner.busy:
        rig.runner.step()
        steps += 1
    assert len(turn.tokens) == 20
    assert rig.pieces[id_][-1].effort.forced_tokens == 18
    assert steps <= 3


@pytest.mark.parametrize("sampling", [GREEDY, Sampling(temperature=0.3, top_k=5, presence_penalty=1, seed=3)])
def test_drafts_right_or_wrong_leave_the_reply_as_it_would_have_been(start, sampling):
    script = {10: [5, 6, 7], 30: [8]}
    plain = BareTurn(text(90, 1), script=script)
    # On the CPU, since a GPU's rounding can move a seeded draw.
    start(draft=False, gpu_layers=0).ask(plain, 60, sampling)
    hints = [token ^ (at % 11 == 0) for at, token in enumerate(plain.tokens)]
    drafted = BareTurn(plain.prompt, script=script, hints=hints)
    effort = start(gpu_layers=0).ask(drafted, 60, sampling).effort
    assert drafted.tokens == plain.tokens
    assert 20 < effort.accepted_tokens < effort.drafted_tokens


def test_replies_computed_together_match_those_computed_alone(start):
    alone, together = ([BareTurn(text(30 + 50 * seed, seed)) for seed in range(4)] for _ in range(2))
    rig = start()
    for turn in alone:
        rig.ask(turn, 20)
    rig = start()
    ids = [rig.submit(turn, 20) for turn in together]
    step_until(rig, lambda: sum(written(rig, id_) > 0 for id_ in ids) > 1)
    assert not rig.finished
    rig.run()
    assert all(map(rig.agrees, together, alone))


@quickly_on("hybrid")
def test_a_long_prompt_is_computed_in_chunks_while_a_stream_goes_on(start):
    rig = start(context=2048, draft=False)
    stream = rig.submit(BareTurn(text(10, 1)), 200)
    step_until(rig, lambda: written(rig, stream))
    long = rig.submit(BareTurn(text(1500, 2)), 1)
    steps, before = 0, written(rig, stream)
    while long not in rig.finished:
        rig.runner.step()
        steps += 1
    assert written(rig, stream) - before == steps >= 3


@quickly_on("hybrid")
def test_a_short_question_does_not_wait_for_a_long_prompt(start):
    rig = start(context=2048)
    rig.submit(BareTurn(text(1800, 1)), 1)
    rig.runner.step()
    short = rig.submit(BareTurn(text(20, 2)), 1)
    rig.run()
    assert rig.finished[0] == short


@pytest.mark.parametrize("seats", [1, 4])
def test_a_person_goes_ahead_of_background_work_which_then_resumes_unharmed(start, seats):
    undisturbed, disturbed = BareTurn(text(50, 1)), BareTurn(text(50, 1))
    start().ask(undisturbed, 30)
    rig = start(seats=seats, draft=False)
    running = rig.submit(disturbed, 30, background=True)
    step_until(rig, lambda: written(rig, running) == 5)
    queued = rig.submit(BareTurn(text(50, 2)), 40, background=True)
    person = rig.submit(BareTurn(text(50, 3)), 40)
    step_until(rig, lambda: rig.finished)
    assert written(rig, running) == 5
    rig.run()
    assert rig.finished == [person, running, queued]
    assert rig.agrees(disturbed, undisturbed)
    assert rig.computed == 3 * 49 + 30 + 40 + 40


def test_background_work_is_slowed_but_not_starved(start, monkeypatch):
    monkeypatch.setattr(schedule, "STARVED_SECONDS", 0)
    rig = start()
    rig.submit(BareTurn(text(20, 1)), 100)
    background = rig.submit(BareTurn(text(20, 2)), 3, background=True)
    rig.run()
    assert rig.finished[0] == background


@pytest.mark.parametrize(("seats", "context"), [(1, 4096), (4, 1024)], ids=["for a seat", "for room"])
@quickly_on("hybrid")
def test_a_request_does_not_wait_for_the_end_of_a_very_long_reply(start, seats, context):
    rig = start(seats=seats, context=context, draft=False)
    long = rig.submit(BareTurn(text(10, 1)), 700)
    for _ in range(schedule.TURN_TOKENS + 1):
        rig.runner.step()
    short = rig.submit(BareTurn(text(500, 2)), 2)
    rig.runner.step()
    rig.now += schedule.STARVED_SECONDS
    rig.run()
    rig.sampled_from = rig.sampled_from[500:530]
    assert rig.finished == [short, long]
    assert rig.pieces[long][-1].usage.completion_tokens == 700


def test_an_ordinary_reply_keeps_its_seat_however_long_another_waits(start):
    rig = start(seats=1)
    first, second = (rig.submit(BareTurn(text(10, seed)), tokens) for seed, tokens in ((1, 30), (2, 1)))
    rig.runner.step()
    rig.now += 1000
    rig.run()
    assert rig.finished == [first, second]


def test_background_work_gets_a_seat_in_the_end_though_people_keep_coming(start):
    rig = start(seats=1)
    background = rig.submit(BareTurn(text(10, 0)), 2, background=True)
    people = [rig.submit(BareTurn(text(10, seed)), 5) for seed in (1, 2)]
    rig.runner.step()
    rig.now += 61
    rig.run()
    assert rig.finished == [people[0], background, people[1]]


def test_on_a_gpu_a_plain_token_is_parsed_during_the_next_step(start):
    turns = [BareTurn(text(20, 1)) for _ in range(2)]
    start(draft=False).ask(turns[0], 6)
    rig, parsed = start(as_gpu=True, draft=False), []
    rig.submit(turns[1], 6)
    while rig.runner.busy:
        rig.runner.step()
        parsed.append(len(turns[1].tokens))
    assert (parsed[-6:], turns[1].tokens) == ([1, 1, 2, 3, 4, 6], turns[0].tokens)


def test_many_requests_with_one_head_compute_it_once_and_write_together(start):
    rig, head, steps = start(seats=32, context=2048, draft=False), text(200, 0), 0
    for seed in range(32):
        rig.submit(BareTurn([*head, seed, *text(9, seed)], [200]), 4)
    while rig.runner.busy:
        rig.runner.step()
        steps += 1
    rig.sampled_from = rig.sampled_from[::16]
    assert rig.computed == 200 + 32 * (10 + 3)
    assert steps < 20


@quickly_on("hybrid")
def test_cancelling_frees_the_seat_at_once_and_keeps_what_was_computed(start):
    rig = start(seats=1, context=2048)
    first, second = rig.submit(BareTurn(text(1500, 1))), rig.submit(BareTurn(text(20, 2)))
    rig.runner.step()
    done = rig.computed
    rig.runner.cancel(first)
    rig.run()
    assert rig.finished == [second]
    assert rig.ask(BareTurn(text(1500, 1)), 1).usage.cached_tokens == done < 1500


def test_replies_that_outgrow_the_shared_cache_take_turns_and_all_finish(start):
    rig = start(context=256)
    turns = [BareTurn(text(20, seed)) for seed in range(3)]
    ids = [rig.submit(turn, 150) for turn in turns]
    rig.run()
    assert [rig.pieces[id_][-1].usage.completion_tokens for id_ in ids] == [150] * 3


def test_a_reply_stops_where_the_context_ends_and_a_longer_prompt_is_refused(start):
    rig = start(context=256)
    assert rig.ask(BareTurn(text(250, 1)), None).usage.completion_tokens == 6
    with pytest.raises(ContextError, match=r"300 tokens.* 256"):
        rig.submit(BareTurn(text(300, 1)))


def test_a_fault_in_one_reply_spares_the_others(start):
    class Faulty(BareTurn):
        def accept(self, token):
            if len(self.tokens) == 3:
                raise ModelError("the grammar could not go on")
            return super().accept(token)

    rig = start()
    ids = [rig.submit(turn(text(30, seed)), 10) for seed, turn in enumerate([BareTurn, Faulty, BareTurn])]
    rig.run()
    assert [type(rig.pieces[id_][-1]) for id_ in ids] == [Reply, ModelError, Reply]
    assert rig.ask(BareTurn(text(30, 1) + text(9, 5))).usage.completion_tokens == 8


@pytest.mark.parametrize(("seed", "as_gpu"), [pytest.param(0, False, marks=pytest.mark.slow), (1, True)])
@pytest.mark.usefixtures("early_packing")
def test_any_mix_of_branches_drafts_cancellations_and_restarts_agrees_with_cold_runs(start, seed, as_gpu):
    choices = random.Random(seed)
    known = [text(length, length) for length in (40, 150, 300)]
    for _ in range(2):
        rig = start(context=512, seats=3, as_gpu=as_gpu)
        turns, cancelled = {}, set()
        for _ in range(25):
            base = choices.choice(known)
            base = base[: choices.choice([400, 400, choices.randrange(1, 400)])]
            prompt = base + text(choices.choice([4, 20, 90]), choices.random())
            hints = choices.choice([(), text(30, 0)])
            turn = BareTurn(prompt, [len(base)], script={choices.randrange(9): [1, 2, 3]}, hints=hints)
            turns[rig.submit(turn, choices.choice([1, 10, 30]), background=choices.random() < 0.3)] = turn
            for _ in range(choices.choice([0, 2, 40])):
                rig.runner.step()
            if choices.random() < 0.15:
                cancelled.add(victim := choices.choice(list(turns)))
                rig.runner.cancel(victim)
            if choices.random() < 0.3:
                rig.rest()
            known.append(prompt + turn.tokens)
        rig.run()
        rig.cache.save_all()
        replies = [rig.pieces[id_][-1] for id_ in turns.keys() - cancelled]
        assert all(isinstance(reply, Reply) for reply in replies)
        assert {"memory", "disk"} <= {reply.effort.cache_source for reply in replies}
