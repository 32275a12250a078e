"""Look, route, act, check, and start over if the check fails."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from posixpath import basename

from appliance.agent import language
from appliance.agent.attempts import abandon, changes_since_asked
from appliance.agent.context.survey import Survey, elsewhere, show, spell, survey, with_exact_values
from appliance.agent.context.word_overlap import names, stems
from appliance.agent.conversation import Conversation
from appliance.agent.harness import grounding
from appliance.agent.harness.bad_edits import edited_texts, emptied
from appliance.agent.harness.figures import unsupported_figure
from appliance.agent.harness.guided import choices, destructive, doubts, forms, second_look
from appliance.agent.harness.guided.doubts import Doubt
from appliance.agent.harness.guided.edits import Written, wrong_edit
from appliance.agent.harness.guided.opening import absent_words, opening, short_listing, worked
from appliance.agent.harness.guided.routing import route
from appliance.agent.harness.planning.problems import is_table
from appliance.agent.harness.profile import Aid, Approach, Guide, Verb
from appliance.agent.harness.protocol import HarnessContext, terms_of_run
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Reply, Sampling
from appliance.core.errors import ApplianceError, RunError
from appliance.core.events import Briefed, ToolFinished
from appliance.core.stage import Change

_MOST_ROUTED = 600
_MOST_ROUNDS = 3


class GuidedHarness:
    def __init__(self, context: HarnessContext, guide: Guide, patterns: bool) -> None:
        self._context = context
        self._guide = guide
        self._patterns = patterns and self._uses("pattern")
        self._confirmed: int | None = None
        """The snapshot whose deletions have passed, so that the model is not asked about them twice."""

    async def brief(self) -> Briefed:
        context, guide = self._context, self._guide
        state = context.journal.state
        task, earlier = state.asked.task, state.conversation.brief
        likely, attached = list(earlier.shown) if earlier else [], state.asked.settings.attached
        look, room = context.gate.look, guide.shown_characters
        found = await survey(task, look, room, self._uses("search"), attached, likely)
        only_files = [path for path in found.listing.paths if not path.endswith("/")]
        if self._uses("search") and not found.shown and len(only_files) <= 2:
            await show(found, task, look, only_files, room)
        found.shown = with_exact_values(task, found.shown)
        if not self._uses("files"):
            found.shown = {}
        name, files = await self._choose(task, found)
        approach = guide.approaches[name]
        if not approach.verbs and (better := await elsewhere(task, files, context.gate, state, guide.shown_characters)):
            files, found.shown = better, {}
        if self._look_again == "overlooked":
            files = second_look.telling_lines(task, found.shown) or files
        if approach.changes and self._uses("narrowing"):
            files = {
                path: text for path, text in files.items() if choices.bears_on(task, path, text, found.listing.paths)
            }
        head = [Message(role="system", content=approach.instructions)]
        # Examples in another language would make the model answer in that one.
        languages = ("en", language.language_of(task))
        for example in approach.examples if self._uses("examples") else ():
            if language.language_of(example.task) in languages:
                head += worked(example)
        listing = short_listing(list(found.listing.paths), task) if approach.lists_files or not files else []
        whole_task = "\n".join([task, *terms_of_run(state, briefly=not approach.changes)])
        absent = absent_words(task, files) if self._look_again == "unrelated" else []
        return Briefed(
            profile=context.profile_name,
            head=tuple(head),
            tools=(),
            # The owner's instructions follow the examples, so that one cached head serves every workspace.
            opening="\n\n".join(filter(None, (context.instructions, opening(whole_task, listing, files, absent)))),
            task=whole_task,
            approach=name,
            read_only=not approach.changes and self._uses("read_only"),
            listing=tuple(found.listing.paths),
            shown={path: found.shown[path] for path in files if path in found.shown},
        )

    def render(self, conversation: Conversation) -> ChatRequest:
        brief, state = conversation.brief, self._context.journal.state
        assert brief is not None
        messages, results, task = list(brief.head), list[str](), ""
        for at, entry in enumerate(conversation.entries):
            if entry.kind == "task":
                task = entry.task[:_MOST_ROUTED]
            if entry.message.role != "tool":
                messages.append(entry.message.model_copy(update={"calls": ()}))
                continue
            results.append(entry.message.content)
            if all(following.message.role != "tool" for following in conversation.entries[at + 1 : at + 2]):
                result = "\n".join(dict.fromkeys(results))
                messages.append(Message(role="user", content=phrase("guided_result", result=result, task=task)))
                results = []
        approach = self._approach(brief)
        acting = self._patterns and self._must_act(approach)
        # The same attempt again would go the same way, so a repeated approach is sampled.
        repeats = sum(name == brief.approach and not (why.look_again or why.avoid) for name, why in state.abandoned)
        avoided = state.abandoned[-1][1].avoid if state.abandoned else ()
        verbs = {name: verb for name, verb in self._verbs(approach).items() if name not in avoided}
        narrowed_to = state.asked.task[:_MOST_ROUTED] if approach.changes and self._uses("narrowing") else None
        pattern = forms.pattern(verbs, brief, approach.most_calls, narrowed_to) if acting else None
        return ChatRequest(
            messages=tuple(messages),
            pattern=approach.not_found if self._patterns and self._look_again == "unrelated" else pattern,
            logit_bias=approach.to_find if self._look_again == "overlooked" else {},
            sampling=Sampling(temperature=0.8 if repeats else 0, top_p=1, seed=repeats),
            reasoning_tokens=0,
        )

    def read(self, reply: Reply) -> Message:
        state = self._context.journal.state
        brief = state.conversation.brief
        assert brief is not None
        approach = self._approach(brief)
        if reply.finish != "length" and not approach.verbs and state.asked.settings.answer_schema is None:
            return self._sourced(reply.message, brief)
        if reply.finish == "length":
            return reply.message
        if not self._must_act(approach):
            return self._in_words(reply.message, approach)
        calls = forms.calls(reply.message.content, self._verbs(approach), brief, state.asked.task, state.steps + 1)
        return reply.message.model_copy(update={"calls": calls})

    def _in_words(self, answer: Message, approach: Approach) -> Message:
        """Where the model writes one more form in place of its answer, the result of its work stands for that."""
        results = self._context.journal.state.attempt.results
        if not results or not forms.begins_with_form(answer.content, self._guide.verbs):
            return answer
        return Message(role="assistant", content=phrase("guided_done") if approach.changes else results[-1].output)

    def _sourced(self, answer: Message, brief: Briefed) -> Message:
        """Where the program chose what to read, it also says so."""
        state, said = self._context.journal.state, answer.content.strip()
        task = state.asked.task
        if not brief.shown:
            shown = grounding.pick(task, state.last_retrieved, self._guide.shown_characters // 2)
            if sentence := grounding.support(said, task, [each for each in shown if each.text in brief.opening]):
                return Message(role="assistant", content=grounding.cited(said, sentence))
        elif said and len(brief.shown) == 1 and not names(f"{task} {said}", path := next(iter(brief.shown))):
            return Message(role="assistant", content=f"{said} ({path})")
        return answer

    async def intervene(self) -> bool:
        state, stage = self._context.journal.state, self._context.stage
        if (doubt := await self._doubt()) is None:
            return False
        if len(state.abandoned) + 1 >= (self._guide.attempts if self._uses("retry") else 1):
            raise ApplianceError(
                f"the model could not do this in {len(state.abandoned) + 1} attempts; at the last, {doubt.reason}"
            )
        await abandon(stage, self._context.journal, **asdict(doubt))
        return True

    async def _doubt(self) -> Doubt | None:
        state = self._context.journal.state
        brief, results = state.conversation.brief, state.attempt.results
        assert brief is not None
        approach = self._approach(brief)
        if denied := next((result for result in results if result.outcome == "denied"), None):
            # Another attempt would only be a way round the refusal.
            raise ApplianceError(f"a call was denied: {denied.output[:200]}")
        if state.attempt.last_nudge:
            return None
        if failure := doubts.failed_call(results):
            return Doubt(failure)
        if approach.changes:
            finished = state.proposal or not self._must_act(approach)
            return await self._doubt_changes(brief, approach) if finished else None
        return self._doubt_answer(brief, approach, state.proposal.message.content) if state.proposal else None

    async def _doubt_changes(self, brief: Briefed, approach: Approach) -> Doubt | None:
        state, stage, verbs = self._context.journal.state, self._context.stage, self._verbs(approach)
        changes = await changes_since_asked(stage, state)
        said = [e.message.content for e in state.conversation.entries if e.seq > brief.seq and e.message.calls]
        written = [
            (name, {str(verbs[name].holes[hole]): text for hole, text in given.items()})
            for name, given in forms.read("\n".join(said), verbs)
        ]
        used = [name for name, _ in written]
        if not changes and stage.snapshot == state.unchanged_snapshot:
            return Doubt("nothing was changed", avoid=tuple(used[:1]) if len(verbs) > 1 else ())
        task, report = state.asked.task, state.asked.settings.report
        changes = [change for change in changes if change.path[0] != "/" and change.path != report]
        if self._uses("scope") and (stray := doubts.out_of_scope(task, brief, changes)):
            return Doubt(stray)
        if wrong := await self._doubt_edits(brief, verbs, written, changes):
            return wrong
        if not self._uses("scope") or self._confirmed == stage.snapshot:
            return None
        if reason := await destructive.doubt(self._context, task, brief.listing, changes, self._patterns):
            return Doubt(reason)
        if changes and (reason := doubts.beyond_the_model(task, used)):
            raise RunError(f"{reason}; ask for each change by itself, or use a larger model")
        if changes and not report and (reason := doubts.not_made(task, brief, changes, "\n".join(said))):
            return Doubt(reason)
        self._confirmed = stage.snapshot
        return None

    async def _doubt_edits(
        self, brief: Briefed, verbs: Mapping[str, Verb], written: Sequence[Written], changes: Sequence[Change]
    ) -> Doubt | None:
        task, stage = self._context.journal.state.asked.task, self._context.stage
        may_empty = language.asks_to_delete(task) and all(name != "shell" for name, _ in written)
        after = await edited_texts(stage, brief, changes)
        if not may_empty and (loss := emptied(brief, after)):
            return Doubt(loss, avoid=("shell",))
        whole = {path: text for path, text in after.items() if 0 not in brief.shown[path]}
        return wrong_edit(task, brief, verbs, written, changes, whole) if changes and self._uses("edits") else None

    def _doubt_answer(self, brief: Briefed, approach: Approach, said: str) -> Doubt | None:
        state = self._context.journal.state
        looked_twice = any(earlier.look_again for _, earlier in state.abandoned)
        may_look = self._uses("second_look") and not looked_twice
        if (
            may_look
            and approach.not_found
            and (doubt := second_look.doubt(said, state.asked.task, brief, approach.not_found))
        ):
            return doubt
        sources = [entry.message.content for entry in state.conversation.entries if entry.kind != "reply"]
        unsupported = self._uses("facts") and unsupported_figure(said, sources)
        return Doubt(unsupported) if unsupported else None

    async def _choose(self, task: str, found: Survey) -> tuple[str, dict[str, str]]:
        """The approach, and the files as it shows them."""
        guide, state = self._guide, self._context.journal.state
        files = {path: spell(lines) for path, lines in found.shown.items()}
        failed = state.abandoned[-1][0] if state.abandoned else None
        if failed in guide.approaches and self._look_again:
            label = guide.approaches[failed].label
        elif failed in guide.approaches:
            label = guide.approaches[guide.approaches[failed].otherwise or failed].label
        else:
            label = await route(task[:_MOST_ROUTED], guide.router, self._context, self._patterns)
            # A figure that is worked out from one file, in a task that names a new one, is wanted in that one.
            named = any(names(task, path) for path in files)
            if named and any(new not in str(files) for new in choices.new_files(task, found.listing.paths)):
                label = guide.router.replies[label].to_new_file or label
        suitable = [name for name, approach in guide.approaches.items() if approach.label == label]
        settings = state.asked.settings
        # The program saves a report itself, and where that is all that is to land, the model has nothing to change.
        only_reports = settings.report and {*(settings.writable or settings.outputs or ())} == {settings.report}
        if settings.mode == "plan" or only_reports:
            suitable = [name for name in suitable if not guide.approaches[name].changes]
        # Such as remembering, in a run that has no memory.
        suitable = [name for name in suitable if self._has_tools(guide.approaches[name])] or [
            name for name in (guide.approaches[each].otherwise for each in suitable) if name
        ]
        table = _table(task, files)
        for name in suitable:
            if not guide.approaches[name].needs_table:
                return name, files
            if table and (columns := await self._context.gate.look("query_table", {"path": table})):
                return name, {table: columns.text}
        return next(iter(guide.approaches)), files

    @property
    def _look_again(self) -> str | None:
        return next((why.look_again for _, why in reversed(self._context.journal.state.abandoned)), None)

    def _must_act(self, approach: Approach) -> bool:
        """Whether the next reply is forms, rather than the answer."""
        attempt = self._context.journal.state.attempt
        if not approach.verbs or attempt.last_nudge == "schema":
            return False
        if attempt.last_nudge in ("check", "hook", "verifier") or not attempt.results:
            return True
        printed = {result.output for result in attempt.results if not result.empty}
        only_looked = len(printed) == len(attempt.results) and not any(map(self._changes, attempt.results))
        return approach.changes and only_looked and len(attempt.results) < _MOST_ROUNDS

    def _changes(self, result: ToolFinished) -> bool:
        return result.snapshot != self._context.journal.state.attempt.snapshot

    def _approach(self, brief: Briefed) -> Approach:
        return self._guide.approaches.get(brief.approach or "") or next(iter(self._guide.approaches.values()))

    def _verbs(self, approach: Approach) -> dict[str, Verb]:
        return {name: self._guide.verbs[name] for name in approach.verbs}

    def _has_tools(self, approach: Approach) -> bool:
        tools = {spec.name for spec in self._context.gate.offered(read_only=False)}
        return not approach.verbs or any(verb.tool in tools for verb in self._verbs(approach).values())

    def _uses(self, aid: Aid) -> bool:
        return aid not in self._context.profile.without


def _table(task: str, files: Mapping[str, str]) -> str | None:
    """The table that the task is about. Lying in a folder that it names is not enough."""
    wanted = {word for word in stems(task) if len(word) > 3}
    tables = (path for path in files if is_table(path))
    return next(
        (p for p in tables if len(files) == 1 or wanted & stems(f"{basename(p)} {files[p]}") or names(task, p)), None
    )
