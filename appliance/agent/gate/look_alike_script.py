"""Runs inside the sandbox, as text given to `python -c`. Prints a path with each part spelt as it is on the disk."""

import os
import sys
import unicodedata


def appearance(name: str) -> str:
    composed = unicodedata.normalize("NFC", name).replace("\u2019", "'")
    return "".join(" " if unicodedata.category(letter) == "Zs" else letter for letter in composed)


def main() -> None:
    path = sys.argv[1]
    if len(path) > 2 and path[0] == path[-1] == "'":
        path = path[1:-1]  # Copied with its quotes from the list of files.
    parts = path.split("/")
    for depth, part in enumerate(parts):
        folder = "/".join(parts[:depth]) + "/" if depth else "."
        if not part or os.path.lexists(os.path.join(folder, part)) or not os.path.isdir(folder):
            continue
        alike = [name for name in os.listdir(folder) if appearance(name) == appearance(part)]
        if len(alike) == 1:
            parts[depth] = alike[0]
    sys.stdout.write("/".join(parts))


if __name__ == "__main__":
    main()
