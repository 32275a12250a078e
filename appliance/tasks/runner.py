"""The one way to run a task. A timer, a trigger, the daemon's clock and Run now all come here."""

import asyncio
import json
import logging
import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from string import Template

from appliance.agent.state import RunState
from appliance.core.account import printable
from appliance.core.errors import ApplianceError, ConflictError
from appliance.core.events import Asked, Receipt
from appliance.core.formats.parsing import validate
from appliance.core.io.host_inputs import NothingToDo, Shell, gather, own_shell
from appliance.core.keys import SCOPES, Key
from appliance.core.run import Run, RunRequest, Schedule
from appliance.core.tasks import CHANGED_FILE, PREVIOUS_FILE, Task, TaskResult
from appliance.runs.attachments import folder_of
from appliance.runs.service import Runs
from appliance.store.keys import OWNER
from appliance.tasks import state
from appliance.tasks.arrivals import Arrivals, Told
from appliance.tasks.inbox import Inbox, concerned
from appliance.tasks.patterns import sight
from appliance.tasks.reporter import Reporter
from appliance.tasks.results import WithoutRun
from appliance.tasks.task_file import inputs_of, load_task, parse_task, run_options, task_if_sound, version_of

log = logging.getLogger(__name__)

_KEY = Key(name=OWNER, scopes=SCOPES, created=0)
"""A task's file is the owner's word. Its `person` narrows the run."""
_FIRST_PERIOD_SECONDS = 86_400
_MOST_NAMED = 30


class Runner:
    def __init__(self, runs: Runs, reporter: Reporter) -> None:
        self._runs, self._reporter, self._home = runs, reporter, runs.services.home
        self.starting: set[str] = set()
        self._inboxes: dict[tuple[str, float], Inbox] = {}
        self.attended: set[str] = set()
        """The tasks whose run a `tasks run` waits for. It concludes that run itself, with its own shell."""

    async def start(self, name: str, shell: Shell = own_shell, triggered: bool = False) -> Run | WithoutRun:
        """Returns once its run has begun, or it has ended without one. Raises `ConflictError` if it is running."""
        if name in self.starting or self.running(name):
            raise ConflictError(f"task {name} is running already, and never overlaps itself")
        self.starting.add(name)
        started, inbox, paths = time.time(), None, list[str]()
        try:
            task, version = load_task(self._home, name)
            if inbox := self.inbox(name, task):
                await inbox.look(at_once=not triggered)
                paths = inbox.record.due() if triggered else inbox.record.everything()
            if triggered and not paths:
                raise ConflictError(f"task {name} has no file left to start for")
            ended = await self._attempt(task, version, shell, paths, inbox)
        except NothingToDo as cause:
            ended = WithoutRun.skipped(name, started, cause)
        except ConflictError:
            raise
        except (ApplianceError, OSError) as error:
            log.warning("task %s could not be started: %s", name, error)
            ended = WithoutRun.failure(self._home, name, started, error)
        finally:
            self.starting.discard(name)
        if isinstance(ended, Run):
            return ended
        # A trigger tries again by itself, and says only once what stands in its way.
        if not (inbox and inbox.note_ending(paths, ended.result) and triggered):
            self._reporter.record(ended)
            if name not in self.attended:
                self._reporter.spawn(self._reporter.tell(ended.as_told()))
        return ended

    async def try_once(self, name: str, content: bytes) -> Run | WithoutRun:
        """A proposed task, on the files that it matches now. Nothing is applied, and nothing counts as the task's."""
        task = parse_task(self._home, content, name)
        mode = "plan" if task.mode == "plan" else "review"
        task = task.model_copy(update={"mode": mode, "outputs": None, "report": None})
        paths = sorted((await sight(self._runs.services, task)).files) if task.on_change else []
        version = version_of(f"{name} (trial)", content)
        try:
            ended = await self._attempt(task, version, own_shell, paths, None)
        except NothingToDo as cause:
            return WithoutRun.skipped(version.name, time.time(), cause)
        if isinstance(ended, WithoutRun) and ended.message:
            self._reporter.push(ended.message)
        return ended

    def running(self, name: str) -> str | None:
        return next((run.id for run in self._runs.log.runs("running") if run.scheduled == name), None)

    def inbox(self, name: str, task: Task | None = None) -> Inbox | None:
        """None for a task that watches no files, or whose file has a mistake."""
        if not (task := task or task_if_sound(self._home, name)) or not task.on_change:
            return None
        # A later task of the same name has another.
        if (key := (name, state.Removal.read(self._home, name).at)) not in self._inboxes:
            self._inboxes = {other: each for other, each in self._inboxes.items() if other[0] != name}
            self._inboxes[key] = Inbox(self._runs, name, task, self._reporter.push)
        self._inboxes[key].task = task
        return self._inboxes[key]

    def rested(self, rested: RunState) -> None:
        run = rested.view()
        of = f" of task {run.scheduled}" if run.scheduled else ""
        log.info("run %s%s is %s, after %d steps in %.1f s", run.id, of, run.status, run.steps, run.seconds)
        followed = self._runs.subscribers.follows(run.id)

        async def conclude() -> None:
            await self._reporter.report(await self.supersede(run), followed, own_shell)

        if run.scheduled not in self.attended:
            self._reporter.spawn(conclude())

    async def supersede(self, run: Run) -> Run:
        """Cancels the waiting runs whose every file this one has dealt with, or this one if it came too late."""
        if not (name := run.scheduled):
            return run
        with suppress(ApplianceError, OSError):
            record = Arrivals()
            if inbox := self.inbox(name):
                await inbox.catch_up()
                record = inbox.record
            told = record.runs.get(run.id, Told())
            if inbox and told.outdated and run.status == "waiting":
                run = await self._runs.cancel(run.id, "an earlier run for some of its files was applied meanwhile")
                inbox.woken.set()
            runs = state.runs_of(self._home, self._runs.log, name) if run.status in ("done", "waiting") else []
            age = state.age(run.created)
            for older in (each for each in runs if each.status == "waiting" and state.age(each.created) > age):
                earlier = record.runs.get(older.id, Told())
                if earlier.in_the_way:  # Its line in a ledger may be all that is left of a file scanned over.
                    same_files = earlier.files.items() <= told.files.items()
                else:
                    same_files = record.still_owed(older.id) <= told.files.keys()
                if same_files and _covers(run, await self._runs.view(older.id)):
                    await self._runs.cancel(older.id, f"superseded by run {run.id}")
        return run

    async def _attempt(
        self, task: Task, version: Schedule, shell: Shell, paths: Sequence[str], inbox: Inbox | None
    ) -> Run | WithoutRun:
        if task.reminder:
            return WithoutRun.reminder(version.name, task, paths)
        # The run is named after its receipt, and so can be recorded before it begins.
        run_id, schedule = secrets.token_hex(6), version.model_copy(update={"gathered": time.time()})
        folder = folder_of(self._home, _KEY, run_id)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir()
        try:
            await self._fill_inputs(task, version.name, shell, folder)
            async with inbox.telling(run_id, paths) if inbox else nullcontext(paths) as told:
                if told:
                    (folder / CHANGED_FILE).write_bytes(json.dumps(told, indent=1, ensure_ascii=False).encode())
                fields = run_options(task) | {"task": _prompt(task, told), "schedule": schedule}
                fields |= {"inputs": run_id} if any(folder.iterdir()) else {}
                request = validate(RunRequest, fields, "the task")
                return await self._runs.start(request, _KEY, receipt=Receipt(name=run_id, request=version.digest))
        finally:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)

    async def _fill_inputs(self, task: Task, name: str, shell: Shell, folder: Path) -> None:
        runs, since = self._runs, time.time() - _FIRST_PERIOD_SECONDS
        earlier = [run for run in state.runs_of(self._home, runs.log, name, 1000) if run.person == task.person]
        if success := next((run for run in earlier if run.status == "done"), None):
            (first,) = runs.log.events(success.id, 0, 1)
            # From before its inputs were read, so that what was logged meanwhile is not lost.
            since = first.settings.schedule.gathered if isinstance(first, Asked) and first.settings.schedule else since
        await gather(inputs_of(task, runs.services.config), since, self._home.config, folder, shell)
        if earlier:
            previous = await runs.view(earlier[0].id)
            told = previous.model_dump(mode="json", include={"answer", "data", "changes"})
            # The model reads this, so letters stay letters.
            text = json.dumps(told | TaskResult.of(previous).model_dump(), indent=1, ensure_ascii=False)
            (folder / PREVIOUS_FILE).write_bytes(text.encode(errors="backslashreplace"))


def _covers(later: Run, older: Run) -> bool:
    waits = older.status == "waiting" and older.person == later.person
    return waits and concerned(older.staged) <= concerned(later.changes)


def _prompt(task: Task, changed: Sequence[str]) -> str:
    """A stranger may have named the files, so each name is quoted."""
    if not changed:
        return task.prompt
    names = [f"- {printable(json.dumps(path, ensure_ascii=False))}" for path in changed[:_MOST_NAMED]]
    if len(changed) > _MOST_NAMED:
        names.append(f"- and {len(changed) - _MOST_NAMED} more, all of which {CHANGED_FILE} lists")
    template = Template(Path(__file__).with_name("arrived.md").read_text(encoding="utf-8").strip())
    return template.substitute(prompt=task.prompt, names="\n".join(names))
