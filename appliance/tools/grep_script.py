"""Runs inside the sandbox, as text given to `python -c`, on the files that grep takes for binary.

Text in UTF-16 or an 8-bit encoding, and a log in which a crash left NUL bytes, are converted and searched.
The arguments are grep's own. The files' names come on standard input, each ended by a NUL.
"""

import os
import re
import subprocess
import sys

_SAMPLE = 65_536
_CHUNK = 1 << 20


def encoding_of(start: bytes) -> str | None:
    """None for a file that is not text."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    if re.search(rb"[\x01-\x07\x0e-\x1a]", start):
        return None
    text = start.decode(errors="replace")[:-1]
    if text.count("\ufffd") <= len(re.findall("[^\0-\x7f\ufffd]", text)):
        return "utf-8"
    return None if b"\0" in start else "cp1252"


def search(path: str) -> None:
    with open(path, "rb") as file:
        encoding = encoding_of(file.read(_SAMPLE))
    if encoding is None:
        return
    command = ["grep", f"--label={path}", *sys.argv[1:]]
    with (
        open(path, encoding=encoding, errors="replace", newline="") as text,
        subprocess.Popen(command, stdin=subprocess.PIPE) as grep,
    ):
        assert grep.stdin
        while chunk := text.read(_CHUNK):
            grep.stdin.write(chunk.replace("\0", "").encode())


def main() -> None:
    for name in dict.fromkeys(sys.stdin.buffer.read().split(b"\0")[:-1]):
        try:
            search(os.fsdecode(name))
        except OSError:
            continue  # Unreadable, or grep has seen enough of it.


if __name__ == "__main__":
    main()
