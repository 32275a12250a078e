"""What a chat app is shown of a run: the answer as it is written, and the work on the way as reasoning."""

import json

from appliance.core import events as e
from appliance.core.chat import TextDelta, ToolCall

_LONGEST_CALL = 160
_WITHDRAWN = "[That reply was not accepted, and the agent goes on.]"


class AgentStream:
    def __init__(self, live: bool) -> None:
        """Without `live`, nothing is shown but the final answer."""
        self._live = live
        self._answer_may_change = False
        self._reply = ""
        """What has been shown of the latest reply, as long as that may be the answer."""
        self._reply_has_ended = True
        self.shown = ""

    def take(self, event: e.Event) -> list[TextDelta]:
        if not self._live:
            return []
        match event:
            case e.Asked(settings=settings):
                self._answer_may_change = bool(settings.check or settings.verify or settings.ask or settings.workflow)
            case e.Delta() if event.reasoning or self._answer_may_change:
                return [TextDelta(text=event.text, reasoning=True)]
            case e.Delta():
                return self._written(event.text)
            case e.Replied():
                self._reply_has_ended = True
                if event.message.calls:
                    self._reply = ""
            case e.Nudged() | e.Abandoned() | e.Resumed() if self._reply:
                self._reply, self._reply_has_ended = "", True
                return [self._paragraph(_WITHDRAWN)]
            case e.ToolStarted(aside=False):
                return [_progress(_call_in_brief(event.call))]
            case e.Noted():
                return [_progress(event.text)]
        return []

    def end(self, text: str) -> list[TextDelta]:
        """Whatever is still missing of the final text."""
        written = self._reply.rstrip()
        if not (written and text.startswith(written)):
            return [self._paragraph(text)] if text else []
        rest = text.removeprefix(self._reply) if text.startswith(self._reply) else text.removeprefix(written)
        return [self._show(rest)] if rest else []

    def _written(self, text: str) -> list[TextDelta]:
        if not self._reply_has_ended:
            self._reply += text
            return [self._show(text)]
        if not text.strip():
            return []
        self._reply, self._reply_has_ended = text.lstrip(), False
        return [self._paragraph(self._reply)]

    def _paragraph(self, text: str) -> TextDelta:
        return self._show(f"\n\n{text}" if self.shown else text)

    def _show(self, text: str) -> TextDelta:
        self.shown += text
        return TextDelta(text=text)


def _call_in_brief(call: ToolCall) -> str:
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"[:_LONGEST_CALL]


def _progress(line: str) -> TextDelta:
    """As code, since apps render Markdown, and a file's name must not become a link or an image."""
    return TextDelta(text="\n\n`" + " ".join(line.replace("`", "'").split()) + "`\n\n", reasoning=True)
