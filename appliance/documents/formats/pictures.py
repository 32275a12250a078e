"""Photos and scans, in any format that Pillow opens, and HEIC."""

import io
import math
import re
from functools import partial

import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.reading import Reading, ScannedPages, check_pages

MOST_PIXELS = 210_000_000
"""Just above the 200 megapixels of the largest phone cameras."""
READ_PIXELS = 12_000_000
_SHOWN_SIDE = 1536
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "GIF")

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `_check_pixels` holds the limit, and names it.


def read_picture(content: bytes, reading: Reading) -> Document:
    composer, scanned = Composer(), ScannedPages(reading)
    with _open(content) as picture:
        day = _day_taken(picture)
        # Only in a TIFF are the frames pages. Elsewhere they are an animation or a thumbnail.
        pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
        check_pages(pages)
        for number in range(1, pages + 1):
            if pages > 1:
                picture.seek(number - 1)
                composer.page(number)
            _check_pixels(picture)
            composer.add(scanned.read(number, partial(_upright, picture, READ_PIXELS)))
    scanned.account(composer, one_page=pages == 1)
    return composer.document(day)


def bounded_jpeg(content: bytes) -> bytes:
    """Without the photo's metadata."""
    try:
        with _open(content) as picture:
            _check_pixels(picture)
            upright = _upright(picture, _SHOWN_SIDE**2)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableError("damaged", f"it is not a valid picture ({error})") from None
    upright.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    saved = io.BytesIO()
    upright.save(saved, "JPEG", quality=88, comment=b"")
    return saved.getvalue()


def _open(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise UnreadableError("damaged", "it is not a picture in a known format") from None


def _check_pixels(picture: Image.Image) -> None:
    if picture.width * picture.height > MOST_PIXELS:
        size = f"{picture.width:,} by {picture.height:,} pixels"
        raise UnreadableError("too large", f"it has {size}, and the limit is {MOST_PIXELS // 10**6} million")


def _upright(picture: Image.Image, most_pixels: int) -> Image.Image:
    """Turned as the camera was held, on white where it is transparent, and no larger than this."""
    scale = min(1.0, math.sqrt(most_pixels / (picture.width * picture.height)))
    picture.draft("RGB", (math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
    # A fax has half as many dots down the page as across it.
    across, down = picture.info.get("dpi") or (1, 1)
    stretch = float(across / down) if down and 0.4 < across / down < 2.5 else 1.0
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda level: level / 256).convert("L")
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    scale = min(1.0, math.sqrt(most_pixels / (picture.width * picture.height)))
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale * stretch)))
    return picture.resize(size, reducing_gap=2).convert("RGB")


def _day_taken(picture: Image.Image) -> str | None:
    if "exif" not in picture.info:  # Asking a PNG for what it lacks would decode all of it.
        return None
    taken = picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    found = re.match(r"([12]\d{3}):(\d\d):(\d\d)", str(taken))
    return "-".join(found.groups()) if found else None
