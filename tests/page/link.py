"""The network between a device and the box. A test can cut it, silence it, or have it lose some answers."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from appliance.client.discovery import local_url


class Link:
    def __init__(self, box):
        self.up, self.silent, self.loses, self._open = True, False, None, set()
        link = self
        box.client.status()

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                # A daemon that has started again has another port.
                if link.up and (url := local_url(box.home)):
                    with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(url).port)) as daemon:
                        link._carry(self.request, daemon)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _carry(self, device, daemon):
        losing = threading.Event()

        def answers():
            with suppress(OSError):
                while (data := daemon.recv(65536)) and not losing.is_set():
                    if not self.silent:
                        device.sendall(data)
            _hang_up(device)

        self._open.add(device)
        answering = threading.Thread(target=answers)
        answering.start()
        with suppress(OSError):
            while self.up and (data := device.recv(65536)):
                if self.loses and self.loses in data:
                    losing.set()
                daemon.sendall(data)
        _hang_up(daemon)
        answering.join()
        self._open.discard(device)

    def cut(self):
        self.up = False
        for device in list(self._open):
            _hang_up(device)

    def mend(self):
        self.up, self.loses = True, None

    def close(self):
        self.cut()
        self._server.shutdown()
        self._server.server_close()


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
