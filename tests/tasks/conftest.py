import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Phone:
    """A server on loopback that takes what Apprise's json:// and ntfy:// send."""

    def __init__(self):
        self.received, self.refusals = [], 0
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                refused, phone.refusals = phone.refusals > 0, max(phone.refusals - 1, 0)
                if not refused:
                    phone.received.append(body | {"path": self.path, "headers": dict(self.headers)})
                self.send_response(503 if refused else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.place = f"127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()


@pytest.fixture
def phone():
    phone = Phone()
    yield phone
    phone.server.shutdown()
    phone.server.server_close()


@pytest.fixture(autouse=True)
def no_login_session(monkeypatch, tmp_path):
    """So that `tasks add` installs no timer for whoever runs the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
