"""A model whose choices are a script, behind a real OpenAI-compatible server on loopback."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count()
_AIDS = re.compile(
    r"(?m:^\d+\| )|\AError: the command failed\.\n"
    r"|\n\[(The command succeeded|No file changed|Matching lines:|It changed:)(?s:.*)"
)


def call(name, /, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def shell(command):
    return call("shell", command=command)


class Raw:
    """A reply given as the chunks of its stream, or as an error."""

    def __init__(self, *chunks, status=200, done=True, headers=None):
        self.chunks, self.status, self.done, self.headers = chunks, status, done, headers or {}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def _stream(reply, body):
    if isinstance(reply, str):
        chunks = [delta(content=reply[at : at + 7]) for at in range(0, len(reply), 7)] + [delta("stop")]
    else:
        calls = reply if isinstance(reply, list) else [reply]
        fragments = [{"index": n, "id": f"call_{next(_ids)}", "function": one} for n, one in enumerate(calls)]
        chunks = [delta(tool_calls=[fragment]) for fragment in fragments] + [delta("tool_calls")]
    usage = {"prompt_tokens": prompt_tokens(body), "completion_tokens": 10}
    return Raw(*chunks, {"choices": [], "usage": usage})


def prompt_tokens(body):
    return len(json.dumps([body.get("messages"), body.get("tools")])) // 4


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class ScriptedModel:
    """Each reply is text, a call, a list of calls, a Raw, or a function from the request to one of those."""

    def __init__(self):
        self.requests, self.side_requests, self.headers = [], [], []
        self._replies, self._always = [], None
        self.paths, self.listing = [], None
        self.side_reply = "A summary of the work."
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.headers.append(self.headers)
                model.paths.append(self.path)
                reply = model._next(body)
                reply = reply if isinstance(reply, Raw) else _stream(reply, body)
                events = [f"data: {json.dumps(chunk)}\n\n" for chunk in reply.chunks]
                try:
                    self.send_response(reply.status)
                    self.send_header("Content-Type", "text/event-stream")
                    for name, value in reply.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write("".join([*events, "data: [DONE]\n\n" * reply.done]).encode())
                except ConnectionError:
                    pass

            def do_GET(self):
                if model.listing is None:
                    self.send_error(404)
                    return
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"data": model.listing}).encode())

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def says(self, *replies):
        self._replies, self._always = list(replies), None

    def always(self, reply):
        self._replies, self._always = [], reply

    def results(self):
        """The tools' own output, without the line numbers and remarks that the standard profile adds."""
        return [re.sub(_AIDS, "", told) for told in self.told()]

    def told(self):
        """What the tools told the model, as of its latest request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _next(self, body):
        if body.get("tool_choice") == "none":
            self.side_requests.append(body)
            return self.side_reply
        self.requests.append(body)
        reply = self._replies.pop(0) if self._replies else self._always or "Done."
        return reply(body) if callable(reply) else reply
