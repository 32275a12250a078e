"""A workflow's file: steps in a fixed order. It has no variables, expressions or jumps, and should get none."""

import re
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from appliance.core.value import JsonObject, Value

HOLE = re.compile(r"(?<![{$])\{([^\W\d][\w-]*(?:\.[\w -]+)*)\}|\{(\{[\w. -]+\})\}")
"""`{name}` or `{name.field}`. `{{name}}` stands for `{name}` itself, and other braces are text."""


class Step(Value):
    model_config = ConfigDict(validate_by_name=True)

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$", description="Later steps use its result as `{name}`.")
    prompt: str | None = Field(None, min_length=1, description="What the model, or the agent, is asked.")
    agent: str | None = Field(None, description="Put the prompt to this agent, with tools. `default` needs no file.")
    command: tuple[str, ...] | None = Field(None, min_length=1, description="Or a program and its arguments.")
    model: str | None = Field(None, description="A model or route, in place of the run's.")
    answer_schema: JsonObject | None = Field(None, alias="schema", description="A JSON Schema for the result.")
    options: tuple[str, ...] | None = Field(None, min_length=2, description="Or the words that it may be.")
    votes: int = Field(1, ge=1, le=15, description="Ask this many times, and take the most frequent result.")
    each: str | None = Field(None, description="Once for each `{item}` of `files:PATTERN`, `rows:FILE` or a result.")
    fields: JsonObject | None = Field(None, description="With `files:`, in place of a prompt: as for `ask_each`.")
    move_to: str | None = Field(None, description="With `fields`: move each file there, as `move_each` does.")
    flatten: bool = Field(False, description="With `each`: join the results, which are lists, into one.")
    when: dict[str, str | bool | int] = Field(default_factory=dict, description="Only if these results are so.")
    review: str | None = Field(None, description="What a second call tests the result for. Its objections go back.")
    rounds: int = Field(3, ge=1, le=10, description="With `review`: the most attempts.")
    check: str | None = Field(None, description="A shell command that must pass before the next step.")
    write: str | None = Field(None, description="Save the result as this file of the workspace.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.prompt, self.command, self.fields].count(None) != 2:
            raise ValueError("give either `prompt`, `command` or `fields`")
        if self.fields is not None or self.move_to:
            return self._only_for_files()
        if self.command and (self.agent or self.model or self.options or self.review or self.votes > 1):
            raise ValueError("`agent`, `model`, `options`, `review` and `votes` go with `prompt`, not with `command`")
        if self.options and self.answer_schema is not None:
            raise ValueError("give either `options` or `schema`")
        if self.agent and self.votes > 1:
            raise ValueError("an agent acts, so it cannot vote; leave out `agent`")
        return self

    def _only_for_files(self) -> Self:
        if self.fields is None or not (self.each or "").startswith("files:"):
            raise ValueError('`move_to` needs `fields`, and `fields` needs `each = "files:PATTERN"`')
        others = self.agent or self.options or self.review or self.answer_schema or self.flatten or self.votes > 1
        if others or any(name.split(".")[0] == "item" for name in self.when):
            raise ValueError(
                "`fields` goes only with `each`, `move_to`, `model`, `check`, `write` and a `when` on a step"
            )
        return self

    @property
    def holes(self) -> set[str]:
        texts = (self.prompt or "", self.review or "", *(self.command or ()))
        return {found[1] for text in texts for found in HOLE.finditer(text) if found[1]} | self.when.keys()


class Workflow(Value):
    version: int = Field(1, ge=1, le=1)
    description: str = Field("", description="What it is for.")
    max_steps: int | None = Field(None, ge=1, description="Replies from the model, in all its steps together.")
    steps: tuple[Step, ...] = Field(min_length=1, max_length=100, description="In order. The last gives the answer.")

    @model_validator(mode="after")
    def _only_earlier_results(self) -> Self:
        known = {"input"}
        for step in self.steps:
            if step.name in known | {"item"}:
                raise ValueError(f"the name {step.name} is taken")
            source = [step.each.strip("{}")] if step.each and not step.each.startswith(("files:", "rows:")) else []
            used = [hole for hole in step.holes if not (step.each and hole.partition(".")[0] == "item")]
            if unknown := {hole.partition(".")[0] for hole in (*used, *source)} - known:
                raise ValueError(f"step {step.name} uses {{{min(unknown)}}}, which no earlier step gives")
            known.add(step.name)
        return self
