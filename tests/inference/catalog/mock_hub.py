"""A hub on loopback that can drop connections, ignore ranges and send wrong bytes."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from appliance.inference.catalog.hub import Hub


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.client = Hub(self.url, pauses=(0,))
        self.repositories = {}
        self.served_instead = {}
        self.bytes_left = None
        """After this many, every download is cut off."""
        self.bytes_per_request = None
        self.honours_ranges = True
        self.redirect_to = None
        self.downloads = []
        self.authorizations = []

    def add_folder(self, repository, folder):
        self.repositories[repository] = {path.name: path.read_bytes() for path in folder.iterdir()}


def _listed(path, content):
    item = {"type": "file", "path": path, "size": len(content)}
    item["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if path.endswith((".gguf", ".safetensors")):
        item |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest()}}
    return item


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.authorizations.append(self.headers["Authorization"])
        route = unquote(self.path)
        repository = "/".join(route.removeprefix("/api/models").split("/")[1:3])
        if repository not in hub.repositories:
            self._send(403, b"refused")
        elif route.startswith("/api/"):
            listing = [_listed(*file) for file in hub.repositories[repository].items()]
            self._send(200, json.dumps([{"type": "directory", "path": "docs"}, *listing]).encode())
        elif hub.redirect_to:
            self._send(302, b"", Location=hub.redirect_to + self.path)
        else:
            path = route.partition("/resolve/main/")[2]
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.honours_ranges else 0
            hub.downloads.append((path, start))
            content = hub.served_instead.get(path, hub.repositories[repository][path])[start:]
            allowed = min(each for each in (len(content), hub.bytes_left, hub.bytes_per_request) if each is not None)
            if hub.bytes_left is not None:
                hub.bytes_left -= allowed
            self._send(206 if start else 200, content, allowed)

    def _send(self, status, content, cut=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[:cut])

    def log_message(self, *_):
        pass


@contextmanager
def running_hub():
    with MockHub() as hub:
        thread = threading.Thread(target=hub.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()
