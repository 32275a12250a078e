"""The appliance as an MCP server. Each tool is a run, so it passes the gate and shows in the history."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import date
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote

from fastmcp import FastMCP
from fastmcp.exceptions import ResourceError, ToolError
from fastmcp.prompts import Prompt
from fastmcp.resources import Resource
from fastmcp.server.dependencies import get_http_request
from fastmcp.server.providers import Provider

from appliance.agent.gate.permissions import holds_back
from appliance.core.chat import ToolCall
from appliance.core.errors import ApplianceError, NotFoundError, RunError
from appliance.core.formats.parsing import validate
from appliance.core.run import Mode, Run, RunRequest
from appliance.core.value import JsonObject
from appliance.server.health import VERSION
from appliance.server.routing import ApiRequest
from appliance.server.wire.agents import account

P = ParamSpec("P")
T = TypeVar("T")

_READS = {"readOnlyHint": True, "openWorldHint": False}
_MOST_LISTED = 1000
_SHOWN = {"id", "status", "reason", "answer", "data", "changes", "staged", "sources", "question", "evidence", "account"}


def build() -> FastMCP:
    server = FastMCP("appliance", version=VERSION, providers=[_Files()], mask_error_details=True)

    async def start(call: ToolCall | None = None, **options: Any) -> Run:
        return await _request().runs.start(validate(RunRequest, options, "the arguments"), _request().key, call)

    async def answer(started: Run) -> str:
        if (run := await _request().runs.rested(started.id)).status in ("failed", "cancelled"):
            raise RunError(run.reason or run.status)
        return account(run)

    async def one_call(tool: str, arguments: JsonObject, **options: Any) -> str:
        call, task = ToolCall(id="mcp", name=tool, arguments=arguments), f"{tool}: {next(iter(arguments.values()))}"
        return await answer(await start(call, task=task[:1000], **options))

    @server.tool(annotations=_READS)
    @_telling
    async def search(query: str, collections: list[str] | None = None) -> str:
        """Find passages in the owner's documents. Each comes with its file, and its page or line."""
        if not _request().rights.names("collections", _request().library.names):
            raise NotFoundError("no folder is indexed; add one with `appliance index add NAME DIR`")
        return await one_call("search_docs", {"query": query}, mode="plan", collections=collections)

    @server.tool(annotations=_READS)
    @_telling
    async def ask(question: str, collections: list[str] | None = None) -> str:
        """Have the box's model answer from the owner's documents, with sources that code has checked."""
        return await answer(await start(task=question, ask=True, collections=collections))

    @server.tool(annotations=_READS)
    @_telling
    async def recall(query: str) -> str:
        """Look up facts in the box's memory, and earlier conversations."""
        return await one_call("recall", {"query": query}, mode="plan")

    @server.tool
    @_telling
    async def remember(name: str, text: str, source: str = "", expires: str = "") -> str:
        """Propose a fact for the box's memory, or a new text for one. It waits for the owner's review."""
        return await one_call("remember", {"name": name, "text": text, "source": source, "expires": expires})

    @server.tool
    @_telling
    async def run(
        task: str, workspace: str | None = None, agent: str | None = None, mode: Mode | None = None, wait: float = 50
    ) -> JsonObject:
        """Give the box's agent a task, and wait up to `wait` seconds. If it is still running then, use get_run."""
        return await after((await start(task=task, workspace=workspace, agent=agent, mode=mode)).id, wait)

    @server.tool(annotations=_READS)
    @_telling
    async def get_run(id: str, wait: float = 50) -> JsonObject:
        """A run's status, answer and changes, once it has ended or after `wait` seconds."""
        return await after(_request().find(id).id, wait)

    async def after(run_id: str, seconds: float) -> JsonObject:
        try:
            found = await asyncio.wait_for(_request().runs.rested(run_id), min(max(seconds, 0), 3600))
        except TimeoutError:
            found = await _request().runs.view(run_id)
        return found.model_dump(mode="json", include=_SHOWN)

    @server.resource("appliance://documents/{collection}/{path*}", mime_type="text/plain")
    async def document(collection: str, path: str) -> str:
        """The text of an indexed document, as it is now."""
        readable = _open("search_docs") and _request().rights.has("collections", collection)
        text = await _request().library.text_now(collection, path) if readable else None
        if text is None:
            raise ResourceError(f"there is no document {path!r} in {collection!r} that may be read")
        return text

    return server


def _request() -> ApiRequest:
    return ApiRequest(get_http_request())


def _open(tool: str) -> bool:
    """A resource is no call, but what a rule keeps from every call, or puts to a person, it must not hand out."""
    return not holds_back(_request().runs.services.config.permissions, tool)


def _telling(tool: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    @wraps(tool)
    async def told(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return await tool(*arguments, **named)
        except ApplianceError as error:
            raise ToolError(str(error)) from None

    return told


class _Files(Provider):
    """Documents, facts and skills are files, and are listed afresh each time."""

    async def _list_resources(self) -> Sequence[Resource]:
        request = _request()
        rights = request.rights
        facts = (await asyncio.to_thread(request.daemon.memory.of(rights.person).read))[0] if _open("recall") else []
        documents = await request.library.files(_MOST_LISTED) if _open("search_docs") else []
        return [
            *(
                Resource.from_function(_constant(f.text), f"appliance://memory/{quote(f.name, safe='')}", name=f.name)
                for f in facts
                if not f.expired(date.today())
            ),
            *(
                Resource.from_function(
                    partial(self._text, name, path), f"appliance://documents/{quote(name)}/{quote(path)}", name=path
                )
                for name, path in documents
                if rights.has("collections", name)
            ),
        ]

    async def _text(self, collection: str, path: str) -> str:
        if (text := await _request().library.text_now(collection, path)) is None:
            raise ResourceError(f"{path} is gone, or cannot be read")
        return text

    async def _get_resource(self, uri: str, version: object = None) -> Resource | None:
        """A document is found by its template, without listing them all."""
        return await super()._get_resource(uri) if uri.startswith("appliance://memory/") else None

    async def _list_prompts(self) -> Sequence[Prompt]:
        skills = _request().runs.services.toolset.skills(_request().rights) if _open("load_skill") else {}
        return [
            Prompt.from_function(_constant(s.instructions), name=s.name, description=s.description)
            for s in skills.values()
        ]


def _constant(text: str) -> Callable[[], str]:
    return lambda: text
