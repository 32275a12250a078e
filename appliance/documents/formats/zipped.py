"""Office files and books are ZIP archives. This opens one within limits, and reads the pictures that lie in it."""

import io
import re
import zipfile
from posixpath import basename
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from appliance.core.documents import UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.kinds import OLD_OFFICE, kind_by_name, kind_of
from appliance.documents.reading import Reading

MOST_UNPACKED_MB = 1024
_MOST_MEMBERS = 50_000
_MEDIA = re.compile(r"(?:\w+/(?:media|embeddings)|Pictures)/[^/]+")
_CHART = re.compile(r"\w+/charts/chart\d*\.xml|Object \d+/content\.xml")
_DIAGRAM = re.compile(r"\w+/diagrams/data\d*\.xml|xl/drawings/drawing\d*\.xml")


def open_archive(content: bytes) -> zipfile.ZipFile:
    if content.startswith(OLD_OFFICE):
        raise UnreadableError("encrypted", "it needs a password, or is an older Office file under a new name")
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    if len(members) > _MOST_MEMBERS or sum(member.file_size for member in members) > MOST_UNPACKED_MB * 2**20:
        raise UnreadableError("too large", f"it unpacks to over {MOST_UNPACKED_MB} MB or {_MOST_MEMBERS:,} parts")
    return archive


def parse(archive: zipfile.ZipFile, name: str) -> Element:
    """With the namespaces dropped, since they differ between programs and versions."""
    root = ElementTree.fromstring(archive.read(name))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
    return root


def named(archive: zipfile.ZipFile, pattern: str | re.Pattern[str]) -> list[str]:
    return sorted(name for name in archive.namelist() if re.fullmatch(pattern, name))


def add_drawings(archive: zipfile.ZipFile, composer: Composer, reading: Reading) -> None:
    """The text of diagrams, pasted pictures and embedded files. Charts are only counted."""
    for name in named(archive, _DIAGRAM):
        paragraphs = ("".join(run.text or "" for run in each.iter("t")) for each in parse(archive, name).iter("p"))
        composer.section("Drawing", "\n".join(filter(None, paragraphs)))
    if charts := len(named(archive, _CHART)):
        composer.leave_out(f"charts, of which it has {charts}")
    for name in named(archive, _MEDIA):
        title = f"Picture {basename(name)}" if kind_by_name(name) == "picture" else f"Embedded {basename(name)}"
        content = archive.read(name)
        reading.attach(composer, title, name, content, decorative=kind_of(name, content) != "recording")
