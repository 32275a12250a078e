"""Images and PDFs in a request. They must be sent whole, since the box never fetches anything for a client."""

import base64
import binascii
import re

from appliance.core.chat import PDF, Image
from appliance.core.errors import TooLargeError, UsageError

MOST_IMAGES = 100
MOST_IMAGE_BYTES = 20 * 1024 * 1024
MOST_BODY_BYTES_WITH_IMAGES = 64 * 1024 * 1024

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"%PDF-",
}


def image_from_url(url: str) -> Image:
    head, _, data = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise UsageError("a file must be sent as base64 data, as in data:image/png;base64,...; none is ever fetched")
    return image_from_base64(data)


def image_from_base64(data: str) -> Image:
    """The type is read from the content, since clients often label every image as JPEG, or not at all."""
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except (binascii.Error, ValueError):
        raise UsageError("a file is not valid base64") from None
    if len(content) > MOST_IMAGE_BYTES:
        raise TooLargeError(f"a file is over the limit of {MOST_IMAGE_BYTES >> 20} MB")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return Image.of(media_type, content)
    raise UsageError("a file must be a PDF, or a PNG, JPEG, GIF or WebP image")
