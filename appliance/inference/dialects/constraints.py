"""What a reply may be, as a grammar, and llguidance's matchers for it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from appliance.core.chat import ToolSpec
from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import NAME, CallForm, Speech
from appliance.inference.dialects.grammar import Values
from appliance.inference.dialects.rules import Rules, common_start, regex
from appliance.inference.dialects.vocabulary import Vocabulary

CACHED_GRAMMARS = 16
MAX_FORCED_BYTES = 32_768
_WORDS = r"[^\s<\[{](?s:.*)"
_LIMITS = LLParserLimits(precompute_large_lexemes=False, verbose_errors=False, max_items_in_row=20_000)


@dataclass(frozen=True)
class Shape:
    """The alternatives that a grammar offers."""

    tools: tuple[ToolSpec, ...] = ()
    parallel: bool = True
    may_decline: bool = False
    """The list of calls may be empty."""
    schema: JsonObject | None = None
    words: bool = False
    """Any text that does not begin as markup or JSON does."""
    may_reason: bool = False
    """The opening of reasoning is an alternative too."""
    framed: bool = True
    """An answer starts as the family's answers do. A raw completion does not."""


class _Tokens:
    """The vocabulary in the form that llguidance asks for."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.eos_token_id = min(vocabulary.endings, default=max(vocabulary.eos, 0))
        self.bos_token_id = None
        self.tokens = [vocabulary.piece(token) for token in range(vocabulary.size)]
        for token in vocabulary.markers.values():
            self.tokens[token] = b"\xff" + self.tokens[token]

    def __call__(self, text: bytes) -> list[int]:
        return self._vocabulary.encode_text(text.decode(errors="replace"), continuing=True)


class Constraints:
    def __init__(self, speech: Speech, vocabulary: Vocabulary) -> None:
        """`speech` is marked."""
        self._speech, self._vocabulary = speech, vocabulary
        self._sources: LRUCache[str, str] = LRUCache(CACHED_GRAMMARS)
        self._matchers: LRUCache[str, LLMatcher] = LRUCache(CACHED_GRAMMARS)

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        tokens = _Tokens(self._vocabulary)
        # Slices speed up masks, which are rarely asked for, and would double the memory.
        tokenizer = LLTokenizer(TokenizerWrapper(tokens), eos_token=sorted(self._vocabulary.endings) or None, slices=[])
        # llguidance has its own copy, but keeps this object alive.
        tokens.tokens.clear()
        return tokenizer

    def source(self, shape: Shape) -> str:
        """The grammar, or a UsageError. It needs no tokenizer, so a reply that calls nothing never waits for one."""
        key = repr(shape)
        if key not in self._sources:
            try:
                self._sources[key] = self._compile(shape)
            except RecursionError:
                raise UsageError("a schema is nested too deeply") from None
        return self._sources[key]

    def matcher(self, source: str) -> LLMatcher:
        if source not in self._matchers:
            matcher = LLMatcher(self._tokenizer, source, log_level=0, limits=_LIMITS)
            if len(matcher.compute_ff_bytes()) > MAX_FORCED_BYTES:
                raise UsageError(f"a schema requires itself without end, or dictates over {MAX_FORCED_BYTES} bytes")
            if matcher.is_error():
                raise UsageError(f"the schemas cannot be made into a grammar: {_brief(matcher.get_error())}")
            self._matchers[source] = matcher
        return self._matchers[source].deep_copy()

    def _compile(self, shape: Shape) -> str:
        source = self._write(shape, set())
        if not _fault(source):
            return source
        # One schema that llguidance cannot take must not cost the others their limits.
        alone: dict[str | None, Shape] = {tool.name: Shape(tools=(tool,)) for tool in shape.tools}
        if shape.schema is not None:
            alone[None] = Shape(schema=shape.schema)
        source = self._write(shape, {name for name, part in alone.items() if _fault(self._write(part, set()))})
        if fault := _fault(source):
            raise UsageError(f"the schemas cannot be made into a grammar: {fault}")
        return source

    def _write(self, shape: Shape, loose: set[str | None]) -> str:
        rules, speech = Rules(self._vocabulary.symbols), self._speech
        answer = rules.literal(speech.answer if shape.framed else "")
        options = [self._calls(rules, form, shape, loose) for form in speech.calls if shape.tools]
        if shape.words:
            options.append(f"{answer} {regex(_WORDS)}")
        if shape.schema is not None:
            value = Values(rules, shape.schema, loose=None in loose, ordered=True).value(shape.schema)
            options.append(f"{answer} {value}")
        if shape.may_reason and speech.reasoning:
            options.append(rules.literal(speech.reasoning.open))
        return rules.finish(*options)

    def _calls(self, rules: Rules, form: CallForm, shape: Shape, loose: set[str | None]) -> str:
        literal = rules.literal
        call = rules.rule(" | ".join(_call(rules, form, tool, loose=tool.name in loose) for tool in shape.tools))
        calls = f"{call} ({literal(form.again)} {call})*" if shape.parallel and form.again is not None else call
        if shape.may_decline:
            calls = f"({calls})?"
        last = literal(form.last)
        if form.last.isspace():
            last = f"({last})?" if shape.parallel else ""
        opening = "" if _is_bare_json(form) else form.open + form.first
        return f"{rules.syntax(opening)} {calls} {last}"


def _is_bare_json(form: CallForm) -> bool:
    return form.open.startswith("{")


def _call(rules: Rules, form: CallForm, tool: ToolSpec, *, loose: bool) -> str:
    close = rules.syntax(form.close)
    if form.before_id:
        close = f'({rules.literal(form.before_id)} /[A-Za-z0-9]{{9}}"/)? {close}'
    try:
        arguments = Values(rules, tool.parameters, form.arguments, loose=loose).arguments(close)
    except UsageError as error:
        raise UsageError(f"the parameters of tool {tool.name}: {error}") from None
    heads = [form.before_name + tool.name + after.replace(NAME, tool.name) for after in form.after_name]
    if _is_bare_json(form):
        return f"({' | '.join(rules.json_literal(form.open + head) for head in heads)}) {arguments}"
    if form.without_arguments is None or schemas.required(tool.parameters):
        return f"({' | '.join(map(rules.syntax, heads))}) {arguments}"
    bare = form.before_name + tool.name + form.without_arguments.replace(NAME, tool.name)
    shared = common_start(heads[0], bare)
    with_arguments, without = (rules.syntax(text.removeprefix(shared)) for text in (heads[0], bare))
    return f"{rules.syntax(shared)} ({with_arguments} {arguments} | {without})"


def _fault(source: str) -> str:
    # Without a tokenizer llguidance cannot check a token's number, so each stands in as text.
    as_text = re.sub(r"(?<=[ (])<\[(\d+)\]>", lambda found: json.dumps(f"\0{found[1]}\0"), source)
    failed, messages = LLMatcher.validate_grammar_with_warnings(as_text, limits=_LIMITS)
    return _brief(messages[0]) if failed else ""


def _brief(message: str) -> str:
    return " ".join(message.split())[:300]
