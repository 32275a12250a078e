"""Photos and scans, in any format that Pillow opens, and HEIC."""

import io
import math
import re
from contextlib import suppress
from datetime import datetime
from functools import partial

import pi_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.reading import Reading, ScannedPages, check_pages

MOST_PIXELS = 210_000_000
"""Just above the 200 megapixels of the largest phone cameras."""
READ_PIXELS = 12_000_000
_SHOWN_SIDE = 1536
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "GIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF's orientation. Pillow's own function also writes the metadata anew, and fails on an odd tag."""
_TAKEN = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
"""Not `DateTime`, which is that of the last edit."""
_TAKEN_IN_XMP = re.compile(rb"(?:exif:DateTimeOriginal|photoshop:DateCreated)(?:=.|>)([^<\"']+)")

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `_check_pixels` holds the limit, and names it.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Editors leave megabytes of history.


def read_picture(content: bytes, reading: Reading) -> Document:
    composer, scanned = Composer(), ScannedPages(reading)
    with _open(content) as picture:
        taken = _taken(picture)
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
    return composer.document(taken and taken[:10])


def time_taken(content: bytes) -> str | None:
    """As YYYY-MM-DD HH:MM on the camera's clock. No pixel is decoded."""
    with suppress(Exception), _open(content) as picture:
        return _taken(picture)
    return None


def upright(content: bytes, page: int, most_pixels: int) -> Image.Image:
    try:
        with _open(content) as picture:
            if picture.format == "TIFF":
                picture.seek(page - 1)
            _check_pixels(picture)
            return _upright(picture, most_pixels)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableError("damaged", f"it is not a valid picture ({error})") from None


def bounded_jpeg(content: bytes) -> bytes:
    """Without the photo's metadata."""
    picture = upright(content, 1, _SHOWN_SIDE**2)
    picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    saved = io.BytesIO()
    picture.save(saved, "JPEG", quality=88, comment=b"")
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
    stretch, turn = _stretch(picture), _turn(picture)
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda level: level / 256).convert("L")
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    scale = min(1.0, math.sqrt(most_pixels / (picture.width * picture.height)))
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale * stretch)))
    picture = picture.resize(size, reducing_gap=2).convert("RGB")
    return picture if turn is None else picture.transpose(turn)


# Devices write metadata of any type and any value, and Pillow has many ways to fail on it. None may stop a read.


def _stretch(picture: Image.Image) -> float:
    """A fax has half as many dots down the page as across it."""
    with suppress(Exception):
        across, down = map(float, picture.info["dpi"])
        if 0.4 < across / down < 2.5:
            return across / down
    return 1.0


def _turn(picture: Image.Image) -> Image.Transpose | None:
    picture.load()  # A TIFF is turned as it is loaded, and then loses its tag.
    with suppress(Exception):
        return _TURNS.get(picture.getexif()[ExifTags.Base.Orientation])
    return None


def _taken(picture: Image.Image) -> str | None:
    written: list[object] = []
    with suppress(Exception):
        # Not a PNG's own method, which would decode all of it to look for what it lacks.
        exif = Image.Image.getexif(picture)
        written += [tags.get(tag) for tag in _TAKEN for tags in (exif.get_ifd(ExifTags.IFD.Exif), exif)]
    with suppress(TypeError):
        written += _TAKEN_IN_XMP.findall(picture.info.get("xmp", b""))
    for value in written:
        if found := re.search(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)", str(value)):
            with suppress(ValueError):  # A camera whose clock was never set writes zeros.
                return f"{datetime.strptime(''.join(found.groups()), '%Y%m%d%H%M'):%Y-%m-%d %H:%M}"
    return None
