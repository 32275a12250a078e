"""An image's pixels, upright and of a size that a model can use."""

import io

import PIL.Image
from PIL import ImageOps

from appliance.core.chat import Image
from appliance.core.errors import TooLargeError, UsageError

MOST_PIXELS = 250_000_000
"""Above the largest photo that a phone takes."""
_LONGEST_SIDE = 1536
"""As for a photo that a tool shows. An image is computed in one go, and every other request waits for it."""
_LEAST_SIDE = 32
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")

PIL.Image.MAX_IMAGE_PIXELS = None  # `read_pixels` holds the limit, and names it.


def read_pixels(image: Image) -> tuple[int, int, bytes]:
    """The width, the height, and three bytes for each pixel."""
    try:
        with PIL.Image.open(io.BytesIO(image.content), formats=_FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise TooLargeError(f"an image has more than the limit of {MOST_PIXELS // 10**6} million pixels")
            opened.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            upright = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, SyntaxError):
        raise UsageError(f"an image is damaged, or is none of {', '.join(_FORMATS)}") from None
    if upright.mode.startswith("I"):
        upright = upright.point(lambda level: level / 256)  # Converting would turn 16 bits of grey to white.
    # What is transparent is shown on white, as on a page. So is the rest of an image too thin for a model's patches.
    page = PIL.Image.new("RGB", (max(upright.width, _LEAST_SIDE), max(upright.height, _LEAST_SIDE)), "white")
    with_alpha = upright.convert("RGBA")
    page.paste(with_alpha, mask=with_alpha)
    return page.width, page.height, page.tobytes()
