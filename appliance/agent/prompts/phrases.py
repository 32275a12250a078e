"""Looking up and filling in the phrases of phrases.toml."""

import tomllib
from functools import cache
from importlib.resources import files


@cache
def _phrases() -> dict[str, str]:
    return tomllib.loads((files("appliance.agent.prompts") / "phrases.toml").read_text(encoding="utf-8"))


def phrase(name: str, /, **values: object) -> str:
    return _phrases()[name].format(**values)
