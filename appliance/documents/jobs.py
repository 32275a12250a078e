"""The program in the sandbox. Its input is a line of JSON that lists the files, and then their bytes."""

import json
import os
import sys
import time
from dataclasses import asdict
from typing import Any, BinaryIO

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract


def _read_files(order: dict[str, Any], output: BinaryIO) -> None:
    """A line for each file, until the time is up. Those before a crash are not lost."""
    deadline = time.monotonic() + order["seconds"]
    for file in order["files"]:
        content = sys.stdin.buffer.read(file["size"])
        try:
            answer = {"document": asdict(extract(content, file["name"], deadline, file["scans"]))}
        except UnreadableError as error:
            answer = _failure(error)
        output.write(json.dumps(answer).encode() + b"\n")
        output.flush()
        if time.monotonic() > deadline:
            break


def _shrink_picture(output: BinaryIO) -> None:
    from appliance.documents.formats.pictures import bounded_jpeg

    try:
        output.write(bounded_jpeg(sys.stdin.buffer.read()))
    except UnreadableError as error:
        output.write(json.dumps(_failure(error)).encode())


def _failure(error: UnreadableError) -> dict[str, Any]:
    return {"cause": error.cause, "detail": error.detail.encode(errors="replace").decode()}


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # Whatever a library prints must not land among the answers.
        if sys.argv[1] == "picture":
            _shrink_picture(output)
            return
        order = json.loads(sys.stdin.buffer.readline())
        if order["background"]:
            os.nice(10)
        _read_files(order, output)


if __name__ == "__main__":
    main()
