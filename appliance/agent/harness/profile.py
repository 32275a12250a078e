"""Harness profiles: what is particular to a kind of model, as data."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from appliance.core.errors import UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.value import JsonObject, Value

Hole = Literal["text", "shown", "line", "paths", "target", "new", "table"]
"""What may stand as an argument: any text; a file that was shown; one of its lines; existing files, a folder or a
wildcard; where such files go; a new file; or nothing, with the table that was shown filled in."""

Aid = Literal[
    "examples",
    "files",
    "search",
    "read_only",
    "pattern",
    "narrowing",
    "second_look",
    "retry",
    "scope",
    "edits",
    "facts",
    "planning",
]


class Verb(Value):
    """A short form that the model writes as `name("a", "b")`, and the tool call that it stands for."""

    holes: dict[str, Hole]
    tool: str
    arguments: JsonObject
    changes: bool = False


class Example(Value):
    task: str
    listing: tuple[str, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)
    absent: tuple[str, ...] = ()
    """The task's words that the files lack, as a second look lists them."""
    steps: tuple[tuple[str, str], ...] = ()
    """What the model writes, and the result that it gets."""
    answer: str | None = None


class Approach(Value):
    """One way of going about a task, with a head of its own."""

    label: str
    """The router's name for the tasks that it suits."""
    instructions: str
    verbs: tuple[str, ...] = ()
    changes: bool = False
    needs_table: bool = False
    lists_files: bool = False
    most_calls: int = Field(1, ge=1)
    otherwise: str | None = None
    """The approach to try next, if this one fails."""
    not_found: str | None = None
    """A pattern for saying that the files hold no answer, for when the first came from an unrelated line."""
    to_find: dict[str, float] = Field(default_factory=dict)
    """Leanings away from saying so, for when the first answer overlooked a line."""
    examples: tuple[Example, ...] = ()


class RouterReply(Value):
    word: str
    rest: str = ""
    lean: float = 0
    """Added to the word's logit, where the model says it less often than it should."""
    to_new_file: str | None = None
    """The label to take instead, where the task also names a file that does not exist yet."""


class Router(Value):
    """Each reply is the opening, a word and the rest. The model writes only as far as the word."""

    instructions: str
    opening: str
    replies: dict[str, RouterReply] = Field(min_length=1)
    """By label. The first is taken if the model gives none."""
    examples: tuple[tuple[str, str], ...] = ()


class Question(Value):
    text: str
    question: str
    answer: str


class Answering(Value):
    """How `ask` is put to the model."""

    instructions: str
    examples: tuple[Question, ...] = ()
    shown_characters: int = Field(400, ge=100)
    coverage: float = Field(0.25, ge=0, le=1)
    """If no passage holds this share of the question's words, the answer is "Not found"."""


class Confirmation(Value):
    """How the model is asked again about each file that it deleted or moved, where the task does not name it."""

    instructions: str
    examples: tuple[tuple[str, str, Literal["Yes", "No"]], ...] = ()
    """A task, a path and the answer."""


class Guide(Value):
    router: Router
    verbs: dict[str, Verb]
    approaches: dict[str, Approach] = Field(min_length=1)
    answering: Answering | None = None
    confirmation: Confirmation | None = None
    attempts: int = Field(3, ge=1)
    shown_characters: int = Field(1500, ge=100)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for _, label in self.router.examples:
            if label not in self.router.replies:
                raise ValueError(f"the router has an example of {label}, but no such reply")
        for name, approach in self.approaches.items():
            unknown = {*approach.verbs} - self.verbs.keys() | {approach.otherwise or name} - self.approaches.keys()
            if unknown:
                raise ValueError(f"the approach {name} names {min(unknown)}, which is not defined")
        return self


class WorkedCall(Value):
    tool: str
    arguments: JsonObject
    result: str


class WorkedStep(Value):
    thought: str = ""
    """What the model says before its calls."""
    calls: tuple[WorkedCall, ...] = Field(min_length=1)
    changes: bool = False


class WorkedExample(Value):
    """A whole task in the model's own loop."""

    task: str
    files: dict[str, str]
    shown: tuple[str, ...] = ()
    steps: tuple[WorkedStep, ...] = ()
    answer: str

    @model_validator(mode="after")
    def _shown_files_exist(self) -> Self:
        if missing := set(self.shown) - self.files.keys():
            raise ValueError(f"an example shows {min(missing)}, which is not among its files")
        return self


class PlanExample(Value):
    task: str
    files: dict[str, str]
    """One with no text is only listed."""
    reply: str


class Planning(Value):
    """How a small model is asked for the plan of a short task."""

    instructions: str
    examples: tuple[PlanExample, ...] = ()


class Profile(Value):
    extends: str | None = None
    instructions: str = ""
    """For the model's own loop."""
    aids: bool = False
    """Give that loop the opening, the fuller results and the checks of the `standard` profile."""
    worked_examples: tuple[WorkedExample, ...] = ()
    """Shown to a model that runs on the CPU, which is small and has no time to think."""
    planning: Planning | None = None
    answering: Answering | None = None
    """This and `planning` are for a small model on a CPU."""
    reply_tokens: int | None = Field(None, ge=16)
    guide: Guide | None = None
    without: tuple[Aid, ...] = ()


def load_profile(name: str, own_folder: Path, extending: tuple[str, ...] = ()) -> Profile:
    files = {file.name.removesuffix(".toml"): file for file in (MODELS / "profiles").iterdir()}
    files |= {file.stem: file for file in own_folder.glob("*.toml") if file.stem not in extending}
    if name not in files:
        raise UsageError(f"there is no profile {name!r}; choose from {', '.join(sorted(files))}")
    profile = parse_toml(Profile, files[name].read_bytes(), f"profile {name}")
    if profile.extends is None:
        return profile
    own = {field: getattr(profile, field) for field in profile.model_fields_set}
    return load_profile(profile.extends, own_folder, (*extending, name)).model_copy(update=own)
