"""Dictation: a recording comes in, and its words go back for the speaker to correct."""

from appliance.core.documents import UnreadableError
from appliance.core.errors import UsageError
from appliance.core.value import Value
from appliance.documents.kinds import kind_of
from appliance.server.bodies import read_bytes
from appliance.server.routing import ApiRequest, new_router

router = new_router()

MOST_MB = 25
_BODY = {"requestBody": {"required": True, "content": {"audio/*": {"schema": {"type": "string", "format": "binary"}}}}}


class Transcription(Value):
    text: str
    """Empty if nobody speaks."""


class Dictation(Value):
    available: bool


@router.get("/v1/transcriptions")
async def dictation(request: ApiRequest) -> Dictation:
    """Whether the box has a speech model."""
    return Dictation(available=await request.library.reader.hears())


@router.post("/v1/transcriptions", openapi_extra=_BODY)
async def transcribe(request: ApiRequest) -> Transcription:
    """The body is the recording itself, as a browser or a phone saves it."""
    refusal = f"the recording is over the limit of {MOST_MB} MB; attach it as a file"
    content = await read_bytes(request, MOST_MB * 2**20, refusal)
    if kind_of("", content) != "recording":
        raise UsageError("the body is not a recording; send WebM, MP4, Ogg, MP3, WAV, FLAC or AMR")
    try:
        document = await request.library.reader.read("", content)
    except UnreadableError as error:
        if error.cause == "no text":
            return Transcription(text="")
        raise
    if document.unfinished:
        raise UsageError("the recording is too long to dictate; attach it as a file")
    return Transcription(text=" ".join(piece[0] for pieces, _ in document.scans for piece in pieces))
