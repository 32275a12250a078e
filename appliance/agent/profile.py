"""Harness profiles: what is particular to a kind of model, as data."""

from pathlib import Path

from pydantic import Field

from appliance.core.documents import parse_toml
from appliance.core.errors import UsageError
from appliance.core.shipped import MODELS
from appliance.core.value import Value


class Profile(Value):
    instructions: str
    reply_tokens: int | None = Field(None, ge=16)


def load_profile(name: str, own_folder: Path) -> Profile:
    files = {file.name.removesuffix(".toml"): file for file in (MODELS / "profiles").iterdir()}
    files |= {file.stem: file for file in own_folder.glob("*.toml")}
    if name not in files:
        raise UsageError(f"there is no profile {name!r}; choose from {', '.join(sorted(files))}")
    return parse_toml(Profile, files[name].read_bytes(), f"profile {name}")
