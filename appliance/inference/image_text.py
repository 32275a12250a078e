"""A model without eyes is given the text in each image, and is told that this is what it has."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from appliance.core.chat import ChatRequest, Image, Message, Model, ModelInfo, ModelStatus, Piece
from appliance.core.documents import Reader, UnreadableError
from appliance.core.model_errors import NoVisionError

_READ = "[An image, which you cannot see. OCR read this text in it:]\n{text}\n[End of the image's text]"
_UNREAD = "[An image, which you cannot see. OCR could read nothing in it ({cause}).]"


class ImagesAsText:
    """Implements `Model`. For a model that sees, it changes nothing."""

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
        async with aclosing(self._model.generate(await self._without_images(request))) as pieces:
            async for piece in pieces:
                yield piece

    async def _as_needed(self, request: ChatRequest) -> ChatRequest:
        if any(message.images for message in request.messages) and not (await self._model.info()).vision:
            return await self._without_images(request)
        return request

    async def _without_images(self, request: ChatRequest) -> ChatRequest:
        messages = [await self._in_words(message) for message in request.messages]
        return request.model_copy(update={"messages": tuple(messages)})

    async def _in_words(self, message: Message) -> Message:
        if not message.images:
            return message
        descriptions = [await self._describe(image) for image in message.images]
        content = "\n\n".join(filter(None, (*descriptions, message.content)))
        return message.model_copy(update={"content": content, "images": ()})

    async def _describe(self, image: Image) -> str:
        """An unreadable image is no error, since a client would send it again with every later turn."""
        try:
            document = await self._reader.read(image.media_type.replace("/", "."), image.content)
        except UnreadableError as error:
            return _UNREAD.format(cause=error.cause)
        return _READ.format(text="\n".join([document.text.strip(), *(f"({gap})" for gap in document.left_out)]))
