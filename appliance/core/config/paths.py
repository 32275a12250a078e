"""A path as the owner writes it in config.toml."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator


def _usable_path(path: Path) -> Path:
    if not path.parts:
        raise ValueError("the path is empty")
    if path.parts[0].startswith("~") and path.parts[0] != "~" and os.path.expanduser(path) == str(path):
        raise ValueError(f"{path.parts[0]} is no user's home; for your own, begin with ~/")
    return path


GivenPath = Annotated[Path, AfterValidator(_usable_path)]
