"""An OpenAI-compatible server on loopback whose replies you write, to see a run as its model does.

    python scripts/relay.py serve
    python scripts/relay.py next                  # waits for a request, and prints what is new in it
    python scripts/relay.py reply --call read_file '{"path": "notes.txt"}'
    python scripts/relay.py reply "The answer."

docs/internals/evals.md says how to point `appliance eval` at it.
"""

import argparse
import json
import re
import select
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def show(request: Json, earlier: Json) -> str:
    """The settings that differ from the earlier request's, and the messages from the first that differs."""
    parts = [
        f"=== {name} ===\n{json.dumps(request.get(name), ensure_ascii=False)}"
        for name in earlier | request
        if name != "messages" and request.get(name) != earlier.get(name)
    ]
    messages, seen = request["messages"], earlier.get("messages", [])
    same = 0
    while same < min(len(messages), len(seen)) and messages[same] == seen[same]:
        same += 1
    if seen:
        parts.append(f"=== the first {same} of the last request's {len(seen)} messages are unchanged ===")
    for message in messages[same:]:
        rest = {name: value for name, value in message.items() if name != "role"}
        text = [rest.pop("content")] if isinstance(rest.get("content"), str) else []
        fields = [re.sub(r"(?<=;base64,)[\w+/=]+", "...", json.dumps(rest, ensure_ascii=False))] if rest else []
        parts += [f"=== {message['role']} ===", *fields, *text]
    return "\n".join(parts)


@dataclass(eq=False)
class Exchange:
    request: Json
    reply: Json = field(default_factory=dict)
    answered: threading.Event = field(default_factory=threading.Event)


class Relay(ThreadingHTTPServer):
    """Requests wait in line, and only the one that was last shown can be answered."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self._changed = threading.Condition()
        self._waiting: list[Exchange] = []
        self._shown = Exchange({})

    def add(self, exchange: Exchange) -> None:
        with self._changed:
            self._waiting.append(exchange)
            self._changed.notify_all()

    def remove(self, exchange: Exchange) -> None:
        with self._changed, suppress(ValueError):
            self._waiting.remove(exchange)

    def next(self, seconds: float, whole: bool) -> tuple[int, str]:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, seconds):
                return 408, f"No request came in {seconds:g} seconds."
            earlier, self._shown = self._shown, self._waiting[0]
            return 200, show(self._shown.request, {} if whole else earlier.request)

    def answer(self, reply: Json) -> tuple[int, str]:
        with self._changed:
            if self._shown not in self._waiting:
                return 409, "No request that you have seen is waiting; run `next`."
            self.remove(self._shown)
            self._shown.reply = reply
            self._shown.answered.set()
            return 200, "Sent."


class Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/chat/completions":
            self._complete(Exchange(body))
        elif self.path == "/next":
            self._send(*self.server.next(**body))
        elif self.path == "/reply":
            self._send(*self.server.answer(body))
        else:
            self.send_error(404)

    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, *_: object) -> None:
        pass

    def _complete(self, exchange: Exchange) -> None:
        self.server.add(exchange)
        while not exchange.answered.wait(0.2):
            # The request has been read whole, so anything more to read means that its sender hung up.
            if select.select([self.connection], [], [], 0)[0]:
                self.server.remove(exchange)
                return
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in exchange.reply else "stop"}
        if exchange.request.get("stream"):
            chunk = json.dumps({"choices": [choice | {"delta": exchange.reply}]})
            self._send(200, f"data: {chunk}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(200, json.dumps({"choices": [choice | {"message": exchange.reply}]}), "application/json")

    def _send(self, status: int, text: str, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode(errors="replace"))


def _message(text: str, calls: list[list[str]]) -> Json:
    """The arguments go as they were typed, so that a malformed call can be tried too."""
    made = [
        {"index": index, "id": uuid.uuid4().hex[:9], "type": "function", "function": {"name": name, "arguments": given}}
        for index, (name, given) in enumerate(calls)
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})


def _ask(port: int, path: str, body: Json) -> int:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("POST", path, json.dumps(body))
        response = connection.getresponse()
    except ConnectionError:
        sys.exit(f"No relay answers on port {port}; start one with `serve`.")
    print(response.read().decode())
    return int(response.status != 200)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8399)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="Run the server, and print its address.")
    following = commands.add_parser("next", help="Print what is new in the next request.")
    following.add_argument("--all", action="store_true", help="Print all of it.")
    following.add_argument("--seconds", type=float, default=60, help="How long to wait for it.")
    reply = commands.add_parser("reply", help="Answer the request that was last printed.")
    reply.add_argument("text", nargs="?", default="", help="With -, it is read from standard input.")
    reply.add_argument("--call", nargs=2, action="append", default=[], metavar=("TOOL", "JSON"))
    given = parser.parse_args()
    if given.command == "next":
        return _ask(given.port, "/next", {"seconds": given.seconds, "whole": given.all})
    if given.command == "reply":
        return _ask(given.port, "/reply", _message(sys.stdin.read() if given.text == "-" else given.text, given.call))
    with Relay(given.port) as relay, suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{relay.server_port}/v1", flush=True)
        relay.serve_forever()
    return 0


if __name__ == "__main__":
    sys.exit(main())
