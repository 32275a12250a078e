"""What a run is told of the memory and the skills, each within its share of the window."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from appliance.agent.context.word_overlap import weights
from appliance.agent.conversation import Conversation
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Model
from appliance.core.knowledge import Memories, Skill

_MOST_CONSIDERED = 500


@dataclass(frozen=True)
class MemoryIndex:
    model: Model
    memory: Memories | None
    memory_tokens: int
    skills: Mapping[str, Skill]
    skill_tokens: int

    async def remembered(self, heading: Literal["memory", "preferences"], task: str, conversation: Conversation) -> str:
        """Nothing, if the conversation was last told the same. While everything fits, the task makes no difference."""
        if self.memory is None:
            return ""
        lines = await asyncio.to_thread(self.memory.listing if heading == "memory" else self.memory.preferences)
        shown = [lines[at] for at in await self._fitting(lines, task, self.memory_tokens)]
        if len(shown) < len(lines):
            shown.append(phrase("more_facts", count=len(lines) - len(shown)))
        told = conversation.last_told(phrase(heading, lines=""))
        part = phrase(heading, lines="\n".join(shown) or "(none)") if shown or told else ""
        return "" if part == told else part

    async def skill_list(self, task: str) -> str:
        names = list(self.skills)
        lines = [f"- {skill.name}: {skill.description}" for skill in self.skills.values()]
        kept = await self._fitting(lines, task, self.skill_tokens)
        if len(kept) < len(lines):
            named = await self._fitting(names, task, self.skill_tokens * 2 // 3)
            spent = (await self.model.count_texts([", ".join(names[at] for at in named)]))[0]
            kept = await self._fitting(lines, task, self.skill_tokens - spent)
            others = ", ".join(names[at] for at in named if at not in kept)
            return phrase("skills", lines="\n".join([*(lines[at] for at in kept), phrase("more_skills", names=others)]))
        return phrase("skills", lines="\n".join(lines)) if lines else ""

    async def _fitting(self, lines: Sequence[str], task: str, tokens: int) -> list[int]:
        """The places of the lines to keep: those that share the task's rarest words, and then the first."""
        if not lines:
            return []
        relevance = await asyncio.to_thread(weights, task, lines)
        order = sorted(range(len(lines)), key=lambda at: -relevance[at])[:_MOST_CONSIDERED]
        kept = []
        for at, size in zip(order, await self.model.count_texts([lines[at] for at in order]), strict=True):
            if size < tokens:
                tokens -= size + 1
                kept.append(at)
        return sorted(kept)
