"""Whatever happens to a real daemon, each arrival is entered once, is still owed, or was dismissed."""

from contextlib import suppress
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from appliance.core.errors import ConflictError
from appliance.tasks import inbox
from tests.box import Box, until
from tests.tasks.inboxes import clerk, ledger, owed, watch


class Household(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.box, self.numbers = Box(folder), count()
        self.dropped, self.dismissed = {}, set()
        self.paused = self.broken = False

    @initialize(files_away=st.booleans(), mode=st.sampled_from(["review", "auto"]))
    def begin(self, files_away, mode):
        watch(self.box, f'mode = "{mode}"\nattempts = 1')
        self.box.model.always(clerk(files_away, fails=lambda names: self.broken))
        self.arrive(same_name=True)

    @rule(same_name=st.booleans())
    def arrive(self, same_name):
        content = f"paper{next(self.numbers)}"
        name = "scan.pdf" if same_name and not (self.box.workspace / "inbox/scan.pdf").exists() else f"{content}.pdf"
        self.box.write({f"inbox/{name}": content})
        self.dropped[content] = name

    @rule()
    def break_or_mend_the_model(self):
        self.broken = not self.broken

    @rule()
    def restart(self):
        self.box.stop()

    @rule()
    def pause_or_resume(self):
        self.paused = not self.paused
        (self.box.client.pause_task if self.paused else self.box.client.resume_task)("t")

    @rule()
    def run_now(self):
        with suppress(ConflictError):
            self.box.client.run_task("t")

    @rule(yes=st.booleans())
    def review(self, yes):
        self.come_to_rest()
        for run in self.box.client.runs("waiting")[:1]:
            with suppress(ConflictError):
                self.box.client.apply(run.id) if yes else self.box.client.discard(run.id)

    @precondition(lambda self: self.broken)
    @rule()
    def dismiss(self):
        self.come_to_rest()
        for name in [name for name, state in owed(self.box).items() if state in ("set_aside", "declined")][:1]:
            self.box.client.dismiss_files("t", [f"inbox/{name}"])
            self.dismissed.add((self.box.workspace / "inbox" / name).read_text())

    @rule()
    def come_to_rest(self):
        busy = {"running"} if self.paused else {"running", "new", "failed"}

        def all_are_accounted_for():
            states, settled = owed(self.box), {*ledger(self.box), *self.dismissed}
            found = all(content in settled or name in states for content, name in self.dropped.items())
            return found and not busy & {*states.values()} and not self.box.client.runs("running")

        until(all_are_accounted_for)

    def teardown(self):
        try:
            self.broken = False
            while self.come_to_rest() or owed(self.box):
                if not (waiting := self.box.client.runs("waiting")):
                    self.run_now()
                for run in waiting[:1]:
                    self.box.client.apply(run.id)
            assert ledger(self.box) == sorted(self.dropped.keys() - self.dismissed)
        finally:
            self.box.stop()
            self.box.model.close()


@pytest.mark.parametrize(("examples", "steps"), [(3, 10), pytest.param(30, 25, marks=pytest.mark.slow)])
def test_no_arrival_is_lost_or_entered_twice(tmp_path_factory, monkeypatch, examples, steps):
    monkeypatch.setattr(inbox, "RETRY_SECONDS", (0,))
    chosen = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        stateful_step_count=steps,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Household(tmp_path_factory.mktemp("box")), settings=chosen)
