"""The least request of each format, and what tests add to them."""

import base64
import struct
import zlib

HI = [{"role": "user", "content": "Hi."}]
CHAT, RESPONSES, MESSAGES, OLLAMA = "/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"
LEAST = {
    CHAT: {"messages": HI},
    RESPONSES: {"input": "Hi."},
    MESSAGES: {"messages": HI, "max_tokens": 100},
    OLLAMA: {"messages": HI, "stream": False},
    "/api/generate": {"prompt": "Hi.", "stream": False},
    "/v1/completions": {"prompt": "Hi."},
}
LIGHT = {"name": "light", "parameters": {"type": "object", "properties": {"on": {"type": "boolean"}}}}


def post(box, path, key=None, /, **fields):
    return box.http("POST", path, key, json={"model": "main"} | LEAST.get(path, {}) | fields)


def white_png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, rows = struct.pack(">IIBBBBB", 32, 32, 8, 0, 0, 0, 0), (b"\0" + b"\xff" * 32) * 32
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


PNG = base64.b64encode(white_png()).decode()
PNG_URL = f"data:image/png;base64,{PNG}"
