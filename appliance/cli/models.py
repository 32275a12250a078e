"""`appliance models`: list, pull and import. These work on the box's files, with the daemon up or down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say, table
from appliance.cli.progress_bars import Bars
from appliance.core.config.home import Home

if TYPE_CHECKING:
    from appliance.core.config.schema import Config

app = typer.Typer(help="List, download and import models.", no_args_is_help=True)

Name = Annotated[str | None, typer.Option("--name", help="The model's name in config.toml.")]
Context = Annotated[
    int | None, typer.Option(min=256, max=2**22, help="The window in tokens. By default what the hardware suits.")
]
Default = Annotated[bool, typer.Option("--default", help="Make it the default model.")]


@app.command("list")
def list_models(as_json: JsonFlag = False) -> None:
    """Show the configured models, and the catalog."""
    from appliance.inference.catalog import config_file
    from appliance.inference.catalog.entries import shipped_catalog

    home = Home.find()
    config = config_file.load(home)
    default = config.default_model or next(iter(config.models), None)
    models = [
        {
            "name": name,
            "default": name == default,
            "context": model.context,
            "url": model.url,
            "path": model.path and str(home.data / model.path),
            "present": model.path and (home.data / model.path).is_file(),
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
        table(
            ["MODEL", "CONTEXT", "WHERE"],
            [
                (
                    f"{model['name']} (default)" if model["default"] else model["name"],
                    model["context"],
                    model["url"] or (model["path"] if model["present"] else f"{model['path']} (missing)"),
                )
                for model in models
            ],
        )
    else:
        say("No model is configured yet; `appliance init` picks one.")
    say("")
    table(
        ["CATALOG", "SIZE", "TESTED", "PULLED", "REPOSITORY"],
        [
            (each["name"], f"{each['size_gb']:g} GB", _yes(each["tested"]), _yes(each["pulled"]), each["repository"])
            for each in catalog
        ],
    )


@app.command()
def pull(
    entry: Annotated[
        str, typer.Argument(metavar="NAME", help="An entry of the catalog, or an embedder as owner/model.")
    ],
    name: Name = None,
    context: Context = None,
    default: Default = False,
    as_json: JsonFlag = False,
) -> None:
    """Download and verify a model of the catalog, an embedder or a reranker. An interrupted pull resumes."""
    from appliance.inference.catalog import config_file, library
    from appliance.inference.catalog.entries import shipped_catalog
    from appliance.inference.catalog.hub import REPOSITORY, Hub

    home, catalog = Home.find(), shipped_catalog()
    if REPOSITORY.fullmatch(entry) and entry.lower() not in {e.repository.lower() for e in catalog.models.values()}:
        return _pull_encoder(home, entry, as_json)
    found = catalog.find(entry)
    config = config_file.load(home)
    target = catalog.models[found].path(home.models)
    using = [each for each, model in config.models.items() if model.path and home.data / model.path == target]
    name = library.check_name(name or next(iter(using), found))
    if name not in using:
        config_file.check_free(config, name)
    path = library.pull(home, catalog.models[found], Hub.from_environment(), Bars())
    if name in using:
        config_file.adjust(home, name, context, default)
        _report(home, config_file.load(home), name, as_json)
    else:
        _register(home, name, path, context, default, as_json)
    return None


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
    path = library.bring(home, source, name, kind, in_place, Hub.from_environment(), Bars())
    _register(home, name, path, context, default, as_json)


def _register(home: Home, name: str, path: Path, context: int | None, default: bool, as_json: bool) -> None:
    from appliance.inference.catalog import config_file
    from appliance.inference.catalog.entries import context_for
    from appliance.inference.catalog.hardware import detect

    config_file.register(home, name, path, context or context_for(path, detect()), default)
    note(f"Added {name} to {home.config_file}.")
    _report(home, config_file.load(home), name, as_json)


def _report(home: Home, config: "Config", name: str, as_json: bool) -> None:
    model = config.models[name]
    path = home.data / (model.path or "")
    if as_json:
        emit({"name": name, "path": str(path), "context": model.context})
    else:
        say(f"{name}: {path}, with a context of {model.context} tokens")


def _yes(flag: object) -> str:
    return "yes" if flag else "no"
