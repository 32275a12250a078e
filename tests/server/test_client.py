"""What the client makes of a server that is not this version's daemon."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from appliance.client import ApplianceError, Client
from appliance.core.config.home import Home
from appliance.diagnosis import Doctor
from appliance.server.home_lock import announce, claim


@contextmanager
def answering(body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(("body", "cause"), [(b"<html>", "is it an appliance"), (b'{"id": "a"}', "another version")])
def test_an_answer_that_cannot_be_read_is_an_error_with_its_cause(body, cause):
    with answering(body) as url, Client(url, "key") as client, pytest.raises(ApplianceError, match=cause):
        client.get("a")


def test_a_newer_daemons_fields_are_passed_over():
    with answering(b'{"patch": "+a", "colour": "red"}') as url, Client(url, "key") as client:
        assert client.pending_write("a").patch == "+a"


def test_doctor_reports_a_daemon_of_another_version(tmp_path):
    home = Home(tmp_path, tmp_path)
    home.owner_key.write_text("key")
    with answering(b'{"version": "0.0.1"}') as url, claim(home) as claimed:
        announce(claimed, url)
        (daemon,) = [check for check in Doctor(home).examine() if check.name == "daemon"]
    assert not daemon.ok and "another version" in daemon.detail
