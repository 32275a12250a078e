"""Dictation: a recording comes in, and its words go back for the speaker to correct."""

from fastapi import APIRouter, Request

from appliance.core.documents import Reader, UnreadableError
from appliance.core.errors import UsageError
from appliance.core.value import Value
from appliance.documents.kinds import kind_of
from appliance.server.bodies import chunks

MOST_MB = 25
_BODY = {"requestBody": {"required": True, "content": {"audio/*": {"schema": {"type": "string", "format": "binary"}}}}}


class Transcription(Value):
    text: str
    """Empty if nobody speaks."""


class Dictation(Value):
    available: bool


def transcription_routes(reader: Reader) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/transcriptions")
    async def dictation() -> Dictation:
        """Whether the box has a speech model."""
        return Dictation(available=await reader.hears())

    @router.post("/v1/transcriptions", openapi_extra=_BODY)
    async def transcribe(request: Request) -> Transcription:
        """The body is the recording itself, as a browser or a phone saves it."""
        refusal = f"the recording is over the limit of {MOST_MB} MB; attach it as a file"
        content = b"".join([chunk async for chunk in chunks(request, MOST_MB * 2**20, refusal)])
        if kind_of("", content) != "recording":
            raise UsageError("the body is not a recording; send WebM, MP4, Ogg, MP3, WAV, FLAC or AMR")
        try:
            document = await reader.read("", content)
        except UnreadableError as error:
            if error.cause == "no text":
                return Transcription(text="")
            raise
        if document.unfinished:
            raise UsageError("the recording is too long to dictate; attach it as a file")
        return Transcription(text=" ".join(piece[0] for pieces, _ in document.scans for piece in pieces))

    return router
