"""Work on a laptop's folder: the box keeps a mirror of it, and the laptop carries out each apply and undo."""

from typing import Annotated, Literal

from pydantic import Field

from appliance.core.value import Value

AWAITS_LAPTOP = "laptop"
"""The `reason_code` of a run whose apply or undo has been asked for, and not yet carried out."""
MOST_MIRRORED = 200_000
"""Files, links and folders in one mirror."""

MirrorName = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Row = tuple[
    Literal["file", "link", "folder"],
    Annotated[int, Field(ge=0, le=0o777)],
    str,
    Annotated[int, Field(ge=0, lt=2**62)],
    Annotated[int, Field(gt=-(2**62), lt=2**63)],
]
"""A path's kind, its mode, its digest or target, its size and its date."""
WireEdit = tuple[Row | None, Row | None, bool, str | None, bool]
"""What was at a path and what should be, whether that is a conflict, its source, and whether it is only renamed."""


class LaptopFolder(Value):
    """Where a run's changes belong, when its workspace is only a mirror."""

    mirror: MirrorName
    folder: str
    """Its path on the laptop, for people to read. The laptop goes by its own records."""
    key: str


class Mirror(Value):
    name: MirrorName
    folder: str
    files: int
    bytes: int
    used: float


class CompareRequest(Value):
    sums: Annotated[tuple[Annotated[str, Field(max_length=64)], ...], Field(min_length=256, max_length=256)]
    """One for each group of paths. They show where the two sides differ, and give away no name."""


class Comparison(Value):
    groups: tuple[int, ...]
    """Those whose sums differ."""
    rows: dict[str, Row]
    """All that the mirror has in them."""
    exists: bool
    secrets: tuple[str, ...]
    most_bytes: int
    undo_days: float
    undo_mb: int
    awaited: tuple[str, ...]
    """The runs in this folder that wait for the laptop."""


class MirrorUpdate(Value):
    folder: str = Field(min_length=1, max_length=4096)
    rows: dict[str, Row] = Field(max_length=MOST_MIRRORED, fail_fast=True)
    removed: tuple[str, ...] = Field(max_length=MOST_MIRRORED, fail_fast=True)


class Missing(Value):
    held: dict[str, Annotated[int, Field(ge=0)]]
    """For each content that has yet to be sent, how many of its bytes have arrived. If empty, the update was made."""


class Errand(Value):
    """An apply or undo for the laptop to carry out, as the run's log holds it."""

    action: Literal["apply", "undo"]
    snapshot: int
    paths: tuple[str, ...] | None = None
    """Those of all the edits that it takes. None is every one."""
    status: Literal["waiting", "done", "failed", "cancelled"]
    reason: str | None
    code: str | None
    """With `status` and `reason`, how the run stood before."""
    finished: bool = False
    """The run is done once nothing is left staged."""


class Orders(Value):
    """An errand, as the laptop gets it."""

    id: int
    action: Literal["apply", "undo"]
    edits: dict[str, WireEdit]
    digests: dict[str, str] = Field(default_factory=dict, exclude_if=lambda digests: not digests)
    """Of the files that only move, by their new paths, where the box knows them."""
    paths: tuple[str, ...] | None = Field(None, exclude_if=lambda paths: paths is None)
    """For an undo of a part."""


class ErrandReport(Value):
    id: int
    refusal: str | None = Field(None, max_length=20_000)
    """Why nothing was changed."""
