"""A file that holds a private key is never indexed, whatever its name."""

import re

from appliance.core.documents import UnreadableError

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----\s*(\S+: .*\s+)*[A-Za-z0-9+/\\]{20}|^PuTTY-User-Key"
)


def refuse_private_key(text: str) -> None:
    if _PRIVATE_KEY.search(text):
        raise UnreadableError("secret", "it holds a private key")
