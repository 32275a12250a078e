"""Putting one run's parts together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from appliance.agent import instructions
from appliance.agent.answering import AnsweringHarness
from appliance.agent.background import Background
from appliance.agent.clipping import Clipper
from appliance.agent.context import Context
from appliance.agent.equipment import Equipment
from appliance.agent.gate import Gate
from appliance.agent.guided.harness import GuidedHarness
from appliance.agent.harness import Harness, PlainHarness, Setting
from appliance.agent.hooks import Hooks
from appliance.agent.journal import Journal
from appliance.agent.loop import Loop
from appliance.agent.permissions import Policy
from appliance.agent.profile import load_profile
from appliance.agent.proof import Proof
from appliance.core.chat import Models
from appliance.core.config import Config
from appliance.core.home import Home
from appliance.core.knowledge import Skill
from appliance.core.run import Settings
from appliance.core.stage import Stage, Stages


@dataclass(frozen=True)
class Workshop:
    """What the daemon lends to every run."""

    home: Home
    config: Config
    models: Models
    stages: Stages
    equipment: Equipment
    find_env: Callable[[str], Path]

    def verify(self, settings: Settings) -> None:
        """Refuse now what would otherwise fail after the run was acknowledged."""
        self.models.get(settings.model)
        self.equipment.tools("", settings, {})
        if settings.profile:
            load_profile(settings.profile, self.home.profiles)
        if settings.env:
            self.find_env(settings.env)

    async def stage(self, run_id: str, settings: Settings) -> Stage:
        if settings.scratch:
            settings.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        python = self.find_env(settings.env) if settings.env else None
        access = Policy(self.config.permissions, settings).access(python)
        skills = {name: skill.folder for name, skill in self._skills(settings).items()}
        return await self.stages.open(run_id, settings.workspace, access.model_copy(update={"skills": skills}))

    def _skills(self, settings: Settings) -> Mapping[str, Skill]:
        return self.equipment.skills() if settings.tools is None or "load_skill" in settings.tools else {}

    async def loop(self, journal: Journal, stage: Stage) -> Loop:
        state = journal.state
        settings, model = state.asked.settings, self.models.get(state.asked.settings.model)
        info = await model.info()
        brief = state.conversation.brief if state.attempt.briefed else None
        profile_name = brief.profile if brief else settings.profile or info.profile
        profile = load_profile(profile_name, self.home.profiles)

        hooks = Hooks(self.config.hooks, self.home.config, state.id, settings.workspace)
        clipper = Clipper(model, stage, info.context)
        tools = self.equipment.tools(state.id, settings, state.retrieved)
        gate = Gate(journal, stage, tools, Policy(self.config.permissions, settings), hooks, clipper)
        owners = (
            instructions.from_home(self.home.config),
            settings.instructions,
            await instructions.from_workspace(stage),
        )
        memory = self.equipment.memory if gate.allows("recall") else None
        skills = self._skills(settings) if gate.allows("load_skill") else {}
        facts_room, skills_room = min(self.config.memory_tokens, info.context // 10), min(info.context // 6, 4000)
        background = Background(model, memory, facts_room, skills, skills_room)
        standing = "\n\n".join(filter(None, owners))
        setting = Setting(journal, model, gate, stage, profile, profile_name, standing, background)
        # The guide's forms stand for the built-in tools, so a run with tools of its own choosing goes without.
        guide = profile.guide if settings.tools is None else None
        harness: Harness = GuidedHarness(setting, guide, info.patterns) if guide else PlainHarness(setting)
        harness = AnsweringHarness(setting) if settings.ask else harness
        context = Context(journal, model, stage, harness.render, info.context, profile.reply_tokens)
        proof = Proof(journal, stage, hooks, clipper, self.equipment.documents.text_now)
        return Loop(journal, model, harness, context, gate, proof)
