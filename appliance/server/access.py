"""Who may call each route. This table is also the reference of routes.

A route that has no rule here is refused to every key but the owner's with the `admin` scope. A route that people may
call gives them only what their `Rights` allow, and tests/people/test_routes.py calls each one to see that it does.
"""

from dataclasses import dataclass

from appliance.core.errors import ScopeError
from appliance.core.keys import SCOPES, Key, Scope


@dataclass(frozen=True)
class Rule:
    scopes: tuple[Scope, ...]
    """Any one of these will do. With none, the route needs no key."""
    purpose: str
    people: bool
    """Whether a person's key may call it."""


def _everyone(purpose: str, *scopes: Scope) -> Rule:
    return Rule(scopes, purpose, people=True)


def _owner(purpose: str, *scopes: Scope) -> Rule:
    return Rule(scopes, purpose, people=False)


RULES = {
    "GET /healthz": _everyone("seeing that the daemon is up"),
    "GET /v1/status": _everyone("reading the box's status", *SCOPES),
    "GET /metrics": _owner("reading the metrics for Prometheus", *SCOPES),
    "POST /v1/pair": _everyone("exchanging a pairing code for a key", *SCOPES),
    "POST /v1/models/unload": _owner("unloading the models", "admin"),
    "DELETE /v1/people/{name}/data": _owner("deleting the data of a removed person", "admin"),
    "GET /v1/envs": _owner("listing the Python environments", "admin"),
    "POST /v1/envs": _owner("building a Python environment", "admin"),
    "DELETE /v1/envs/{name}": _owner("deleting a Python environment", "admin"),
    # Runs
    "POST /v1/runs": _everyone("starting or continuing a run", "run"),
    "GET /v1/runs": _everyone("listing runs", "run", "approve"),
    "GET /v1/runs/{run_id}": _everyone("reading a run", "run", "approve"),
    "GET /v1/runs/{run_id}/events": _everyone("following a run's events", "run", "approve"),
    "GET /v1/runs/{run_id}/diff": _everyone("reading a run's staged changes", "run", "approve"),
    "GET /v1/runs/{run_id}/file": _everyone("downloading a file as a run sees it", "run", "approve"),
    "POST /v1/runs/{run_id}/apply": _everyone("applying changes", "approve"),
    "POST /v1/runs/{run_id}/undo": _everyone("undoing changes", "approve"),
    "POST /v1/runs/{run_id}/approve": _everyone("approving a call", "approve"),
    "POST /v1/runs/{run_id}/deny": _everyone("refusing a call", "approve"),
    "POST /v1/runs/{run_id}/discard": _everyone("discarding staged changes", "run", "approve"),
    "POST /v1/runs/{run_id}/restore": _everyone("staging discarded or undone changes again", "run", "approve"),
    "POST /v1/runs/{run_id}/choose": _everyone("choosing among a run's attempts", "run", "approve"),
    "POST /v1/runs/{run_id}/rewind": _everyone("rewinding a run", "run", "approve"),
    "POST /v1/runs/{run_id}/compact": _everyone("summarising a run's conversation", "run", "approve"),
    "POST /v1/runs/{run_id}/cancel": _everyone("cancelling a run", "run", "approve"),
    "POST /v1/runs/{run_id}/resume": _everyone("resuming a run", "run", "approve"),
    "DELETE /v1/runs/{run_id}": _everyone("deleting a run for good", "approve"),
    "GET /v1/transcriptions": _everyone("asking whether the box takes dictation", "run"),
    "POST /v1/transcriptions": _everyone("dictating a message", "run"),
    "PUT /v1/uploads/{upload}": _everyone("sending a file for a run", "run"),
    "DELETE /v1/uploads/{upload}": _everyone("taking a file back out of an upload", "run"),
    # A laptop's folder. Each key has mirrors of its own, and only that key carries out their runs' errands.
    "GET /v1/mirrors": _everyone("listing this key's mirrors", "run"),
    "POST /v1/mirrors/{name}/compare": _everyone("comparing a folder with its mirror", "run"),
    "POST /v1/mirrors/{name}": _everyone("updating a mirror", "run"),
    "PUT /v1/mirrors/{name}/contents": _everyone("sending the files that a mirror lacks", "run"),
    "DELETE /v1/mirrors/{name}": _everyone("deleting a mirror", "run"),
    "GET /v1/runs/{run_id}/errand": _everyone("fetching the apply or undo that waits for this laptop", "run"),
    "POST /v1/runs/{run_id}/errand/contents": _everyone("fetching the files of that apply", "run"),
    "POST /v1/runs/{run_id}/errand": _everyone("reporting that apply or undo", "run"),
    # The web page
    "GET /v1/live": _everyone("following all runs, and one conversation", "run", "approve"),
    "GET /v1/history": _everyone("listing and searching runs by their latest activity", "run", "approve"),
    "GET /v1/sent": _everyone("learning whether a message of this key's arrived", "run"),
    "POST /v1/runs/{run_id}/label": _everyone("renaming or pinning a conversation", "run", "approve"),
    "GET /v1/usage": _everyone("reading what runs used on each day", "run", "approve"),
    "GET /v1/runs/{run_id}/review": _everyone("listing a run's changes with their conflicts", "run", "approve"),
    "GET /v1/runs/{run_id}/review/diff": _everyone("reading one file's difference", "run", "approve"),
    "GET /v1/runs/{run_id}/review/preview": _everyone("previewing a document or a photo", "run", "approve"),
    "GET /v1/runs/{run_id}/review/question": _everyone("reading what a waiting write would change", "run", "approve"),
    "GET /v1/runs/{run_id}/photo": _everyone("seeing a photo that was sent with a message", "run", "approve"),
    "GET /v1/index/{name}/overview": _everyone("naming a collection's unread files", "run"),
    "GET /v1/index/{name}/documents": _everyone("browsing a collection", "run"),
    "GET /v1/index/{name}/picture": _everyone("seeing a document's page", "run"),
    "GET /v1/index/{name}/marks": _everyone("finding a quote on a document's page", "run"),
    "GET /v1/index/{name}/sheets": _everyone("reading a spreadsheet's tables", "run"),
    "GET /v1/index/{name}/file": _everyone("downloading a document", "run"),
    "PUT /v1/index/{name}/file": _owner("adding a photo to a collection's folder", "approve"),
    "GET /v1/matches": _everyone("searching documents and their values", "run"),
    "GET /v1/doctor": _everyone("reading what `doctor` finds", *SCOPES),
    "GET /v1/devices": _everyone("listing keys", *SCOPES),
    "DELETE /v1/devices": _everyone("revoking a key, or signing out", *SCOPES),
    # Tasks
    "GET /v1/tasks": _everyone("listing the tasks", "approve", "admin"),
    "GET /v1/tasks/{name}": _everyone("reading a task", "approve", "admin"),
    "POST /v1/tasks/{name}/run": _everyone("running a task now", "approve"),
    "POST /v1/tasks/{name}/pause": _everyone("pausing a task", "approve"),
    "POST /v1/tasks/{name}/resume": _everyone("ending a task's pause", "approve"),
    "POST /v1/tasks/{name}/dismiss": _everyone("dismissing files that a task owes", "approve"),
    "DELETE /v1/tasks/{name}": _everyone("removing a task", "approve"),
    "GET /v1/runs/{run_id}/proposals": _everyone("reading the tasks that a run proposes", "run", "approve"),
    "POST /v1/runs/{run_id}/proposals/{name}": _everyone("letting a proposed task apply by itself", "approve"),
    "POST /v1/runs/{run_id}/proposals/{name}/try": _everyone("trying a proposed task once", "approve"),
    "GET /v1/notifications": _everyone("listing notifications", "approve", "admin"),
    "POST /v1/notifications/test": _everyone("pushing a test message", "approve", "admin"),
    # Documents, memory and skills
    "POST /v1/search": _everyone("searching documents or past runs", "run"),
    "GET /v1/documents/{collection}": _everyone("reading a document's text", "run"),
    "GET /v1/index": _everyone("reading the index's status", "run"),
    "POST /v1/index/sync": _everyone("syncing the index", "run"),
    "POST /v1/index/query": _everyone("querying the documents' fields", "run"),
    "GET /v1/index/{name}/fields": _everyone("reading the documents' fields", "run"),
    "POST /v1/index/{name}/fields": _owner("correcting a field", "approve"),
    "POST /v1/index": _owner("indexing a folder", "admin"),
    "DELETE /v1/index/{name}": _owner("removing a collection", "admin"),
    "GET /v1/memory": _everyone("reading the memory", "run"),
    "GET /v1/memory/audit": _everyone("auditing the memory", "run"),
    "POST /v1/memory": _everyone("adding a fact to the memory", "approve"),
    "DELETE /v1/memory": _everyone("forgetting a fact", "approve"),
    "GET /v1/skills": _everyone("listing skills", "run"),
    "POST /mcp": _everyone("using the box over MCP", "run"),
    # Models. Where both scopes are listed, a model needs `chat` and an agent needs `run`.
    "GET /v1/models": _everyone("listing models and agents", "chat", "run"),
    "GET /v1/models/{name}": _everyone("reading a model's window", "chat", "run"),
    "POST /v1/chat/completions": _everyone("chatting in OpenAI's format", "chat", "run"),
    "POST /v1/completions": _everyone("completing plain text", "chat", "run"),
    "POST /v1/responses": _everyone("chatting in OpenAI's Responses format", "chat", "run"),
    "GET /v1/responses/{response_id}": _everyone("reading a response that this key stored", *SCOPES),
    "DELETE /v1/responses/{response_id}": _everyone("deleting a response that this key stored", *SCOPES),
    "POST /v1/messages": _everyone("chatting in Anthropic's format", "chat", "run"),
    "POST /v1/messages/count_tokens": _everyone("counting tokens", "chat"),
    "POST /v1/embeddings": _everyone("embedding text", "chat"),
    "POST /v1/rerank": _everyone("reranking passages", "chat"),
    "POST /v1/judge": _everyone("asking the judge", "chat"),
    "GET /api/version": _everyone("reading the version of Ollama's API", "chat", "run"),
    "GET /api/tags": _everyone("listing models in Ollama's format", "chat", "run"),
    "GET /api/ps": _everyone("listing loaded models in Ollama's format", "chat", "run"),
    "POST /api/show": _everyone("describing a model in Ollama's format", "chat", "run"),
    "POST /api/chat": _everyone("chatting in Ollama's format", "chat", "run"),
    "POST /api/generate": _everyone("answering one prompt in Ollama's format", "chat", "run"),
    "POST /api/embed": _everyone("embedding texts in Ollama's format", "chat"),
    "POST /api/embeddings": _everyone("embedding one text in Ollama's older format", "chat"),
}


def admit(key: Key, route: str) -> None:
    rule = RULES.get(route) or _owner(f"{route}, which has no rule in server/access.py,", "admin")
    if key.person is not None and not rule.people:
        raise ScopeError(f"{rule.purpose} is for the owner, and the key {key.name!r} is {key.person}'s")
    if not set(rule.scopes) & set(key.scopes):
        scopes = " or ".join(f"`{scope}`" for scope in rule.scopes)
        raise ScopeError(f"{rule.purpose} needs the {scopes} scope, which the key {key.name!r} lacks")
