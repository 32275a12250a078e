"""A model family, read from models/families/. The parser and the grammar both come from these values."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import Field

from appliance.core.chat import Sampling
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value

FAMILIES = MODELS / "families"

# These stand in a call's syntax for the parts that differ from call to call.
NAME = "$name"
ID = "$id"
INDEX = "$index"
VARYING = {ID: r"[A-Za-z0-9_-]{1,40}", INDEX: r"[0-9]{1,6}"}


class Syntax(Value):
    """A value whose strings are all text that the model writes."""


class Arguments(Syntax):
    style: Literal["json", "tagged", "quoted", "python"] = "json"
    quote: str = ""
    """For `quoted`: JSON's shape with bare keys, and raw strings between two of these."""
    before_key: str = ""
    """For `tagged`: each argument stands between tags, a string raw and anything else as JSON."""
    after_key: str = ""
    after_value: str = ""
    after_key_by_type: tuple[tuple[str, str], ...] = ()
    """Where the tag names the value's type: each JSON type, and what stands in place of `after_key` for it."""
    around_text: tuple[str, ...] = ()
    """A pair that may enclose a string between tags, as XML's CDATA does."""
    python: bool = False
    """Values may be spelt as in Python too: in single quotes, or as True, False and None."""

    def after_key_for(self, kind: str) -> str:
        return dict(self.after_key_by_type).get(kind, self.after_key)


class CallForm(Syntax):
    """`open first call (again call)* last`, where a call is `before_name NAME after_name ARGUMENTS close`."""

    open: str
    first: str = ""
    before_name: str = ""
    after_name: tuple[str, ...] = ("",)
    arguments: Arguments = Arguments()
    before_id: str = ""
    """If set, an id of nine letters and digits and a closing quote may follow the arguments."""
    close: str = ""
    without_arguments: str | None = None
    """What follows the name in a call with no arguments, if that is not `after_name` and `close`."""
    again: str | None = None
    """None where a reply holds one call at most."""
    last: str = ""
    leading: bool = False
    """The opening is ordinary text, so it counts only at the start of an answer."""


class Reasoning(Syntax):
    open: str
    close: str
    before_close: str = ""
    after_close: str = ""


class Speech(Syntax):
    calls: tuple[CallForm, ...]
    reasoning: Reasoning | None = None
    answer: str = ""
    """What the model writes before an answer."""
    after_answer: str = ""
    silent: tuple[str, ...] = ()
    """Framing that is no part of an answer."""
    header: tuple[str, ...] = ()
    """A pair of markers. Whatever stands between them is framing too."""
    reasons_anywhere: bool = False
    """Reasoning may also open after some of the answer."""


class Prompted(Value):
    """Calls for a model whose template knows none. The three texts are given as file names."""

    instructions: str
    results: str
    decline: str
    confidence: float = Field(0.5, gt=0, lt=1)
    """How sure of a call the model must be, against answering in words, for a call to be its likeliest choice."""


class Size(Value):
    """What the makers advise for some sizes of a family's models."""

    billions: tuple[float, float]
    """The least and the most parameters."""
    sampling: Sampling
    reasons: bool
    """If not, it reasons only where its `reasoning_tokens` or a client's effort asks for that."""


class Architecture(Value):
    """What one line of a family's models needs beyond the others."""

    profile: str | None = None
    thoughts_in_text: bool = False
    """Its template has no place for a past thought, so that is written before the text of its reply."""


class Family(Value):
    name: str
    introduction: str | None = None
    """Tells a model that learnt prompted calls: what its template says of it when there is no system message."""
    profile: str = "standard"
    architectures: dict[str, Architecture] = Field(default_factory=dict)
    sampling: Sampling
    speech: Speech
    text_beside_calls: bool = True
    """False where the template can place such text only as reasoning."""
    prompted: Prompted | None = None
    sizes: tuple[Size, ...] = ()

    def advice_for(self, parameters: int) -> Size:
        fitting = (size for size in self.sizes if size.billions[0] <= parameters / 1e9 <= size.billions[1])
        return next(fitting, Size(billions=(0, 0), sampling=self.sampling, reasons=True))


@cache
def families() -> tuple[Family, ...]:
    files = (file for file in FAMILIES.iterdir() if file.name.endswith(".toml"))
    found = (parse_toml(Family, file.read_bytes(), file.name) for file in files)
    return tuple(sorted(found, key=lambda family: family.name))


@cache
def shipped_text(name: str) -> str:
    return (FAMILIES / name).read_text(encoding="utf-8").removesuffix("\n")


def named(name: str) -> Family:
    for family in families():
        if family.name == name:
            return family
    raise UsageError(f"there is no dialect {name!r}; choose from {', '.join(f.name for f in families())}")


S = TypeVar("S", bound=Syntax)


def respell(syntax: S, spell: Callable[[str], str]) -> S:
    def change(part: Any) -> Any:
        if isinstance(part, Syntax):
            return respell(part, spell)
        if isinstance(part, tuple):
            return tuple(map(change, part))
        return spell(part) if isinstance(part, str) else part

    return syntax.model_copy(update={name: change(part) for name, part in syntax})


def strings_in(part: object) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, Syntax):
        yield from strings_in(tuple(vars(part).values()))
    elif isinstance(part, tuple):
        for inner in part:
            yield from strings_in(inner)
