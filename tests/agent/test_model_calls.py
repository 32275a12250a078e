import pytest

from appliance.agent.model_calls import Backoff
from appliance.core.errors import ModelError
from appliance.core.model_errors import ServerBusyError, ServerUnavailableError, ServerUnreachableError
from tests.scripted import Raw


def pauses(error, seconds_left=3600, background=False, has_successor=False):
    backoff, taken = Backoff(seconds_left, background, has_successor), []
    while (pause := backoff.pause(error, sum(taken))) is not None:
        taken.append(pause)
    return taken


@pytest.mark.parametrize("kind", [ServerBusyError, ServerUnavailableError])
def test_pauses_grow_and_fill_the_runs_time(kind):
    assert pauses(kind("503"), seconds_left=100) == [0.5, 1, 2, 4, 8, 16, 30, 30]


def test_retry_after_sets_the_pause():
    assert pauses(ServerBusyError("429", retry_after=45), seconds_left=100) == [45, 45]


def test_a_person_waits_half_a_minute_at_most_for_a_server_that_takes_no_connection():
    assert 10 < sum(pauses(ServerUnreachableError("refused"))) <= 30


def test_unattended_work_waits_for_such_a_server_while_its_time_lasts():
    assert sum(pauses(ServerUnreachableError("refused"), background=True)) > 3500


def test_a_failure_that_will_not_pass_gets_two_more_tries():
    assert len(pauses(ModelError("401"))) == 2


def test_an_escalation_does_not_wait_for_a_server():
    assert sum(pauses(ServerUnavailableError("503"), has_successor=True)) < 2


def test_a_run_outlasts_a_server_that_is_loading_and_says_so_once(box):
    refusals = [Raw(status=status, headers={"Retry-After": "0"}) for status in (503, 429, 503)]
    run = box.run(*refusals, "Done.")
    assert run.status == "done"
    assert ["503" in event.text for event in box.events(run, "noted")] == [True]


def test_a_run_fails_with_the_cause_if_the_server_asks_for_more_time_than_it_has(box):
    run = box.run(Raw(status=503, headers={"Retry-After": "7200"}))
    assert (run.reason_code, len(box.model.requests)) == ("model_unavailable", 1)
