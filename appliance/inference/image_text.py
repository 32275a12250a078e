"""A model without eyes is given the text in each image, and is told that this is what it has."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from appliance.core.chat import PDF, ChatRequest, Image, Model, ModelInfo, ModelStatus, Piece
from appliance.core.documents import Reader, UnreadableError
from appliance.core.model_errors import NoVisionError

_READ_IMAGE = "[An image, which you cannot see. OCR read this text in it:]\n{text}\n[End of the image's text]"
_READ_PDF = "[A PDF, of which you are given only the text:]\n{text}\n[End of the PDF]"
_UNREAD_PDF = "[A PDF, which could not be read ({cause}).]"
_UNREAD_IMAGE = "[An image, which you cannot see. OCR could read nothing in it ({cause}).]"


class ImagesAsText:
    """Implements `Model`. A model that sees keeps its images, and gets only PDFs as text."""

    def __init__(self, model: Model, reader: Reader) -> None:
        self._model, self._reader = model, reader

    async def info(self) -> ModelInfo:
        return await self._model.info()

    async def count(self, request: ChatRequest) -> int:
        return await self._model.count(await self._as_needed(request))

    async def count_texts(self, texts: list[str]) -> list[int]:
        return await self._model.count_texts(texts)

    def status(self) -> ModelStatus:
        return self._model.status()

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        started = False
        try:
            async with aclosing(self._model.generate(await self._as_needed(request))) as pieces:
                async for piece in pieces:
                    started = True
                    yield piece
            return
        except NoVisionError:
            # Most servers tell that their model is blind only by refusing an image.
            if started:
                raise
        async with aclosing(self._model.generate(await self._in_words(request, sees=False))) as pieces:
            async for piece in pieces:
                yield piece

    async def _as_needed(self, request: ChatRequest) -> ChatRequest:
        if not any(message.images for message in request.messages):
            return request
        return await self._in_words(request, sees=(await self._model.info()).vision)

    async def _in_words(self, request: ChatRequest, sees: bool) -> ChatRequest:
        messages = []
        for message in request.messages:
            shown = tuple(image for image in message.images if sees and image.media_type != PDF)
            texts = [await self._describe(image) for image in message.images if image not in shown]
            content = "\n\n".join(filter(None, (*texts, message.content)))
            messages.append(message.model_copy(update={"content": content, "images": shown}))
        return request.model_copy(update={"messages": tuple(messages)})

    async def _describe(self, image: Image) -> str:
        """An unreadable file is no error, since a client would send it again with every later turn."""
        is_pdf = image.media_type == PDF
        try:
            document = await self._reader.read(image.media_type.replace("/", "."), image.content)
        except UnreadableError as error:
            return (_UNREAD_PDF if is_pdf else _UNREAD_IMAGE).format(cause=error.cause)
        text = "\n".join([document.with_page_numbers().strip(), *(f"({gap})" for gap in document.left_out)])
        return (_READ_PDF if is_pdf else _READ_IMAGE).format(text=text)
