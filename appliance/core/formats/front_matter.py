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
    try:
        # Front matter that cannot be read must not pass for text: it may be what limits an agent or ends a fact.
        head, body = handler.split(text) if handler.detect(text) else ("", text)
        fields = handler.load(head, Loader=loader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split()) if isinstance(error, yaml.YAMLError) else "it has no closing ---"
        raise UsageError(f"{source}: the front matter is not valid: {cause}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{source}: the front matter must be `key: value` lines")
    return {str(key).lower().replace("-", "_"): value for key, value in fields.items()}, body.strip()
