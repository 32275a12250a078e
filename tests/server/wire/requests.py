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


def text_pdf(text):
    stream = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    font = "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R{font}>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


PNG = base64.b64encode(white_png()).decode()
PNG_URL = f"data:image/png;base64,{PNG}"
