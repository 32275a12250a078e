"""Talking to a daemon."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import quote

import httpx2

from appliance.client.discovery import find_daemon
from appliance.core.documents import validate
from appliance.core.errors import ApplianceError, UnreachableError, UsageError, error_from
from appliance.core.events import Delta, Event, read_event
from appliance.core.knowledge import Found, IndexStatus, SearchRequest
from appliance.core.run import Run, RunRequest, RunSummary

_RECONNECT_SECONDS = 15


class Client:
    """A daemon's runs. The arguments default to APPLIANCE_URL and APPLIANCE_KEY, or on the box to its own daemon."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self.url, key = find_daemon(url, key)
        try:
            # A proxy named in the environment would be handed the key and the owner's text.
            self._http = httpx2.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {key}"},
                timeout=httpx2.Timeout(600, connect=10),
                trust_env=False,
            )
        except httpx2.InvalidURL as error:
            raise UsageError(f"{self.url!r} is not a URL: {error}") from None

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, task: str, **options: Any) -> Run:
        """Start a run and return at once. The options are the fields of `POST /v1/runs`, with `continues=RUN`."""
        request = validate(RunRequest, {"task": task, **options}, "the run")
        return Run.model_validate(self._call("POST", "/v1/runs", json=request.model_dump(exclude_none=True)).json())

    def get(self, run_id: str) -> Run:
        return Run.model_validate(self._call("GET", _path(run_id)).json())

    def runs(self, status: str | None = None, limit: int = 50) -> list[RunSummary]:
        response = self._call("GET", "/v1/runs", params={"limit": limit} | ({"status": status} if status else {}))
        return [RunSummary.model_validate(row) for row in response.json()["runs"]]

    def events(self, run_id: str, after: int = 0, follow: bool = True) -> Iterator[Event]:
        """The events after `after`, until the run ends or waits. A dropped connection is picked up where it broke."""
        give_up = 0.0
        while True:
            connected = False
            with suppress(httpx2.TransportError), self._stream(_path(run_id, "events"), after, follow) as source:
                connected = True
                for message in source:
                    if message.event == "end":
                        return
                    if message.data:
                        event = read_event(message.data)
                        after = after if isinstance(event, Delta) else event.seq
                        yield event
            if connected:
                give_up = time.monotonic() + _RECONNECT_SECONDS
            if time.monotonic() > give_up:
                raise UnreachableError(f"lost the daemon at {self.url}; run {run_id} goes on when it is back")
            time.sleep(0.5)

    def wait(self, run_id: str) -> Run:
        """Block until the run ends or waits for a person."""
        for _ in self.events(run_id):
            pass
        return self.get(run_id)

    def diff(self, run_id: str, paths: Sequence[str] = ()) -> bytes:
        return self._call("GET", _path(run_id, "diff"), params={"path": list(paths)}).content

    def file(self, run_id: str, path: str) -> bytes:
        """A file that the run added or changed."""
        return self._call("GET", _path(run_id, "file"), params={"path": path}).content

    def apply(self, run_id: str, paths: Sequence[str] = (), snapshot: int | None = None, force: bool = False) -> Run:
        return self._act(run_id, "apply", paths=list(paths) or None, snapshot=snapshot, force=force)

    def discard(self, run_id: str) -> Run:
        return self._act(run_id, "discard")

    def undo(self, run_id: str) -> Run:
        return self._act(run_id, "undo")

    def rewind(self, run_id: str, step: int, conversation: bool = True, files: bool = True) -> Run:
        return self._act(run_id, "rewind", step=step, conversation=conversation, files=files)

    def compact(self, run_id: str) -> Run:
        return self._act(run_id, "compact")

    def cancel(self, run_id: str) -> Run:
        return self._act(run_id, "cancel")

    def resume(self, run_id: str) -> Run:
        return self._act(run_id, "resume")

    def approve(self, run_id: str, question: int | None = None, for_run: bool = False) -> Run:
        return self._act(run_id, "approve", question=question, for_run=for_run)

    def deny(self, run_id: str, question: int | None = None, reason: str | None = None) -> Run:
        return self._act(run_id, "deny", question=question, reason=reason or None)

    def search(
        self, query: str, k: int = 10, collections: Sequence[str] = (), method: str = "fused", runs: bool = False
    ) -> Found:
        """Passages of the indexed documents or, with `runs`, past runs."""
        given = {"query": query, "k": k, "collections": collections or None, "method": method, "runs": runs}
        body = validate(SearchRequest, given | {"query": query.encode(errors="replace").decode()}, "the search")
        return Found.model_validate(self._call("POST", "/v1/search", json=body.model_dump()).json())

    def index(self, collections: Sequence[str] = (), wait: float = 0) -> IndexStatus:
        """The index's status, once it is current or after `wait` seconds."""
        return self._index("GET", "", params={"collection": list(collections), "wait": wait})

    def sync(self, collections: Sequence[str] = ()) -> IndexStatus:
        """Have the folders looked at now, and return at once."""
        return self._index("POST", "/sync", json={"collections": list(collections) or None})

    def add_collection(
        self, name: str, path: str, include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> IndexStatus:
        return self._index("POST", "", json={"name": name, "path": path, "include": include, "exclude": exclude})

    def remove_collection(self, name: str) -> IndexStatus:
        return self._index("DELETE", f"/{quote(name, safe='', errors='replace') or '-'}")

    def _index(self, method: str, path: str, **arguments: Any) -> IndexStatus:
        return IndexStatus.model_validate(self._call(method, f"/v1/index{path}", **arguments).json())

    def status(self) -> dict[str, Any]:
        return dict(self._call("GET", "/v1/status").json())

    def _act(self, run_id: str, action: str, **body: object) -> Run:
        return Run.model_validate(self._call("POST", _path(run_id, action), json=body).json())

    def _call(self, method: str, path: str, **arguments: Any) -> httpx2.Response:
        try:
            return _checked(self._http.request(method, path, **arguments))
        except httpx2.TransportError as error:
            raise UnreachableError(f"cannot reach the daemon at {self.url}: {error or type(error).__name__}") from None

    @contextmanager
    def _stream(self, path: str, after: int, follow: bool) -> Iterator[httpx2.EventSource]:
        headers = {"Last-Event-ID": str(after)}
        with self._http.stream("GET", path, headers=headers, params={"follow": follow}, timeout=20) as response:
            yield httpx2.EventSource(_checked(response), max_event_size=None)


def _path(run_id: str, *rest: str) -> str:
    return "/".join(("/v1/runs", quote(run_id, safe="", errors="replace") or "-", *rest))


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    try:
        problem = response.json()["error"]
        raise error_from(problem["code"], problem["message"])
    except (ValueError, LookupError, TypeError):
        raise ApplianceError(f"{response.url.host} answered {response.status_code}; is it an appliance?") from None
