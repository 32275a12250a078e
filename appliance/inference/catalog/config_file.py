"""Changing config.toml, leaving the owner's comments, order and line ends as they are."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit import TOMLDocument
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

    def add(document: TOMLDocument, config: Config) -> str:
        check_free(config, name)
        if default or not config.models:
            document["default_model"] = name
        if isinstance(models := document.get("models"), InlineTable):
            models[name] = settings
            return tomlkit.dumps(document)
        # At the very end: tomlkit would put it after the last model, and so part the next table from its comment.
        return f"{tomlkit.dumps(document).rstrip()}\n\n{tomlkit.dumps({'models': {name: settings}})}".lstrip("\n")

    _edit(home, add)


def adjust(home: Home, name: str, settings: Mapping[str, object], default: bool = False) -> None:
    """Set these keys of a model."""

    def change(document: Any, config: Config) -> str:
        for key, value in settings.items():
            document["models"][name][key] = value
        if default:
            document["default_model"] = name
        return tomlkit.dumps(document)

    if settings or default:
        _edit(home, change)


def remove_model(home: Home, name: str) -> None:
    def remove(document: Any, config: Config) -> str:
        del document["models"][name]
        if config.default_model == name:
            del document["default_model"]
        return tomlkit.dumps(document)

    try:
        _edit(home, remove)
    except UsageError as error:
        raise UsageError(f"{name} is not removed, since the rest of the file would then be wrong: {error}") from None


def add_workspace(home: Home, name: str, folder: Path) -> None:
    def add(document: Any, config: Config) -> str:
        if name in config.workspaces:
            raise UsageError(f"config.toml already has a workspace named {name!r}, at {config.workspaces[name]}")
        document.setdefault("workspaces", tomlkit.table())[name] = str(folder)
        return tomlkit.dumps(document)

    # A run's workspace is a name or a path, and a name must never read as a path.
    if not name.strip(". ") or "/" in name or not name.isprintable():
        raise UsageError(f"{name!r} cannot be a workspace's name; use a word such as `notes`")
    _edit(home, add)


def remove_workspace(home: Home, name: str) -> None:
    def remove(document: Any, config: Config) -> str:
        if name not in config.workspaces:
            raise NotFoundError(f"config.toml has no workspace {name!r}; `appliance workspaces list` shows them")
        del document["workspaces"][name]
        # A later workspace of the same name must not be theirs by accident.
        for person in document.get("people", {}).values():
            if name in person.get("workspaces", ()):
                person["workspaces"] = [other for other in person["workspaces"] if other != name]
        return tomlkit.dumps(document)

    _edit(home, remove)


def add_collection(home: Home, name: str, collection: CollectionConfig) -> None:
    def add(document: Any, config: Config) -> str:
        if (earlier := config.collections.get(name)) and earlier.path != collection.path:
            raise UsageError(f"there is already a collection named {name!r}, at {earlier.path}; remove it first")
        settings = collection.model_dump(mode="json", exclude_defaults=True)
        if earlier:  # What is not given anew, such as its fields, stays.
            table = document["collections"][name]
            for key in {"include", "exclude"} & table.keys() - settings.keys():
                del table[key]
            table.update(settings)
            return tomlkit.dumps(document)
        document.setdefault("collections", tomlkit.table(is_super_table=True))[name] = settings
        return tomlkit.dumps(document)

    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"{name[:80]!r} cannot be a collection's name; use a word such as `papers`")
    _edit(home, add)


def remove_collection(home: Home, name: str) -> None:
    def remove(document: Any, config: Config) -> str:
        if name in config.collections:
            del document["collections"][name]
        return tomlkit.dumps(document)

    _edit(home, remove)


def add_person(home: Home, name: str, lists: Mapping[str, Sequence[str]]) -> None:
    def add(document: Any, config: Config) -> str:
        if same := [other for other in config.people if other.casefold() == name.casefold()]:
            raise UsageError(f"there is already a person named {same[0]}; `appliance people give` gives them more")
        settings = {key: list(dict.fromkeys(names)) for key, names in lists.items()}
        document.setdefault("people", tomlkit.table(is_super_table=True))[name] = settings
        return tomlkit.dumps(document)

    try:
        check_person_name(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    _edit(home, add)


def change_person(home: Home, name: str, lists: Mapping[str, Sequence[str]]) -> None:
    def change(document: Any, config: Config) -> str:
        for key, names in lists.items():
            document["people"][name][key] = list(dict.fromkeys(names))
        return tomlkit.dumps(document)

    _edit(home, change)


def remove_person(home: Home, name: str) -> None:
    def remove(document: Any, config: Config) -> str:
        if name in config.people:
            del document["people"][name]
        return tomlkit.dumps(document)

    _edit(home, remove)


def _edit(home: Home, change: Callable[[TOMLDocument, Config], str]) -> None:
    """The result is checked as the daemon would check it, before it replaces anything."""
    source = str(home.config_file)
    with locked(home.config):
        content = read(home)
        config, text = parse_toml(Config, content, source), decode(content, source)
        try:
            # tomlkit would add a key to a last line that has no line end.
            lines = text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else ""
            changed = change(tomlkit.parse(lines), config)
            edited = changed.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        except (TOMLKitError, UnicodeEncodeError) as error:
            raise UsageError(f"{source} cannot be changed: {error}") from None
        parse_toml(Config, edited, source)
        save(home.config_file, (codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b"") + edited)
