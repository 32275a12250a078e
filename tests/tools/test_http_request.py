"""`http_request`, against a server of the test's own on loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.agent.gate.permissions import Policy
from appliance.core.chat import ToolCall
from appliance.core.config.schema import Config, PermissionsConfig
from appliance.core.config.services import ServiceConfig
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.run import Settings
from appliance.core.tool import ToolError
from appliance.tools.http_request import http_tools
from tests.scripted import call, shell

TOKEN = "s3cret/of+the=house"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, body, self.headers))
        path, _, target = self.path.partition("?to=")
        self.send_response(302 if target else 404 if path.endswith("absent") else 200)
        if target:
            self.send_header("Location", self.path if target == "itself" else target)
        self.end_headers()
        try:
            while path.endswith("endless"):
                self.wfile.write(b"x" * 1000)
            if path.endswith("silent"):
                self.rfile.read()
            if path.endswith("states.json"):
                self.wfile.write(json.dumps([{"id": n, "state": "x" * 100} for n in range(20_000)]).encode())
                return
            self.wfile.write(str(self.headers).encode() if path.endswith("echo") else b"21.5")
        except ConnectionError:
            pass

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def house():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/api"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(house, tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())

    def ask(path, config=(), **arguments):
        service = ServiceConfig(**{"url": house.url, "token_file": "token", **dict(config)})
        tool = http_tools({"heating": service}, tmp_path)["http_request"]
        return asyncio.run(tool.run({"service": "heating", "path": path, **arguments}, SimpleNamespace(page=10_000)))

    return ask


@pytest.mark.parametrize("path", ["/states?room=a b", "states?room=a%20b", "{base}/states?room=a b"])
def test_a_path_is_taken_from_the_base(ask, house, path):
    assert ask(path.format(base=house.url)).text == "21.5"
    assert house.seen[0][:2] == ("GET", "/api/states?room=a%20b")


def test_the_token_is_sent_and_never_shown(ask, house):
    assert "Bearer [hidden]" in ask("/echo").text
    assert house.seen[0][3]["Authorization"] == f"Bearer {TOKEN}"


def test_the_token_can_go_in_another_header(ask, house):
    ask("/states", {"token_header": "X-Api-Key"})
    assert house.seen[0][3]["X-Api-Key"] == TOKEN


@pytest.mark.parametrize(
    "path",
    ["../admin", "/a/../../admin", "/%2e%2e/admin", "/%252e%252e%252fadmin", "/..;/admin", "/..\\admin", "/a\r\nX: 1"],
)
def test_no_path_leaves_the_base(ask, house, path):
    with pytest.raises(ToolError, match="within the service"):
        ask(path)
    assert house.seen == []


@pytest.mark.parametrize("path", ["http://127.0.0.1:{port}/admin", "//127.0.0.1:{port}/admin"])
def test_an_address_is_no_path(ask, house, path):
    with pytest.raises(ToolError, match="within the service"):
        ask(path.format(port=house.server_port))


@pytest.mark.parametrize("target", ["/admin", "/api-admin", "/api/%2e%2e/admin", "http://localhost:{port}/api/x"])
def test_no_redirect_leaves_the_base(ask, house, target):
    with pytest.raises(ToolError, match="outside its own"):
        ask("/states?to=" + target.format(port=house.server_port))
    assert len(house.seen) == 1


def test_a_redirect_within_the_base_is_followed(ask):
    assert ask("/old?to=/api/new").text == "21.5"


def test_redirects_in_a_ring_end(ask):
    with pytest.raises(ToolError, match="more than 5 times"):
        ask("/old?to=itself")


def test_a_post_is_not_repeated_at_another_path(ask, house):
    assert not ask("/old?to=/api/new", method="post", body="{}").ok
    assert len(house.seen) == 1


def test_an_endless_reply_is_cut(ask):
    result = ask("/endless", {"reply_kb": 2})
    assert len(result.text) <= 2048 and "first 2 kB" in result.remark


def test_a_silent_service_is_given_up(ask):
    with pytest.raises(ToolError, match=r"within 0\.1 seconds"):
        ask("/silent", {"seconds": 0.1})


def test_a_failure_begins_with_error(ask):
    assert ask("/absent").preface == "Error: HTTP 404 Not Found"


def test_a_missing_token_sends_nothing(ask, house):
    with pytest.raises(ToolError, match="token_file"):
        ask("/states", {"token_file": "absent"})
    assert house.seen == []


@pytest.mark.parametrize("url", ["http://203.0.113.5", "http://me:word@10.0.0.5", "http://10.0.0.5/?key=1", "10.0.0.5"])
def test_a_base_that_is_public_or_holds_a_secret_is_refused(url):
    with pytest.raises(UsageError, match="url"):
        parse_toml(Config, f'[services.heating]\nurl = "{url}"'.encode(), "config.toml")


@pytest.mark.parametrize(
    ("rules", "mode", "method", "path", "action"),
    [
        ({}, "manual", "GET", "/states", "allow"),
        ({}, "auto", "post", "/set", "ask"),
        ({"allow": ["http_request"]}, "manual", "POST", "/set", "allow"),
        ({"allow": ["http_request(heating POST /set/*)"]}, "auto", "POST", "set/hall?to=20", "allow"),
        ({"allow": ["http_request(heating POST /set/*)"]}, "auto", "DELETE", "/set/hall", "ask"),
        ({"allow": ["http_request(heating POST /set/*)"]}, "auto", "POST", "/unlock?/set/x", "ask"),
        ({"allow": ["http_request(lights)"]}, "auto", "POST", "lights", "ask"),
        ({"deny": ["http_request(/admin/*)"]}, "auto", "GET", "/%41dmin//users", "deny"),
        ({"ask": ["http_request(heating)"]}, "auto", "GET", "/states", "ask"),
    ],
)
def test_only_a_read_or_an_allowed_call_goes_unasked(rules, mode, method, path, action):
    tool = http_tools({"heating": ServiceConfig(url="http://10.0.0.5")}, Path())["http_request"]
    policy = Policy(PermissionsConfig(**rules), Settings(workspace=Path("/w"), model="m", mode=mode))
    made = ToolCall(id="1", name="http_request", arguments={"service": "heating", "path": path, "method": method})
    assert policy.judge(made, tool).action == action


def test_without_services_there_is_no_tool():
    assert http_tools({}, Path()) == {}


@pytest.fixture
def heating(box, house):
    box.write({"token.txt": TOKEN})
    box.configure(f'[services.heating]\nurl = "{house.url}"\ntoken_file = "{box.workspace}/token.txt"')
    return call("http_request", service="heating", path="/set", method="POST", body={"to": 20})


def test_a_post_waits_for_a_yes_and_the_token_stays_unseen(box, house, heating):
    run = box.run(shell("cat token.txt"), heating, "Set.")
    assert run.question.call.name == "http_request" and house.seen == []
    assert box.client.wait(box.client.approve(run.id).id).status == "done"
    assert house.seen[0][:3] == ("POST", "/api/set", b'{"to": 20}')
    assert TOKEN not in json.dumps(box.model.requests)


def test_the_account_tells_of_a_post(box, heating):
    run = box.client.wait(box.client.approve(box.run(heating, "Set.").id).id)
    assert run.account == "No file was changed. Sent POST /set to heating."


def test_a_long_json_reply_is_saved_whole_for_scripts(box, heating):
    def count(request):
        path = request["messages"][-1]["content"].split()[-2]
        return shell(f"python -c \"import json; print(json.load(open('{path}'))[-1]['id'])\"")

    box.run(call("http_request", service="heating", path="/states.json"), count, "Done.")
    shape, last = box.model.results()
    assert "19999 more" in shape and last == "19999"


def test_a_plan_sends_nothing_but_reads(box, house, heating):
    assert box.run(heating, "Planned.", mode="plan").status == "done"
    assert house.seen == []
