"""Talking to a daemon."""

import logging
import secrets
import string
from collections.abc import Callable, Iterator, Sequence
from json import JSONDecodeError
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from appliance.client.discovery import find_daemon
from appliance.client.link import Link
from appliance.core.errors import ApplianceError
from appliance.core.formats.parsing import explain, validate
from appliance.core.judging import Judgement, JudgeRequest
from appliance.core.knowledge import (
    CorrectionRequest,
    Fact,
    Facts,
    FieldValue,
    Finding,
    Found,
    IndexStatus,
    QueryRequest,
    QueryResult,
    SearchRequest,
)
from appliance.core.notifications import Notification
from appliance.core.review import Difference, Of, Review, Version
from appliance.core.run import Run, RunRequest, RunSummary
from appliance.core.tasks import Proposal, TaskResult, TaskStatus
from appliance.core.value import JsonObject, Value

if TYPE_CHECKING:
    from appliance.core.events import Event

Shape = TypeVar("Shape", bound=Value)


class Client:
    """A daemon's runs, documents, memory and tasks.

    `url` and `key` default to APPLIANCE_URL and APPLIANCE_KEY, then to `appliance login`, then to the box's own daemon.
    `patience` is how many seconds a dropped link is waited for.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, ca: str | None = None, patience: float | None = None
    ) -> None:
        self.login = find_daemon(url, key, ca)
        self.url = self.login.url
        self._link = Link(self.login, patience)
        self._call = self._link.call
        self._say: Callable[[str], None] = logging.getLogger("appliance.client").warning

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(
        self, task: str, files: Sequence[str | PathLike[str]] = (), idempotency_key: str | None = None, **options: Any
    ) -> Run:
        """Start a run and return at once. The options are the fields of `POST /v1/runs`, with `continues=RUN`.

        If the answer is lost, the request is repeated and gives the same run. So does a call with the same
        `idempotency_key`.
        """
        request = validate(RunRequest, {"task": task, **options}, "the run").model_dump(exclude_none=True)
        request |= {"upload": self.upload(files)} if files else {}
        headers = {"Idempotency-Key": quote(idempotency_key or secrets.token_hex(16), safe=string.punctuation)}
        return self._ask(Run, "POST", "/v1/runs", json=request, headers=headers)

    def upload(self, paths: Sequence[str | PathLike[str]]) -> str:
        """Send these, but for secrets, and return the name by which a run's `upload` or `inputs` claims them."""
        from appliance.client.sending import files_to_send  # Not above, since its patterns are slow to load.

        name = secrets.token_hex(16)
        files, withheld = files_to_send(paths)
        if withheld:
            self._say(withheld)
        for path, file in files.items():
            with file.open("rb") as content:
                self._call("PUT", f"/v1/uploads/{name}", params={"path": path}, content=content)
        return name

    def get(self, run_id: str) -> Run:
        return self._ask(Run, "GET", _path("runs", run_id))

    def runs(self, status: str | None = None, limit: int = 50, task: str | None = None) -> list[RunSummary]:
        """The newest first. `task` is a task file's name."""
        query = _given(limit=limit, status=status or None, task=task or None)
        return self._list(RunSummary, "runs", "GET", "/v1/runs", params=query)

    def events(self, run_id: str, after: int = 0, follow: bool = True) -> Iterator["Event"]:
        """The events after `after`, until the run ends or waits. A dropped connection is picked up where it broke."""
        return self._link.events(_path("runs", run_id, "events"), after, follow)

    def wait(self, run_id: str) -> Run:
        """Block until the run ends or waits for a person."""
        for _ in self.events(run_id, after=self.get(run_id).seq):
            pass
        return self.get(run_id)

    def review(self, run_id: str, of: Of | None = None) -> Review:
        """By default of what is staged or, when nothing is, of what was applied."""
        return self._ask(Review, "GET", _path("runs", run_id, "review"), params=_given(of=of))

    def pending_write(self, run_id: str) -> Difference:
        """What the write that waits for approval would do to a file that it replaces."""
        return self._ask(Difference, "GET", _path("runs", run_id, "review", "question"))

    def diff(self, run_id: str, paths: Sequence[str] = (), binary: bool = False, of: Of | None = None) -> bytes:
        """Binary and very large files take one line each, unless `binary`."""
        query = _given(path=list(paths), binary=binary, of=of)
        return self._call("GET", _path("runs", run_id, "diff"), params=query).content

    def file(self, run_id: str, path: str, version: Version = "after") -> bytes:
        """A file that the run added or changed."""
        return self._call("GET", _path("runs", run_id, "file"), params={"path": path, "version": version}).content

    def apply(
        self,
        run_id: str,
        paths: Sequence[str] = (),
        snapshot: int | None = None,
        force: bool = False,
        skip_conflicts: bool = False,
    ) -> Run:
        return self._act(
            run_id, "apply", paths=list(paths) or None, snapshot=snapshot, force=force, skip_conflicts=skip_conflicts
        )

    def discard(self, run_id: str, snapshot: int | None = None, purge: bool = False) -> Run:
        return self._act(run_id, "discard", snapshot=snapshot, purge=purge)

    def restore(self, run_id: str, set_aside: int | None = None) -> Run:
        """Stage again what was last discarded or undone."""
        return self._act(run_id, "restore", set_aside=set_aside)

    def undo(self, run_id: str, paths: Sequence[str] = (), skip_conflicts: bool = False) -> Run:
        return self._act(run_id, "undo", paths=list(paths) or None, skip_conflicts=skip_conflicts)

    def rewind(self, run_id: str, step: int, conversation: bool = True, files: bool = True) -> Run:
        return self._act(run_id, "rewind", step=step, conversation=conversation, files=files)

    def choose(self, run_id: str, attempt: int) -> Run:
        """Stage another of the run's `candidates`."""
        return self._act(run_id, "choose", attempt=attempt)

    def compact(self, run_id: str) -> Run:
        return self._act(run_id, "compact")

    def cancel(self, run_id: str, reason: str | None = None) -> Run:
        return self._act(run_id, "cancel", reason=reason)

    def resume(self, run_id: str) -> Run:
        return self._act(run_id, "resume")

    def delete(self, run_id: str, force: bool = False) -> str:
        """Delete a run for good, and return its whole id. One that waits or has staged changes needs `force`."""
        return str(self._json("DELETE", _path("runs", run_id), params={"force": force})["id"])

    def approve(self, run_id: str, question: int | None = None, for_run: bool = False) -> Run:
        return self._act(run_id, "approve", question=question, for_run=for_run)

    def deny(self, run_id: str, question: int | None = None, reason: str | None = None) -> Run:
        return self._act(run_id, "deny", question=question, reason=reason or None)

    def search(
        self,
        query: str,
        k: int = 10,
        collections: Sequence[str] = (),
        method: str = "fused",
        runs: bool = False,
        path: str | None = None,
        since: str | None = None,
        until: str | None = None,
        offset: int = 0,
    ) -> Found:
        """Passages of the indexed documents or, with `runs`, past runs. Dates are as 2025, 2025-03 or 2025-03-31."""
        given = {"query": query, "k": k, "collections": collections or None, "method": method, "runs": runs}
        given |= {"path": path, "since": since, "until": until, "offset": offset, "count": not runs}
        body = validate(SearchRequest, given | {"query": query.encode(errors="replace").decode()}, "the search")
        return self._ask(Found, "POST", "/v1/search", json=body.model_dump())

    def index(self, collections: Sequence[str] = (), wait: float = 0) -> IndexStatus:
        """The index's status, once it is current or after `wait` seconds."""
        return self._ask(IndexStatus, "GET", "/v1/index", params={"collection": list(collections), "wait": wait})

    def sync(self, collections: Sequence[str] = ()) -> IndexStatus:
        """Have the folders looked at now, and return at once."""
        return self._ask(IndexStatus, "POST", "/v1/index/sync", json={"collections": list(collections) or None})

    def add_collection(
        self, name: str, path: str, include: Sequence[str] = (), exclude: Sequence[str] = (), papers: bool = False
    ) -> IndexStatus:
        """With `papers`, it gets the usual fields of bills and letters."""
        body = {"name": name, "path": path, "include": include, "exclude": exclude}
        return self._ask(IndexStatus, "POST", "/v1/index", json=body | ({"papers": True} if papers else {}))

    def remove_collection(self, name: str) -> IndexStatus:
        return self._ask(IndexStatus, "DELETE", _path("index", name))

    def query(self, sql: str) -> QueryResult:
        """SQL over the collections' fields. Its `notes` say how many documents lack a value."""
        body = validate(QueryRequest, {"sql": sql.encode(errors="replace").decode()}, "the query").model_dump()
        return self._ask(QueryResult, "POST", "/v1/index/query", json=body)

    def fields(self, collection: str, source: str | None = None) -> list[FieldValue]:
        """Each value with its place, for one document or for all."""
        path = _path("index", collection, "fields")
        return self._list(FieldValue, "values", "GET", path, params=_given(source=source))

    def correct(self, collection: str, source: str, field: str, value: str | None) -> list[FieldValue]:
        """An empty value says that the document has none, and None goes back to the model's."""
        body = validate(CorrectionRequest, {"source": source, "field": field, "value": value}, "the correction")
        return self._list(FieldValue, "values", "POST", _path("index", collection, "fields"), json=body.model_dump())

    def facts(self) -> Facts:
        return self._ask(Facts, "GET", "/v1/memory")

    def remember(
        self,
        name: str,
        text: str,
        source: str | None = None,
        expires: str | None = None,
        preference: bool | None = None,
    ) -> Fact:
        body = {"name": name, "text": text, "source": source, "expires": expires, "preference": preference}
        return self._ask(Fact, "POST", "/v1/memory", json=body)

    def forget(self, name: str) -> None:
        self._call("DELETE", "/v1/memory", params={"name": name})

    def audit(self, days: int = 180) -> list[Finding]:
        return self._list(Finding, "findings", "GET", "/v1/memory/audit", params={"days": days})

    def skills(self) -> dict[str, Any]:
        return self._json("GET", "/v1/skills")

    def tasks(self) -> list[TaskStatus]:
        return self._list(TaskStatus, "tasks", "GET", "/v1/tasks")

    def proposals(self, run_id: str) -> list[Proposal]:
        """The tasks that applying the run would install."""
        return self._list(Proposal, "proposals", "GET", _path("runs", run_id, "proposals"))

    def run_task(self, name: str) -> TaskResult:
        """Returns once the task's run has begun, or it has ended without one."""
        return self._ask(TaskResult, "POST", _path("tasks", name, "run"))

    def pause_task(self, name: str) -> TaskStatus:
        return self._ask(TaskStatus, "POST", _path("tasks", name, "pause"))

    def resume_task(self, name: str) -> TaskStatus:
        return self._ask(TaskStatus, "POST", _path("tasks", name, "resume"))

    def dismiss_files(self, name: str, paths: Sequence[str] | None = None) -> TaskStatus:
        """These arrivals, or all, are no longer owed a run."""
        return self._ask(TaskStatus, "POST", _path("tasks", name, "dismiss"), json={"paths": paths})

    def remove_task(self, name: str) -> str | None:
        """Its runs stay. Returns a note on what else is left, if anything is."""
        left: str | None = self._json("DELETE", _path("tasks", name))["note"]
        return left

    def notifications(self, limit: int = 50) -> list[Notification]:
        """The newest first, each with how its sending has gone."""
        return self._list(Notification, "notifications", "GET", "/v1/notifications", params={"limit": limit})

    def test_notifications(self) -> Notification:
        """Push a message to the caller's own URLs, and return once each has been tried."""
        return self._ask(Notification, "POST", "/v1/notifications/test")

    def judge(
        self,
        question: str,
        options: Sequence[str] = ("yes", "no"),
        model: str | None = None,
        threshold: float | None = None,
        refer: bool = True,
    ) -> Judgement:
        """A probability for each option. With `refer`, an unsure answer is put to the larger model."""
        given = {"question": question, "options": options, "model": model, "threshold": threshold, "refer": refer}
        body = validate(JudgeRequest, given, "the question").model_dump()
        return self._ask(Judgement, "POST", "/v1/judge", json=body)

    def status(self) -> dict[str, Any]:
        return self._json("GET", "/v1/status")

    def delete_data_of(self, person: str) -> int:
        """Delete the memory, runs and uploads of a person who was removed. Returns how many runs there were."""
        return int(self._json("DELETE", _path("people", person, "data"))["runs"])

    def unload_models(self) -> None:
        """Free the memory of the box's models, once their requests end. Each loads again when it is next asked."""
        self._call("POST", "/v1/models/unload")

    def _act(self, run_id: str, action: str, **body: object) -> Run:
        return self._ask(Run, "POST", _path("runs", run_id, action), json=body)

    def _ask(self, kind: type[Shape], method: str, path: str, **arguments: Any) -> Shape:
        return read_answer(kind, self._json(method, path, **arguments))

    def _list(self, kind: type[Shape], name: str, method: str, path: str, **arguments: Any) -> list[Shape]:
        return [read_answer(kind, row) for row in self._json(method, path, **arguments)[name]]

    def _json(self, method: str, path: str, **arguments: Any) -> JsonObject:
        try:
            return dict(self._call(method, path, **arguments).json())
        except (JSONDecodeError, UnicodeDecodeError):
            raise ApplianceError(f"{self.url} did not answer in JSON; is it an appliance?") from None


def read_answer(kind: type[Shape], sent: object) -> Shape:
    """A newer daemon may send fields that this client does not know."""
    try:
        return kind.model_validate(sent, extra="ignore")
    except ValidationError as error:
        advice = "if it runs another version, upgrade the older of the two, or restart it"
        raise ApplianceError(f"the daemon's answer cannot be read ({explain(kind, error)}); {advice}") from None


def _given(**query: object) -> JsonObject:
    return {name: value for name, value in query.items() if value is not None}


def _path(*names: str) -> str:
    return "/".join(("/v1", *(quote(name, safe="", errors="replace") or "-" for name in names)))
