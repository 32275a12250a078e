"""Markdown with YAML front matter, as agents, facts and skills are written."""

from typing import Any

import yaml
from frontmatter.default_handlers import YAMLHandler

from appliance.core.errors import UsageError
from appliance.core.formats.parsing import decode


def parse(content: bytes, source: str, loader: type[Any] = yaml.SafeLoader) -> tuple[dict[str, Any], str]:
    """The fields, with their names in lower case, and the text beneath them."""
    text = "\n".join(decode(content, source).splitlines()).strip()
    handler = YAMLHandler()
    # Front matter that cannot be read must not pass for text: it may be what limits an agent or ends a fact.
    invalid = f"{source}: the front matter is not valid"
    try:
        head, body = handler.split(text) if handler.detect(text) else ("", text)
    except ValueError:
        raise UsageError(f"{invalid}: it has no closing ---") from None
    try:
        fields = handler.load(head, Loader=loader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{invalid}: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{source}: the front matter must be `key: value` lines")
    return {str(key).lower().replace("-", "_"): value for key, value in fields.items()}, body.strip()
