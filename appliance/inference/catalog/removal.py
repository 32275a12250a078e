"""Which files go with a model when it is removed."""

from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.inference.engine.header import parts
from appliance.inference.engine.setups import files_of


def own_files(home: Home, config: Config, name: str) -> list[Path]:
    """Its weights and projector, if `pull` or `import` put them in the models folder and no other model uses them.

    Those commands write such a path relative to the data folder, and that of a file imported in place in full.
    """
    model = config.models[name]
    others = (files_of(home, other) for other_name, other in config.models.items() if other_name != name)
    in_use = {file.resolve() for files in others for file in files.values()}
    owned: list[Path] = []
    for written in (model.path, model.projector):
        if written is None or written.expanduser().is_absolute():
            continue
        file = home.data / written
        if file.parent.resolve().is_relative_to(home.models.resolve()) and file.resolve() not in in_use:
            owned += [part for part in map(file.with_name, parts(file.name)) if part.is_file()]
    return owned


def delete(home: Home, files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        if file.parent.resolve() != home.models.resolve() and not any(file.parent.iterdir()):
            file.parent.rmdir()
