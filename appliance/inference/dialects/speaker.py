"""The worker's one entry to this package."""

import math
import re
from pathlib import Path

import llama_cpp

from appliance.core.chat import ChatRequest, Completion, Sampling
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ModelError, UsageError
from appliance.core.formats.json_schema import check_schema
from appliance.inference.dialects.choice import choose
from appliance.inference.dialects.completion import completion_prompt
from appliance.inference.dialects.constraints import Constraints, Shape
from appliance.inference.dialects.dictation import DictatedTurn
from appliance.inference.dialects.family import Architecture, Speech, respell, shipped_text, strings_in
from appliance.inference.dialects.images import ImageTokens, without_projector
from appliance.inference.dialects.probe import Probe
from appliance.inference.dialects.prompt import Prompt, Prompter
from appliance.inference.dialects.steering import Plan, SteeredTurn
from appliance.inference.dialects.stored import Stored
from appliance.inference.dialects.template import EFFORTS, Options, Template
from appliance.inference.dialects.verbatim import Records
from appliance.inference.dialects.vocabulary import Vocabulary
from appliance.inference.turn import Turn

MAX_TOOLS = 512
MAX_TEMPLATE_CHARACTERS = 1_000_000
MAX_STOPS = 64
MAX_STOP_LENGTH = 256
_ROOM_FOR_CUTOFF = 128
"""In a shorter reply, the sentence that ends a thought would crowd out the answer."""
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")
_NEUTRAL = Sampling(temperature=1, top_p=1, top_k=0, min_p=0, presence_penalty=0, frequency_penalty=0, repeat_penalty=1)


class Speaker:
    def __init__(
        self,
        model: llama_cpp.llama_model_p,
        config: ModelConfig,
        image_tokens: ImageTokens = without_projector,
        usual_reasoning: int = 1024,
    ) -> None:
        """`usual_reasoning` is the budget where neither the config nor a request gives one."""
        stored = Stored(model)
        source = _read(config.template) if config.template else stored.template()
        template = Template(source, stored.bos, stored.eos)
        dialect = choose(template, Probe(template, stored.endings()), stored.is_token, config.dialect)
        family = self._family = dialect.family
        vocabulary = self._vocabulary = Vocabulary(model, source, strings_in(family.speech))
        self.dialect, self.piece = family.name, vocabulary.piece
        architecture = family.architectures.get(stored.metadata("general.architecture"), Architecture())
        self.profile = architecture.profile or family.profile
        self.notice = dialect.notice
        advice = family.advice_for(llama_cpp.llama_model_n_params(model))
        self.sampling = stored.sampling().over(advice.sampling.over(_NEUTRAL))
        self._reasons = advice.reasons or config.reasoning_tokens is not None
        self._reasoning_tokens = usual_reasoning if config.reasoning_tokens is None else config.reasoning_tokens
        self._speech = respell(family.speech, vocabulary.mark)
        self._prompter = Prompter(dialect, template, vocabulary, image_tokens, architecture.thoughts_in_text)
        self._constraints = Constraints(self._speech, vocabulary)
        self._records = Records(vocabulary.fingerprint + family.name.encode())
        # Where calls open with a token of their own, they can be forbidden while the tools stay in the cached head.
        openings = [vocabulary.symbols.get(form.open, -1) for form in self._speech.calls]
        self._call_tokens = frozenset() if -1 in openings else frozenset(openings)

    def count(self, request: ChatRequest) -> int:
        if request.completion is not None:
            return len(completion_prompt(request.completion, self._vocabulary).tokens)
        return len(self._prompt(request)[0].tokens)

    def count_text(self, text: str) -> int:
        return len(self._vocabulary.encode_text(text))

    def begin(self, request: ChatRequest, room: int) -> Turn:
        """`room` is the size of the context."""
        _check(request)
        if request.completion is not None:
            return self._begin_completion(request, request.completion)
        prompt, history = self._prompt(request)
        if request.dictated is not None:
            return DictatedTurn(prompt, *self._dictation(prompt, request.dictated), self._vocabulary)
        required = request.tool_choice == "required"
        bound = required or request.json_schema is not None
        shape = Shape(
            tools=() if request.tool_choice == "none" else request.open_tools,
            parallel=request.parallel_calls,
            may_decline=self._family.prompted is not None and not bound,
            schema=None if required else request.json_schema,
        )
        left = min(room - len(prompt.tokens), request.max_tokens or room)
        thinking = self._budget(request) > 0
        plan = Plan(
            request=request,
            prompt=prompt,
            shape=shape,
            bound=bound,
            in_reasoning=self._opens_reasoning(prompt),
            # Half of the reply is kept for the answer.
            reasoning_tokens=min(self._budget(request), left // 2),
            cutoff=f"\n\n{shipped_text('reasoning-cutoff.txt')}" if thinking and left >= _ROOM_FOR_CUTOFF else "",
            banned=self._vocabulary.suppressed | (self._call_tokens if request.tools and not shape.tools else set()),
            first_bias=self._reluctance() if shape.may_decline and shape.tools else {},
            declined=self._prompter.declined,
            keep=lambda message, tokens: self._records.keep(history, message, thinking, tokens),
        )
        return SteeredTurn(plan, self._speech, self._vocabulary, self._constraints)

    def _begin_completion(self, request: ChatRequest, completion: Completion) -> Turn:
        plan = Plan(
            request=request,
            prompt=completion_prompt(completion, self._vocabulary),
            shape=Shape(schema=request.json_schema, framed=False),
            bound=request.json_schema is not None,
            banned=self._vocabulary.suppressed,
        )
        return SteeredTurn(plan, Speech(calls=()), self._vocabulary, self._constraints)

    def _dictation(self, prompt: Prompt, text: str) -> tuple[list[int], list[int]]:
        """What closes reasoning that the template has opened, and the text."""
        closing = self._speech.reasoning if self._opens_reasoning(prompt) else None
        framing = closing.before_close + closing.close + closing.after_close if closing else ""
        return self._vocabulary.encode_marked(framing), self._vocabulary.encode_text(text, continuing=True)

    def _reluctance(self) -> dict[int, float]:
        """Small models call whatever tool they are given, but are less sure of it when none fits."""
        assert self._family.prompted is not None
        confidence = self._family.prompted.confidence
        opening = self._vocabulary.encode_marked(self._speech.calls[0].open)[0]
        return {opening: math.log((1 - confidence) / confidence)}

    def _budget(self, request: ChatRequest) -> int:
        switch = request.template_arguments.get("enable_thinking")
        wanted = self._reasons or switch is True or request.reasoning_effort is not None
        if self._speech.reasoning is None or not wanted or switch is False or request.reasoning_effort == "none":
            return 0
        return self._reasoning_tokens if request.reasoning_tokens is None else request.reasoning_tokens

    def _options(self, request: ChatRequest) -> Options:
        budget = self._budget(request)
        effort = request.reasoning_effort if request.reasoning_effort in EFFORTS else _effort_within(budget)
        return Options(thinking=budget > 0, effort=effort, arguments=request.template_arguments)

    def _prompt(self, request: ChatRequest) -> tuple[Prompt, bytes]:
        messages, history = self._records.restore(request.messages, request.person)
        shown = request.tools if request.tool_choice != "none" or self._call_tokens else ()
        try:
            return self._prompter.build(messages, shown, self._options(request)), history
        except RecursionError:
            raise UsageError("a schema or a call's arguments are nested too deeply") from None

    def _opens_reasoning(self, prompt: Prompt) -> bool:
        reasoning = self._family.speech.reasoning
        if reasoning is None:
            return False
        ending = self._vocabulary.decode(prompt.tokens[-len(reasoning.open) - 8 :]).rstrip()
        return ending.endswith(reasoning.open.encode())


def _effort_within(budget: int) -> str:
    """A model that is told to think harder than its budget allows is cut off in the middle of a thought."""
    return "low" if budget <= 1024 else "medium" if budget <= 4096 else "high"


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            source = file.read(MAX_TEMPLATE_CHARACTERS + 1)
    except OSError as error:
        raise ModelError(f"cannot read the template {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ModelError(f"the template {path} is not UTF-8 text") from None
    if len(source) > MAX_TEMPLATE_CHARACTERS:
        raise ModelError(f"the template {path} has more than {MAX_TEMPLATE_CHARACTERS:,} characters")
    if "messages" not in source:
        raise ModelError(f"{path} is not a chat template: it must be a Jinja file that writes `messages`")
    return source


def _check(request: ChatRequest) -> None:
    names = [tool.name for tool in request.tools]
    if request.completion is not None and (request.messages or names):
        raise UsageError("a raw prompt cannot have messages or tools")
    if request.completion is None and not request.messages:
        raise UsageError("there are no messages to answer")
    if len(names) > MAX_TOOLS:
        raise UsageError(f"{len(names)} tools are more than the limit of {MAX_TOOLS}")
    for name in names:
        if not _TOOL_NAME.fullmatch(name):
            raise UsageError(f"tool name {name[:140]!r} must be 1 to 128 letters, digits or any of _ . : / -")
        if names.count(name) > 1:
            raise UsageError(f"two tools are named {name}")
    if request.only_tool is not None and request.only_tool not in names:
        raise UsageError(f"tool_choice names {request.only_tool!r}, which is not among the tools")
    if request.tool_choice == "required" and not names:
        raise UsageError("tool_choice requires a call, but there are no tools")
    if len(request.stop) > MAX_STOPS or any(len(stop) > MAX_STOP_LENGTH for stop in request.stop):
        raise UsageError(f"the limit is {MAX_STOPS} stop strings of {MAX_STOP_LENGTH} characters each")
    if request.json_schema is not None:
        check_schema(request.json_schema, "the reply's schema", lenient=True)
