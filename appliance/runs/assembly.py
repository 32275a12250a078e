"""Putting one run's parts together."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from appliance.agent.completion import CompletionCheck
from appliance.agent.context import instructions
from appliance.agent.context.budget import Context
from appliance.agent.context.memory_index import MemoryIndex
from appliance.agent.conversation import Conversation
from appliance.agent.gate.gate import Gate
from appliance.agent.gate.hooks import Hooks
from appliance.agent.gate.permissions import Policy
from appliance.agent.gate.truncate import Truncator
from appliance.agent.harness import choosing
from appliance.agent.harness.ask import AnsweringHarness
from appliance.agent.harness.general import GeneralHarness
from appliance.agent.harness.profile import Profile, load_profile
from appliance.agent.harness.protocol import Harness, HarnessContext
from appliance.agent.journal import Journal
from appliance.agent.loop import Loop
from appliance.agent.subagents import delegation
from appliance.agent.subagents.child_runs import ChildRuns, Think
from appliance.agent.subagents.definitions import DEFAULT, load_agent, usable_agents
from appliance.core.chat import ChatRequest, ModelInfo, Models
from appliance.core.config.home import Home
from appliance.core.config.live import LiveConfig
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError
from appliance.core.events import Noted
from appliance.core.formats.gitignore import literal
from appliance.core.formats.parsing import MAX_BYTES
from appliance.core.knowledge import Skill
from appliance.core.rights import Rights
from appliance.core.run import Settings
from appliance.core.stage import Stage, Stages
from appliance.core.tasks import TASK_TOOLS
from appliance.core.tool import Tool
from appliance.documents.cache import Cache
from appliance.runs.assistant import Assistant
from appliance.runs.attempts.outside import stand_in
from appliance.runs.side_calls import Remembering, RunSideCalls, ask_each_for
from appliance.runs.single_call import OneCall
from appliance.runs.toolset import Toolset
from appliance.runs.workflows import WorkflowRun

_WINDOW_FOR_PROPOSALS = 5000
"""In a smaller one, the tools for tasks, the box and many files would leave too little room for the work."""
_NOT_IF_CRAMPED = (*TASK_TOOLS, "inspect_box", "ask_each", "move_each")
_NO_PROFILE = Profile()


@dataclass(frozen=True)
class Services:
    """What the daemon lends to every run."""

    home: Home
    live: LiveConfig
    models: Models
    stages: Stages
    toolset: Toolset
    find_env: Callable[[str | None, Path], Path | None]
    describe_env: Callable[[str | None, Path], str]
    lack_of_env: Callable[[str | None, Path], str | None]
    assistant: Assistant

    @property
    def config(self) -> Config:
        """As config.toml stands now. Do not keep it."""
        return self.live.current

    def model_name(self, settings: Settings) -> str:
        return self.config.model_or_default(settings.model)

    def rights(self, settings: Settings) -> Rights:
        return self.toolset.rights(settings.person)

    def verify(self, settings: Settings) -> None:
        """Refuse now what would otherwise fail after the run was acknowledged."""
        self.models.get(settings.model)
        self.toolset.check(settings)
        if settings.profile:
            load_profile(settings.profile, self.home.profiles)
        if settings.env:
            self.find_env(settings.env, settings.workspace)
        if isinstance(settings.verify, str):
            load_agent(self.home.agents, settings.verify, self.rights(settings))
        for step in settings.workflow.steps if settings.workflow else ():
            self.models.get(step.model)
            load_agent(self.home.agents, step.agent or DEFAULT, self.rights(settings))

    async def stage(self, run_id: str, settings: Settings, attempt: int = 0) -> Stage:
        """The run's own stage, or that of one of its attempts."""
        if settings.scratch:
            settings.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        python = self.find_env(settings.env, settings.workspace)
        access = Policy(self.config.permissions, settings).access(python)
        tokens = [service.token_file for service in self.config.services.values() if service.token_file]
        checks = [settings.check, *(step.check for step in (settings.workflow.steps if settings.workflow else ()))]
        further = {
            "hidden": (*access.hidden, *("/" + literal(str(self.home.config / file.expanduser())) for file in tokens)),
            "skills": {name: skill.folder for name, skill in self._skills(settings).items()},
            "inputs": self.home.inputs / run_id if settings.attached else None,
            "mirror": settings.laptop is not None,
            "check": "\n".join(filter(None, checks)) or None,
            "outputs": settings.outputs or (),
        }
        name = f"{run_id}.{attempt}" if attempt else run_id
        return await self.stages.open(name, settings.workspace, access.model_copy(update=further))

    async def worker(self, journal: Journal, stage: Stage, think: Think) -> Loop | OneCall | WorkflowRun:
        settings = journal.state.asked.settings
        is_new_in_own_folder = journal.state.seq == 1 and not (settings.lineage or settings.workspace_name)
        if is_new_in_own_folder and (
            lack := await asyncio.to_thread(self.lack_of_env, settings.env, settings.workspace)
        ):
            await journal.record(Noted(text=lack))
        if not (settings.call or settings.workflow):
            return await self.loop(journal, stage, think)
        children, gate, completion = await self._equip(journal, stage, think, Truncator(None, stage, MAX_BYTES))
        return OneCall(journal, gate) if settings.call else WorkflowRun(children, completion)

    async def loop(self, journal: Journal, stage: Stage, think: Think) -> Loop:
        state = journal.state
        settings = state.asked.settings
        model = self.models.get(self.model_name(settings), state.route.model if state.route else None)
        if journal.reuses_replies:
            identity = RunSideCalls(journal, self.models, self.config).identity
            model = Remembering(model, identity, Cache(self.home.document_cache))
        info = await model.info()
        brief = state.conversation.brief if state.attempt.briefed else None
        profile_name = brief.profile if brief else settings.profile or info.profile
        profile = load_profile(profile_name, self.home.profiles)

        truncator = Truncator(model, stage, info.context)
        _, gate, completion = await self._equip(journal, stage, think, truncator, info, profile)
        owners = (
            instructions.from_home(self.home.folder_of(settings.person)),
            settings.instructions,
            own := await instructions.from_workspace(stage),
        )
        memory = self.toolset.memory(settings.person) if gate.allows("recall") else None
        skills = self._skills(settings) if gate.allows("load_skill") else {}
        facts_room, skills_room = min(self.config.memory_tokens, info.context // 10), min(info.context // 6, 4000)
        memory_index = MemoryIndex(model, memory, facts_room, skills, skills_room)
        standing = "\n\n".join(filter(None, owners))
        environment = await asyncio.to_thread(self.describe_env, settings.env, settings.workspace)
        parts = HarnessContext(
            journal, gate, profile, profile_name, standing, memory_index, info.context, environment, bool(own)
        )
        harness: Harness = AnsweringHarness(parts) if settings.ask else GeneralHarness(parts)

        def render(conversation: Conversation) -> ChatRequest:
            request = harness.render(conversation)
            return choosing.offering_reply(request) if profile.chooses_steps and info.patterns else request

        context = Context(journal, model, stage, render, info.context, profile.reply_tokens)
        # What the run and the owner have set for the model comes before the profile.
        config = self.config.models.get(state.route.model if state.route else self.model_name(settings))
        sampling = settings.sampling.over(config.sampling.over(profile.sampling) if config else profile.sampling)
        thinking = None if config and config.reasoning_tokens is not None else profile.reasoning_tokens
        return Loop(journal, model, harness, context, gate, completion, info, sampling, thinking)

    def _skills(self, settings: Settings) -> Mapping[str, Skill]:
        # The stage of a removed person's run is still opened, for the owner to review.
        if settings.person not in (None, *self.config.people):
            return {}
        usable = settings.tools is None or "load_skill" in settings.tools
        return self.toolset.skills(self.rights(settings)) if usable else {}

    async def _equip(
        self,
        journal: Journal,
        stage: Stage,
        think: Think,
        truncator: Truncator,
        info: ModelInfo | None = None,
        profile: Profile = _NO_PROFILE,
    ) -> tuple[ChildRuns, Gate, CompletionCheck]:
        state, further = journal.state, dict[str, Tool]()
        settings, tools = state.asked.settings, dict[str, Tool]()
        names_none = settings.tools is None and not settings.ask
        # An attempt has the tools of the run that it stands for.
        owner = journal.lineage[-1].state if settings.attempt else state
        wanting = owner.asked.settings.model_copy(update={"tools": profile.tools} if names_none else {})
        for name in self.toolset.servers(wanting):
            try:
                further |= await self.toolset.connectors[name].tools()
            except ApplianceError as error:
                await journal.record(Noted(text=f"going on without its tools: {error}"))
        children = ChildRuns(journal, stage, self.home, think, tools, self.rights(settings))
        if settings.depth < settings.limits.max_depth and (agents := usable_agents(self.home.agents, children.rights)):
            further[delegation.NAME] = delegation.delegate_tool(children, agents)
        further["ask_each"] = ask_each_for(children, self.models, self.config, self.toolset.documents)
        for name, tool in self.toolset.tools(owner.id, wanting, further).items():
            if tool.has_work is None or await tool.has_work():
                tools[name] = profile.shown(tool)
        is_cramped = info is not None and info.context < _WINDOW_FOR_PROPOSALS
        if names_none:
            for name in (*profile.leaves_out, *(_NOT_IF_CRAMPED if is_cramped else ())):
                tools.pop(name, None)
        hooks = Hooks(self.config.hooks, self.home.config, journal)
        # `plan` asks about no command, so a reader must not be a way round a `manual` run above it.
        manual = not settings.call and any(each.state.asked.settings.mode == "manual" for each in journal.lineage)
        policy = Policy(self.config.permissions, settings.model_copy(update={"mode": "manual"}) if manual else settings)
        documents = self.toolset.documents
        gate = Gate(journal, stage, tools, policy, hooks, truncator, documents.reader, info, stand_in(journal))
        return children, gate, CompletionCheck(children, hooks, truncator, documents.text_now)
