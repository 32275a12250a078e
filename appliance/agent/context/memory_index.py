"""What a run is told of the memory and the skills, each within its share of the window."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from appliance.agent.context.word_overlap import weights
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

    async def parts(self, task: str) -> list[str]:
        """While everything fits, this does not depend on the task, so it stays in the cache."""
        facts = await self._remembered("memory", self.memory.listing, task) if self.memory else ""
        return [part for part in (facts, await self._skills(task)) if part]

    async def preferences(self, task: str) -> str:
        return await self._remembered("preferences", self.memory.preferences, task) if self.memory else ""

    async def _remembered(self, heading: str, read: Callable[[], list[str]], task: str) -> str:
        lines = await asyncio.to_thread(read)
        kept = await self._fitting(lines, task, self.memory_tokens)
        shown = [lines[at] for at in kept]
        if len(kept) < len(lines):
            shown.append(phrase("more_facts", count=len(lines) - len(kept)))
        return phrase(heading, lines="\n".join(shown)) if lines else ""

    async def _skills(self, task: str) -> str:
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
