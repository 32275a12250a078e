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
    if order["background"]:
        os.nice(10)
    deadline = time.monotonic() + order["seconds"]
    speech = order["speech"] if order["hears"] else UnreadableError("no model", order["speech"])
    for file in order["files"]:
        content = sys.stdin.buffer.read(file["size"])
        try:
            answer = {"document": asdict(extract(content, file["name"], deadline, file["scans"], speech))}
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


def _tell_times_taken(sizes: list[str], output: BinaryIO) -> None:
    from appliance.documents.formats.pictures import time_taken

    output.write(json.dumps([time_taken(sys.stdin.buffer.read(int(size))) for size in sizes]).encode())


def _failure(error: UnreadableError) -> dict[str, Any]:
    return {"cause": error.cause, "detail": error.detail.encode(errors="replace").decode()}


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # Whatever a library prints must not land among the answers.
        if sys.argv[1] == "picture":
            _shrink_picture(output)
        elif sys.argv[1] == "taken":
            _tell_times_taken(sys.argv[2:], output)
        else:
            _read_files(json.loads(sys.stdin.buffer.readline()), output)


if __name__ == "__main__":
    main()
