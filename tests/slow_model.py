"""A model's server that writes its reply only as the test hands it the pieces."""

import json
import queue
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted import delta


class SlowModel:
    def __init__(self):
        self._chunks = chunks = queue.Queue()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                with suppress(ConnectionError):
                    while chunk := chunks.get():
                        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                    self.wfile.write(f"data: {json.dumps(delta('stop'))}\n\ndata: [DONE]\n\n".encode())

            def do_GET(self):
                self.send_error(404)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def write(self, text):
        self._chunks.put(delta(content=text))

    def think(self, text):
        self._chunks.put(delta(reasoning_content=text))

    def finish(self):
        self._chunks.put(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.finish()
        self._server.shutdown()
        self._server.server_close()
