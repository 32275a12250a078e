"""Skills in the Agent Skills format: a folder for each, with a SKILL.md."""

import re
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

import yaml

from appliance.core.errors import UsageError
from appliance.core.formats import front_matter
from appliance.core.formats.parsing import decode
from appliance.core.io.files import read_small
from appliance.core.knowledge import Skill
from appliance.core.rights import OWNERS, Rights
from appliance.core.value import JsonObject

MOST_SKILLS = 500
_NAME = re.compile(r"\w[\w .-]{0,63}")
_MOST_DESCRIPTION = 1024


def read_skills(folder: Path) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and a line for each that cannot be used. One bad skill stops no other."""
    skills: dict[str, Skill] = {}
    problems = []
    for file in sorted(folder.glob("[!.]*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
        try:
            status = file.stat()
            if not S_ISREG(status.st_mode):
                raise UsageError(f"{file}: it is not a file")
            skill = _read(file, file.parent.resolve(), (status.st_ino, status.st_size, status.st_ctime_ns))
            if skill.name in skills:
                raise UsageError(f"{file}: another skill is already named {skill.name}")
            if len(skills) >= MOST_SKILLS:
                raise UsageError(f"{file}: only the first {MOST_SKILLS} skills are used")
            skills[skill.name] = skill
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except UsageError as error:
            problems.append(str(error))
    return skills, problems


def list_skills(folder: Path, rights: Rights = OWNERS) -> JsonObject:
    found, problems = read_skills(folder)
    rows = [skill.model_dump(mode="json", exclude={"instructions"}) for skill in rights.only("skills", found).values()]
    return {"skills": rows, "problems": problems if rights.person is None else []}


@lru_cache(maxsize=2 * MOST_SKILLS)
def _read(file: Path, folder: Path, _version: object) -> Skill:
    text = decode(read_small(file), str(file))
    # Many published skills have a colon in a plain description, which YAML forbids and other agents accept.
    quoted = re.sub(r"(?m)^description: +([^\s\"'|>].*: .*?)\s*$(?!\n +\S)", r"description: >-\n  \1", text, count=1)
    fields, body = front_matter.parse(quoted.encode(), str(file), yaml.BaseLoader)
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError(f"{file}: `name` must be up to 64 letters, digits and dashes")
    if not isinstance(description, str) or not description.strip():
        raise UsageError(f"{file}: the front matter needs a `description`, which says when to use the skill")
    description = " ".join(description.split())[:_MOST_DESCRIPTION]
    return Skill(name=name, description=description, folder=folder, instructions=body)
