"""Everything that a run's commands see, apart from the workspace's own contents."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.changes.edits import Edits, ancestors, buried
from appliance.changes.fs import kind_of, lstat, trail
from appliance.core.config.home import Home
from appliance.core.errors import SandboxError, UsageError
from appliance.core.stage import INPUTS, SKILLS, Access
from appliance.sandbox.mounts.arguments import OUTPUTS, PROGRAMS, Layout, Mount, read_only
from appliance.sandbox.mounts.git_files import REPOSITORY_PARTS, obeyed_by_git, repository_of_worktree
from appliance.sandbox.mounts.host import default_python, interpreters, system_mounts, time_zone
from appliance.sandbox.mounts.masks import Findings, Survey
from appliance.sandbox.mounts.path_policy import HIDDEN, RUN_BY_HOST, Rules, homes_under_usr, own_folders, usable_folder

MAX_MASKS = 1000
_MOST_LOCKS = 200
"""Each mount slows every command. Past this many, changes to protected paths are taken back instead."""


@dataclass(frozen=True)
class Sight:
    """The host as it was just before a command."""

    staged: Edits
    masked: dict[str, bool]
    locked: dict[str, bool]
    other_masks: dict[Path, bool]
    barred: dict[str, str]
    """Paths that may not be changed for reasons that no pattern shows, each with its reason."""


class MountPlan:
    def __init__(
        self, workspace: Path, access: Access, home: Home, programs: Sequence[Path | str], outputs: Path
    ) -> None:
        self.access = access
        self.rules = Rules(workspace, access, home, programs)
        self._workspace, self._home, self._outputs = workspace, home, outputs
        self.was_sent = not {home.scratch.resolve(), home.mirrors.resolve()}.isdisjoint(workspace.parents)
        """The workspace is no folder of the owner's on the box: a client filled it."""
        self._own_survey = Survey(self.rules)
        self._surveys: list[Survey] = []
        self._skills: dict[str, Survey] = {}

    def check(self) -> list[Path]:
        """The further folders to mount. Raises if one of them, or the Python environment, is unusable."""
        if self.access.python and not (self.access.python / "pyvenv.cfg").is_file():
            raise UsageError(f"{self.access.python} is not a Python environment; make one with `appliance env add`")
        folders = {usable_folder(folder, self._home, "folder") for folder in self.access.folders}
        return sorted(folder for folder in folders if not folder.is_relative_to(self._workspace))

    def forget(self) -> None:
        self._own_survey, self._surveys, self._skills = Survey(self.rules), [], {}

    def look(self, staged: Edits) -> Sight:
        if not self._surveys:
            further = [Survey(self._reading(folder), skip=self._workspace) for folder in self.check()]
            self._surveys = [self._own_survey, *further]
            self._skills = {name: Survey(self._reading(folder)) for name, folder in self.access.skills.items()}
        found = {survey.rules.root: survey.look() for survey in self._surveys}
        masks = _masks(found) | dict.fromkeys(homes_under_usr(self._home), True) | self._masks_in_skills()
        inside = _outermost({path: folder for path, folder in masks.items() if self._workspace in path.parents})
        others = _outermost({path: folder for path, folder in masks.items() if self._workspace not in path.parents})
        masked = {str(path.relative_to(self._workspace)): folder for path, folder in inside.items()}
        if len(masks) > MAX_MASKS:
            raise SandboxError(
                f"{len(masks)} paths would have to be masked, and the limit is {MAX_MASKS}; hide whole folders instead"
            )
        led_to = self._led_to(found[self._workspace])
        barred = led_to | dict.fromkeys(masked, HIDDEN)
        staged, _ = self.rules.admit(staged, barred)
        masked = {path: folder for path, folder in masked.items() if not buried(path, staged)}
        locked = {
            path: folder
            for path, folder in (found[self._workspace].locked | self._mountable(led_to)).items()
            if not buried(path, staged) and masked.keys().isdisjoint((path, *ancestors(path)))
        }
        shallowest = sorted(locked, key=lambda path: (path.count("/"), not locked[path], path))[:_MOST_LOCKS]
        return Sight(staged, masked, {path: locked[path] for path in shallowest}, others, barred)

    def barred(self) -> dict[str, str]:
        """As in a `Sight`, but from the workspace alone, since an apply needs none of the further folders."""
        findings = self._own_survey.look()
        return self._led_to(findings) | dict.fromkeys(findings.masked, HIDDEN)

    def watched_links(self) -> dict[str, str]:
        """What links such as `AGENTS.md` lead to, each with its link."""
        links = self._own_survey.look().watched_links
        return {end: link for link in links for end in self._way(self._workspace / link)}

    def foreign(self, sight: Sight, command: str) -> list[str]:
        """What belongs to another user or group, and may be changed."""
        paths = self._own_survey.foreign(command)
        return [path for path in paths if not self.rules.forbidden(path, False, sight.barred)]

    def _reading(self, folder: Path) -> Rules:
        """For a folder that a run can only read."""
        return Rules(folder, Access(hidden=self.access.hidden), self._home)

    def _masks_in_skills(self) -> dict[Path, bool]:
        masks: dict[Path, bool] = {}
        for name, survey in self._skills.items():
            with suppress(SandboxError):  # One skill that is closed to the sandbox must not stop every command.
                masks |= {Path(SKILLS, name, path): folder for path, folder in survey.look().masked.items()}
        return masks

    def _mountable(self, paths: Iterable[str]) -> dict[str, bool]:
        """Those that are there, are no links, and are not locked by their names already."""
        statuses = {path: lstat(self._workspace / path) for path in paths if not self.rules.forbidden(path, False)}
        kinds = {path: kind_of(status) for path, status in statuses.items() if status}
        return {path: kind == "folder" for path, kind in kinds.items() if kind != "link"}

    def _led_to(self, findings: Findings) -> dict[str, str]:
        """What protected names lead to in the workspace, and the links on the way there."""
        workspace = self._workspace
        gits = [workspace / path for path in findings.repositories]
        parts = [workspace / name for name in REPOSITORY_PARTS] if "" in findings.repositories else []
        above = [folder / ".git" for folder in workspace.parents if os.path.lexists(folder / ".git")]
        obeyed = [place for git in (*gits, *above) for place in obeyed_by_git(git)]
        leads = [*findings.leads, *((place, RUN_BY_HOST) for place in (*gits, *parts, *obeyed))]
        return {path: reason for way, reason in leads if reason != HIDDEN for path in self._way(way)}

    def _way(self, way: Path) -> list[str]:
        links, end = trail(way)
        steps = (path for path in (*links, end) if self._workspace in path.parents)
        return [path.relative_to(self._workspace).as_posix() for path in steps]

    def _repository(self) -> list[Mount]:
        """A linked worktree keeps its history elsewhere."""
        if not (paths := repository_of_worktree(self._workspace)):
            return []
        common, homes = paths[0].parent, own_folders(self._home)
        rules = self._reading(common)
        shown = (path for path in paths if homes.isdisjoint(path.parents) and not path.is_symlink())
        return [read_only(path) for path in shown if not rules.hidden(str(path.relative_to(common)), True)]

    def layout(self, sight: Sight, view: Sequence[Mount], *, lock: bool) -> Layout:
        """Every mount below the workspace lands on a path that no staged change can have turned into a link."""
        workspace = self._workspace
        folders = [survey.rules.root for survey in self._surveys[1:]]
        named = [self.access.python.resolve()] if self.access.python else []
        environments = [*named, *self._own_environment(sight.staged)]
        python, files = default_python()
        mounts = [*system_mounts(), *interpreters(environments, [workspace, *folders]), *python]
        mounts += [*self._repository(), *map(read_only, folders)]
        # A masked folder may hold the workspace, as the appliance's home holds scratch folders.
        holders = [path for path in sight.other_masks if workspace.is_relative_to(path)]
        around = {path: folder for path, folder in sight.other_masks.items() if path not in holders}
        mounts += [("--size", "4096", "--tmpfs", str(path)) for path in holders]
        mounts += view
        if lock:
            mounts += [("--ro-bind-try", str(workspace / path), str(workspace / path)) for path in sight.locked]
        mounts.append(("--ro-bind-try", str(self._outputs), OUTPUTS))
        mounts += [("--ro-bind-try", str(path), f"{SKILLS}/{name}") for name, path in self.access.skills.items()]
        mounts += [("--ro-bind-try", str(self.access.inputs), INPUTS)] if self.access.inputs else []
        environment = time_zone() | ({"VIRTUAL_ENV": str(environments[0])} if environments else {})
        return Layout(
            folder=workspace,
            mounts=mounts,
            masks=around | {workspace / path: folder for path, folder in sight.masked.items()},
            above_masks=[read_only(path) for path in named],
            path=[*(f"{path}/bin" for path in environments if ":" not in str(path)), PROGRAMS],
            environment=environment,
            files=files,
        )

    def _own_environment(self, staged: Edits) -> list[Path]:
        for name in (".venv", "venv"):
            marker = f"{name}/pyvenv.cfg"
            if staged[marker].after if marker in staged else os.path.isfile(self._workspace / marker):
                return [self._workspace / name]
        return []


def _masks(found: dict[Path, Findings]) -> dict[Path, bool]:
    masks = {root / path: folder for root, findings in found.items() for path, folder in findings.masked.items()}
    hidden_links = (way for findings in found.values() for way, reason in findings.leads if reason == HIDDEN)
    for target in (Path(os.path.realpath(link)) for link in hidden_links):
        if target not in found and any(root in target.parents for root in found) and os.path.exists(target):
            masks[target] = target.is_dir()
    return masks


def _outermost(masks: dict[Path, bool]) -> dict[Path, bool]:
    return {path: folder for path, folder in masks.items() if masks.keys().isdisjoint(path.parents)}
