"""Pictures as cameras and phones save them."""

import io

import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from appliance.documents.formats.pictures import bounded_jpeg, time_taken
from tests.scripted import call

TAG = ExifTags.Base


def photo(kind="JPEG", taken="2019:07:14 16:20:05", **tags):
    """It is lying on its side, with its resolution in EXIF alone, and was edited later."""
    exif, saved = Image.Exif(), io.BytesIO()
    usual = {"XResolution": IFDRational(72), "YResolution": IFDRational(72), "ResolutionUnit": 2, "Orientation": 6}
    exif.update({TAG[name]: value for name, value in {**usual, "DateTime": "2025:11:02 09:00:00", **tags}.items()})
    exif.get_ifd(ExifTags.IFD.Exif)[TAG.DateTimeOriginal] = taken
    Image.new("RGB", (80, 60), "grey").save(saved, kind, exif=exif.tobytes())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "size"),
    [
        (photo(), (60, 80)),
        (photo("PNG"), (60, 80)),
        (photo("WEBP"), (60, 80)),
        (photo("TIFF"), (60, 80)),
        (photo(XResolution=IFDRational(0, 0)), (60, 80)),
        (photo(XResolution=IFDRational(0), ResolutionUnit=3), (60, 80)),
        (photo(Orientation=0), (80, 60)),
        (photo().replace(b"Exif\0\0MM\0*", b"Exif\0\0XX\0*"), (80, 60)),
    ],
    ids=lambda value: "",
)
def test_a_photo_is_upright_whatever_its_metadata(content, size):
    assert Image.open(io.BytesIO(bounded_jpeg(content))).size == size


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_time_is_that_of_the_taking_and_not_of_an_edit(kind):
    assert time_taken(photo(kind)) == "2019-07-14 16:20"


@pytest.mark.parametrize("taken", ["0000:00:00 00:00:00", "    :  :     :  :  "])
def test_a_clock_that_was_never_set_gives_no_time(taken):
    assert time_taken(photo(taken=taken)) is None


def test_read_file_gives_the_time_of_a_photo_with_no_text(box):
    box.write({"IMG_0412.jpg": photo()})
    box.run(call("read_file", path="IMG_0412.jpg"), "Done.")
    assert "taken on 2019-07-14 16:20" in box.model.results()[0]
