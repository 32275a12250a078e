"""Working through a workflow. Each piece of work is a run below, so one that is done is never done again."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from appliance.agent.completion import CompletionCheck
from appliance.agent.journal import Journal
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.agent.subagents.definitions import Agent
from appliance.core.async_tasks import side_by_side
from appliance.core.chat import Message, Sampling
from appliance.core.errors import ApplianceError, NotFoundError
from appliance.core.events import Nudged, Replied
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.json_schema import check_schema, violation
from appliance.core.formats.parsing import MAX_BYTES, parse_toml, validate
from appliance.core.io.files import read_small
from appliance.core.run import RunFailure
from appliance.core.value import JsonObject
from appliance.core.workflow import HOLE, Step, Workflow
from appliance.documents.kinds import kind_by_name
from appliance.runs.side_calls import ProgressNotes
from appliance.tables.table import read_rows
from appliance.tools.each.ask_each import AskEach
from appliance.tools.each.table import from_csv

MOST_ITEMS = 1000
_SIDE_BY_SIDE = 4
_REVIEW = {
    "type": "object",
    "properties": {"objection": {"type": "string", "maxLength": 500}, "passes": {"type": "boolean"}},
    "required": ["passes"],
}


def workflow_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in sorted(folder.glob("[!.]*.[Tt][Oo][Mm][Ll]"))}


def load_workflow(folder: Path, name: str) -> Workflow:
    if (file := workflow_files(folder).get(name)) is None:
        raise NotFoundError(f"there is no workflow {name!r}; write one as {folder / 'NAME.toml'}")
    workflow = parse_toml(Workflow, read_small(file), str(file))
    for step in workflow.steps:
        validate(AskEach, {"files": "*", "fields": step.fields or {}}, f"{file}: the step {step.name}")
        check_schema(step.answer_schema or {}, f"{file}: the schema of {step.name}")
    return workflow


@dataclass(frozen=True)
class WorkflowRun:
    children: ChildRuns
    completion: CompletionCheck

    async def run(self) -> RunFailure | None:
        journal, last = self.children.journal, None
        workflow = journal.state.asked.settings.workflow
        assert workflow
        results: dict[str, Any] = {"input": journal.state.asked.task}
        for step in workflow.steps:
            try:
                result = results[step.name] = await self._step(step, results)
            except ApplianceError as error:
                return RunFailure(code=error.code, message=f"step {step.name}: {error}")
            last = last if result is None else result
        message = Message(role="assistant", content=_text(last) or "Done.")
        verdict = await self.completion.weigh(Replied(step=0, message=message, finish="stop"))
        if isinstance(verdict, Nudged):
            return RunFailure(code="turned_back", message=verdict.text)
        await journal.record(verdict)
        return None

    async def _step(self, step: Step, results: Mapping[str, Any]) -> Any:
        result = await self._each(step, results) if step.each else await self._once(step, step.name, results)
        await self.children.stage.keep_output(f"{step.name}.json", json.dumps(result, ensure_ascii=False).encode())
        if result is not None and step.write:
            content = {"path": step.write, "content": _text(result) + "\n"}
            _answer(await self.children.call(f"{step.name} write", "write_file", content))
        if result is not None and step.check:
            checked = await self.children.call(f"{step.name} check", "shell", {"command": step.check}, mode="plan")
            if checked.status != "done":
                raise ApplianceError(f"its check failed: {checked.reason}")
        return result

    async def _each(self, step: Step, results: Mapping[str, Any]) -> list[Any] | str | None:
        if not _holds({name: wanted for name, wanted in step.when.items() if name.split(".")[0] != "item"}, results):
            return None
        items = await self._items(step, results)
        if step.fields is not None:
            return await self._table(step, items) if items else []
        if len(items) > MOST_ITEMS:
            raise ApplianceError(f"`each` gives {len(items)} items, and the limit is {MOST_ITEMS}")
        notes, finished = ProgressNotes(self.children.journal), count(1)

        async def one(at: int, item: Any) -> Any:
            result = await self._once(step, f"{step.name} {at}", {**results, "item": item})
            await notes.progress(step.name, next(finished), len(items))
            return result

        jobs = [partial(one, at, item) for at, item in enumerate(items)]
        # Writers share one stage, and an agent that starts over takes back all that was written since it began.
        writes = step.command or (step.agent and self.children.agent(step.agent).mode != "plan")
        found = await side_by_side(jobs, 1 if writes else _SIDE_BY_SIDE)
        done = [(item, result) for item, result in zip(items, found, strict=True) if result is not None]
        if step.flatten:
            return [part for _, result in done for part in (result if isinstance(result, list) else [result])]
        return [{"item": item, "result": result} for item, result in done]

    async def _table(self, step: Step, paths: list[str]) -> list[Any] | str:
        """The rows or, where the step moves the files, the account of that."""
        table = f"/tmp/{step.name}.csv"
        asked = {"save": table, "files": paths, "fields": step.fields}
        _answer(await self.children.call(f"{step.name} ask", "ask_each", asked, model=step.model))
        if step.move_to:
            moving = {"table": table, "destination": step.move_to}
            return _answer(await self.children.call(f"{step.name} move", "move_each", moving))
        columns = from_csv((await self._read(f"{step.name} table", table)).encode()) or {}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    async def _items(self, step: Step, results: Mapping[str, Any]) -> list[Any]:
        kind, _, named = (step.each or "").partition(":")
        if kind == "files":
            return await self._files(f"{step.name} files", re.sub(r"^\./", "/", named.strip()))
        if kind == "rows":
            if kind_by_name(named.strip()):
                raise ApplianceError(f"`rows:` takes a CSV file, and {named.strip()} is a document; save it as CSV")
            try:
                return read_rows(await self._read(f"{step.name} rows", named.strip()))
            except ValueError as error:
                raise ApplianceError(f"{named} is not a table: {error}") from None
        items = _look_up(kind.strip("{}"), results)
        if not isinstance(items, list | None):
            raise ApplianceError(f"`each` needs a list, and {kind} is not one")
        return items or []

    async def _files(self, label: str, pattern: str) -> list[str]:
        """The listing is kept in the log, so that a resumed run goes through the same files."""
        folder = re.split(r"[*?\[\\]", pattern.rstrip("/"))[0].rpartition("/")[0].strip("/")
        listing = f"find {shlex.quote(f'./{folder}')} -name .git -prune -o -type f -print | LC_ALL=C sort"
        found = _whole(await self.children.call(label, "shell", {"command": listing}, mode="plan"), "the list of files")
        paths = [line.removeprefix("./") for line in found.split("\n") if line.startswith("./")]
        return list(filter(Patterns([pattern], as_git=True).matches, paths))

    async def _read(self, label: str, path: str) -> str:
        return _whole(
            await self.children.call(label, "read_file", {"path": path, "limit": MAX_BYTES}, mode="plan"), path
        )

    async def _once(self, step: Step, label: str, results: Mapping[str, Any]) -> Any:
        if (step.each or "").startswith("files:") and "item.text" in step.holes:
            results = {**results, "item.text": await self._read(f"{label} text", results["item"])}
        if not _holds(step.when, results):
            return None
        if step.command:
            command = shlex.join(_filled(word, results) for word in step.command)
            return _printed(step, _whole(await self.children.call(label, "shell", {"command": command}), "its output"))
        prompt = asked = _filled(step.prompt or "", results)
        for attempt in range(step.rounds):
            result = await self._vote(step, f"{label} attempt {attempt}", asked)
            if not step.review:
                return result
            question = phrase("review", task=prompt, result=_text(result), criteria=_filled(step.review, results))
            review = await self._ask(step, f"{label} review {attempt}", question, Agent(), _REVIEW)
            if review["passes"]:
                return result
            asked = phrase("improve", task=prompt, result=_text(result), objection=review.get("objection", ""))
        raise ApplianceError(f"the review still objects after {step.rounds} attempts: {review.get('objection', '')}")

    async def _vote(self, step: Step, label: str, prompt: str) -> Any:
        agent = self.children.agent(step.agent) if step.agent else Agent()
        schema = {"enum": list(step.options)} if step.options else step.answer_schema
        jobs = [partial(self._ask, step, f"{label} {vote}", prompt, agent, schema, vote) for vote in range(step.votes)]
        cast = await side_by_side(jobs, _SIDE_BY_SIDE)
        # A tie goes to the first vote, which is the model's likeliest answer.
        return json.loads(Counter(json.dumps(result, sort_keys=True) for result in cast).most_common(1)[0][0])

    async def _ask(
        self, step: Step, label: str, prompt: str, agent: Agent, schema: JsonObject | None, vote: int = 0
    ) -> Any:
        settings = self.children.settings(
            "workflow",
            agent,
            read_only=agent.name is None,
            model=step.model,
            answer_schema=schema,
            tools=None if agent.name else (),
            background=True if step.each else None,
            sampling=None if agent.name else Sampling(temperature=0.8 if vote else 0, seed=vote),
        )
        children = replace(self.children, think=self._reusing) if step.each and not agent.name else self.children
        state = await children.run(label, step.name, prompt, settings)
        answer = _answer(state)
        return answer if settings.answer_schema is None else state.data

    async def _reusing(self, journal: Journal) -> RunFailure | None:
        journal.reuses_replies = True
        return await self.children.think(journal)


def _answer(state: RunState) -> str:
    if state.status != "done" or state.answer is None:
        raise ApplianceError(state.reason or "it failed")
    return state.answer


def _whole(state: RunState, what: str) -> str:
    """A call's output as data. One that is near the limit on outputs may have had its middle cut out."""
    text = _answer(state)
    if len(text.encode()) > MAX_BYTES * 0.8:
        raise ApplianceError(f"{what} is over 800 KB, which is the limit for a workflow")
    return "" if state.attempt.results[-1].empty else text


def _holds(when: Mapping[str, Any], results: Mapping[str, Any]) -> bool:
    """Also as text, in any letter case, since a command's 3 and a spreadsheet's TRUE are text."""
    pairs = ((_look_up(name, results), wanted) for name, wanted in when.items())
    return all(
        found == wanted or _text(found).strip().casefold() == _text(wanted).casefold() for found, wanted in pairs
    )


def _printed(step: Step, output: str) -> Any:
    if step.answer_schema is None:
        return output
    try:
        data = json.loads(output)
    except ValueError as error:
        raise ApplianceError(f"the command did not print JSON: {error}") from None
    if problem := violation(step.answer_schema, data):
        raise ApplianceError(f"what the command printed does not follow the schema: {problem}")
    return data


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _look_up(name: str, results: Mapping[str, Any]) -> Any:
    """A field of a step that was passed over is nothing, like the step's own result."""
    first, *fields = [name] if name in results else name.split(".")
    value = results[first]
    for field in fields:
        if value is not None and not (isinstance(value, dict) and field in value):
            raise ApplianceError(f"{{{name}}} does not exist: there is no field {field!r} in {_text(value)[:200]}")
        value = value and value[field]
    return value


def _filled(template: str, results: Mapping[str, Any]) -> str:
    """In one pass, so that braces in a result stay text."""
    return HOLE.sub(lambda found: found[2] or _text(_look_up(found[1], results)), template)
