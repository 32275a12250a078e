"""Changing config.toml, leaving the owner's comments, order and line ends as they are."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig
from appliance.core.config.people import check_person_name
from appliance.core.config.schema import Config
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.formats.parsing import decode, parse_toml
from appliance.core.io.files import read_small, save
from appliance.inference.catalog.large_files import locked


def read(home: Home) -> bytes:
    try:
        return read_small(home.config_file)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UsageError(f"{home.config_file} cannot be read: {error.strerror}") from None


def load(home: Home) -> Config:
    return parse_toml(Config, read(home), str(home.config_file))


def check_free(config: Config, name: str) -> None:
    if name in config.models:
        raise UsageError(f"config.toml already has a model named {name!r}; choose another name with --name")


def as_written(home: Home, path: Path) -> str:
    """Relative, so that the home can move."""
    return str(path.relative_to(home.data) if path.is_relative_to(home.data) else path)


def register(
    home: Home,
    name: str,
    path: Path,
    context: int,
    default: bool = False,
    projector: Path | None = None,
    in_place: bool = False,
) -> None:
    """The first model also becomes the default. Paths in place are written in full, so removal spares them."""
    files = {key: file for key, file in (("path", path), ("projector", projector)) if file}
    written = {key: str(file) if in_place else as_written(home, file) for key, file in files.items()}
    settings = written | {"context": context}
    with _editing(home) as edit:
        check_free(edit.config, name)
        if default or not edit.config.models:
            edit.document["default_model"] = name
        if isinstance(models := edit.document.get("models"), InlineTable):
            models[name] = settings
        else:
            # tomlkit would put it after the last model, and so part the next table from its comment.
            edit.last_table = tomlkit.dumps({"models": {name: settings}})


def adjust(home: Home, name: str, settings: Mapping[str, object], default: bool = False) -> None:
    """Set these keys of a model."""
    if settings or default:
        with _editing(home) as edit:
            for key, value in settings.items():
                edit.document["models"][name][key] = value
            if default:
                edit.document["default_model"] = name


def remove_model(home: Home, name: str) -> None:
    try:
        with _editing(home) as edit:
            del edit.document["models"][name]
            if edit.config.default_model == name:
                del edit.document["default_model"]
    except UsageError as error:
        raise UsageError(f"{name} is not removed, since the rest of the file would then be wrong: {error}") from None


def add_workspace(home: Home, name: str, folder: Path) -> None:
    # A run's workspace is a name or a path, and a name must never read as a path.
    if not name.strip(". ") or "/" in name or not name.isprintable():
        raise UsageError(f"{name!r} cannot be a workspace's name; use a word such as `notes`")
    with _editing(home) as edit:
        if earlier := edit.config.workspaces.get(name):
            raise UsageError(f"config.toml already has a workspace named {name!r}, at {earlier}")
        edit.document.setdefault("workspaces", tomlkit.table())[name] = str(folder)


def remove_workspace(home: Home, name: str) -> None:
    with _editing(home) as edit:
        if name not in edit.config.workspaces:
            raise NotFoundError(f"config.toml has no workspace {name!r}; `appliance workspaces list` shows them")
        del edit.document["workspaces"][name]
        # A later workspace of the same name must not be theirs by accident.
        for person in edit.document.get("people", {}).values():
            if name in person.get("workspaces", ()):
                person["workspaces"] = [other for other in person["workspaces"] if other != name]


def add_collection(home: Home, name: str, collection: CollectionConfig) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"{name[:80]!r} cannot be a collection's name; use a word such as `papers`")
    with _editing(home) as edit:
        if (earlier := edit.config.collections.get(name)) and earlier.path != collection.path:
            raise UsageError(f"there is already a collection named {name!r}, at {earlier.path}; remove it first")
        settings = collection.model_dump(mode="json", exclude_defaults=True)
        if earlier:  # What is not given anew, such as its fields, stays.
            table = edit.document["collections"][name]
            for key in {"include", "exclude"} & table.keys() - settings.keys():
                del table[key]
            table.update(settings)
        else:
            edit.document.setdefault("collections", tomlkit.table(is_super_table=True))[name] = settings


def remove_collection(home: Home, name: str) -> None:
    with _editing(home) as edit:
        if name in edit.config.collections:
            del edit.document["collections"][name]


def add_person(home: Home, name: str, lists: Mapping[str, Sequence[str]]) -> None:
    try:
        check_person_name(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    with _editing(home) as edit:
        if same := [other for other in edit.config.people if other.casefold() == name.casefold()]:
            raise UsageError(f"there is already a person named {same[0]}; `appliance people give` gives them more")
        settings = {key: list(dict.fromkeys(names)) for key, names in lists.items()}
        edit.document.setdefault("people", tomlkit.table(is_super_table=True))[name] = settings


def change_person(home: Home, name: str, lists: Mapping[str, Sequence[str]]) -> None:
    with _editing(home) as edit:
        for key, names in lists.items():
            edit.document["people"][name][key] = list(dict.fromkeys(names))


def remove_person(home: Home, name: str) -> None:
    with _editing(home) as edit:
        if name in edit.config.people:
            del edit.document["people"][name]


@dataclass
class _Edit:
    config: Config
    """As it was."""
    document: Any
    last_table: str = ""
    """Text for the very end of the file."""


@contextmanager
def _editing(home: Home) -> Iterator[_Edit]:
    """The result is checked as the daemon would check it, before it replaces anything."""
    source = str(home.config_file)
    with locked(home.config):
        content = read(home)
        config, text = parse_toml(Config, content, source), decode(content, source)
        try:
            # tomlkit would add a key to a last line that has no line end.
            lines = text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else ""
            yield (edit := _Edit(config, tomlkit.parse(lines)))
            changed = tomlkit.dumps(edit.document)
            if edit.last_table:
                changed = f"{changed.rstrip()}\n\n{edit.last_table}".lstrip("\n")
            edited = changed.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        except (TOMLKitError, UnicodeEncodeError) as error:
            raise UsageError(f"{source} cannot be changed: {error}") from None
        parse_toml(Config, edited, source)
        save(home.config_file, (codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b"") + edited)
