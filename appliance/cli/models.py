"""`appliance models`: list, pull, import, use and remove. These work on the box's files, with the daemon up or down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from appliance.cli.fit import fit
from appliance.cli.output import JsonFlag, emit, interactive, note, safe, say, table
from appliance.cli.progress_bars import Bars
from appliance.core.config.home import Home
from appliance.core.errors import ModelError, NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.core.config.schema import Config

app = typer.Typer(help="List, download, import, choose and remove models.", no_args_is_help=True)

Name = Annotated[str | None, typer.Option("--name", help="The model's name in config.toml.")]
Context = Annotated[
    int | None, typer.Option(min=256, max=2**22, help="The window in tokens. By default what the hardware suits.")
]
Default = Annotated[bool, typer.Option("--default", help="Make it the default model.")]


@app.command("list")
def list_models(as_json: JsonFlag = False) -> None:
    """Show the configured models, and the catalog. On a laptop, show the box's models."""
    from appliance.cli.connect import on_box

    if not (on_box() or Home.find().config_file.exists()):
        _list_from_afar(as_json)
        return
    from appliance.inference.catalog import config_file
    from appliance.inference.catalog.entries import shipped_catalog

    home = Home.find()
    config = config_file.load(home)
    default = config.usual_model
    files = _weights(home, config)
    models = [
        {
            "name": name,
            "default": name == default,
            "context": model.context,
            "url": model.url,
            "path": model.path and str(files[name]),
            "present": model.path and files[name].is_file(),
        }
        for name, model in config.models.items()
    ]
    catalog = [
        {"name": name, **entry.model_dump(), "pulled": entry.path(home.models).is_file()}
        for name, entry in shipped_catalog().models.items()
    ]
    if as_json:
        emit({"models": models, "catalog": catalog})
        return
    if models:
        table(["MODEL", "CONTEXT", "WHERE"], map(_model_row, models))
    else:
        say("No model is configured yet; `appliance init` picks one.")
    say("")
    table(["CATALOG", "SIZE", "TESTED", "PULLED", "REPOSITORY"], map(_catalog_row, catalog))


def _model_row(model: dict[str, Any]) -> list[object]:
    where = model["url"] or (model["path"] if model["present"] else f"{model['path']} (missing)")
    return [f"{model['name']} (default)" if model["default"] else model["name"], model["context"], where]


def _catalog_row(entry: dict[str, Any]) -> list[object]:
    tested, pulled = ("yes" if entry[key] else "no" for key in ("tested", "pulled"))
    return [entry["name"], f"{entry['size_gb']:g} GB", tested, pulled, entry["repository"]]


def _list_from_afar(as_json: bool) -> None:
    from appliance.client import Client

    with Client() as client:
        models = [{name: model[name] for name in ("name", "context", "kind")} for model in client.status()["models"]]
    if as_json:
        emit({"models": models, "catalog": []})
    else:
        table(["MODEL", "CONTEXT", "KIND"], [list(model.values()) for model in models])
        note(f"These are the models of the box at {client.url}. To see the catalog, type this on the box.")


@app.command()
def pull(
    entry: Annotated[
        str, typer.Argument(metavar="NAME", help="An entry of the catalog, `speech`, or an embedder as owner/model.")
    ],
    name: Name = None,
    context: Context = None,
    default: Default = False,
    as_json: JsonFlag = False,
) -> None:
    """Download and verify a model of the catalog, for speech or for search. An interrupted pull resumes."""
    from appliance.inference.catalog import config_file, library
    from appliance.inference.catalog.entries import shipped_catalog
    from appliance.inference.catalog.hub import REPOSITORY, Hub

    home, catalog = Home.find(), shipped_catalog()
    if entry == "speech":
        from appliance.cli.speech import pull_speech

        return pull_speech(home, as_json)
    if REPOSITORY.fullmatch(entry) and entry.lower() not in {e.repository.lower() for e in catalog.models.values()}:
        return _pull_encoder(home, entry, as_json)
    found = catalog.find(entry)
    config = config_file.load(home)
    target = catalog.models[found].path(home.models)
    using = [each for each, file in _weights(home, config).items() if file == target]
    name = library.check_name(name or next(iter(using), found))
    if name not in using:
        config_file.check_free(config, name)
    path, projector = library.pull_with_projector(home, catalog.models[found], Hub.from_environment(), Bars())
    if name in using:
        settings: dict[str, object] = {"context": context} if context else {}
        if projector and not config.models[name].projector:
            settings["projector"] = config_file.as_written(home, projector)
        config_file.adjust(home, name, settings, default)
    else:
        _register(home, name, path, projector, context, default)
    return _report(home, config_file.load(home), name, as_json)


def _pull_encoder(home: Home, name: str, as_json: bool) -> None:
    from appliance.inference.catalog.encoder_files import pull_encoder
    from appliance.inference.catalog.hub import Hub
    from appliance.knowledge.embedding.encoders import known, pulled_folder

    pull_encoder(name, folder := pulled_folder(home, name), Hub.from_environment(), Bars())
    if name not in known().defaults:
        note("To use it, name it in config.toml under [embedding], as `model` or `reranker`.")
    note("A daemon that is running sees it after a restart.")
    if as_json:
        emit({"name": name, "path": str(folder)})
    else:
        say(f"{name}: {folder}")


@app.command("import")
def import_model(
    source: Annotated[str, typer.Argument(help="A GGUF file, a folder of safetensors, or a hub name (owner/model).")],
    name: Name = None,
    quantise: Annotated[
        str | None,
        typer.Option("--quantise", "--quantize", help="Such as Q4_K_M (the default), Q8_0 (for tiny models) or F16."),
    ] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Use a GGUF file where it is, without a copy.")] = False,
    projector: Annotated[
        Path | None, typer.Option(help="Its `mmproj` file, for images. One on the hub comes along by itself.")
    ] = None,
    context: Context = None,
    default: Default = False,
    as_json: JsonFlag = False,
) -> None:
    """Add any GGUF to config.toml, or convert and quantise Llama-architecture safetensors."""
    from appliance.inference.catalog import config_file, library
    from appliance.inference.catalog.hub import Hub
    from appliance.inference.catalog.quantise import quantisation

    home = Home.find()
    name = library.check_name(name or library.name_for(source))
    kind = quantisation(quantise) if quantise else None
    config_file.check_free(config_file.load(home), name)
    if projector:
        library.check_projector(projector := projector.expanduser().absolute())
    hub = Hub.from_environment()
    path = library.bring(home, source, name, kind, in_place, hub, Bars())
    if projector:
        projector = library.bring_projector(home, projector, name, in_place, Bars())
    elif repository := library.repository_of(source):
        projector = library.pull_projector(home, repository, None, hub, Bars())
    _register(home, name, path, projector, context, default, in_place)
    _report(home, config_file.load(home), name, as_json)


@app.command()
def use(name: Annotated[str, typer.Argument(help="A configured model or route.")]) -> None:
    """Make a model the default. A running daemon takes it for the next request."""
    from appliance.inference.catalog import config_file
    from appliance.inference.engine.setups import check_as_default

    home = Home.find()
    config = config_file.load(home)
    _check_known(name, [*config.models, *config.routes])
    check_as_default(home, config, name)
    config_file.adjust(home, name, {}, default=True)
    say(f"{name} is the default model.")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="A configured model.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Take a model out of config.toml, and delete the files that were pulled or copied for it."""
    from appliance.inference.catalog import config_file, removal

    home = Home.find()
    config = config_file.load(home)
    _check_known(name, list(config.models))
    files = removal.own_files(home, config, name)
    if not yes:
        deleting = f"delete {', '.join(map(str, files))}" if files else "delete no file"
        if not interactive():
            raise UsageError(f"add --yes to remove {name} and {deleting}")
        typer.confirm(safe(f"Remove {name}, and {deleting}?"), abort=True, err=True)
    size = sum(file.lstat().st_size for file in files)
    config_file.remove_model(home, name)
    removal.delete(home, files)
    say(f"Removed {name}, and freed {size / 1e9:.1f} GB." if files else f"Removed {name}. No file was deleted.")
    left = config_file.load(home)
    if name == config.model_or_default(None) and left.models:
        say(f"{next(iter(left.models))} is now the default model.")


app.command()(fit)


def _check_known(name: str, known: list[str]) -> None:
    if name not in known:
        choices = f"choose from {', '.join(known)}" if known else "none is configured"
        raise NotFoundError(f"config.toml has no model {name[:80]!r}; {choices}")


def _register(
    home: Home,
    name: str,
    path: Path,
    projector: Path | None,
    context: int | None,
    default: bool,
    in_place: bool = False,
) -> None:
    from appliance.core.config.models import ModelConfig
    from appliance.inference.catalog import config_file
    from appliance.inference.catalog.entries import context_for
    from appliance.inference.catalog.hardware import detect
    from appliance.inference.engine.setups import setup_for

    model = ModelConfig(path=path, projector=projector)
    try:
        context = context or context_for(setup_for(home, config_file.load(home), model), detect())
    except ModelError as error:
        # The files are here by now, and a later llama.cpp may well load them.
        note(f"Its context is left at {model.context}, and it may not run: {error}", "yellow")
    config_file.register(home, name, path, context or model.context, default, projector, in_place)
    note(f"Added {name} to {home.config_file}.")


def _report(home: Home, config: "Config", name: str, as_json: bool) -> None:
    model, path = config.models[name], _weights(home, config)[name]
    if as_json:
        emit({"name": name, "path": str(path), "context": model.context})
    else:
        say(f"{name}: {path}, with a context of {model.context} tokens")


def _weights(home: Home, config: "Config") -> dict[str, Path]:
    """The file of each model that runs on this box."""
    return {name: home.data / model.path.expanduser() for name, model in config.models.items() if model.path}
