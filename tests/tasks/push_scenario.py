"""In a network of its own, where this scenario's server also has an address that does not count as private."""

import asyncio
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.notifications import Notification
from appliance.tasks.push.outbox import Outbox
from tests.isolated import run_scenario, sh

NOT_PRIVATE = "192.0.2.1"


def main(folder):
    sh(f"ip address add {NOT_PRIVATE}/32 dev lo")
    reached = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            reached.append(self.connection.getsockname()[0])
            self.send_response(307 if self.path == "/first" else 200)
            self.send_header("Location", f"http://{NOT_PRIVATE}:8000/second")
            self.end_headers()

    for address in ("127.0.0.1", "127.0.0.2", NOT_PRIVATE):
        threading.Thread(target=HTTPServer((address, 8000), Handler).serve_forever, daemon=True).start()
    os.environ["http_proxy"] = "http://127.0.0.2:8000"
    config, outbox = Config(notify={"urls": ["json://127.0.0.1:8000/first"]}), Outbox(Home(folder, folder))
    outbox.add(config, Notification(kind="test", title="A test", body="Hello."))
    asyncio.run(outbox.send_due(config, None))
    assert reached == ["127.0.0.1"], reached
    assert "only the private network" in next(outbox.messages()).trouble


if __name__ == "__main__":
    run_scenario(main)
