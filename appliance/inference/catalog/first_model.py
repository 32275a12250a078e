"""A new box's first model: the best for its hardware that can be had."""

import asyncio

from appliance.core.config.home import Home
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ApplianceError
from appliance.inference.catalog import config_file, library
from appliance.inference.catalog.entries import Catalog, Entry, context_for
from appliance.inference.catalog.hardware import Hardware
from appliance.inference.catalog.hub import Hub
from appliance.inference.catalog.progress import Progress
from appliance.inference.catalog.trial import Trial, try_model
from appliance.inference.engine.setups import setup_for

NAME = "main"


def install_first_model(
    home: Home, catalog: Catalog, wanted: str | None, hardware: Hardware, hub: Hub, progress: Progress
) -> tuple[str, Trial]:
    """Return the entry used. config.toml is written only once the model has run, and one asked for is never swapped."""
    names = [catalog.find(wanted)] if wanted else catalog.choices(hardware)
    progress.note(f"This box has {hardware}.")
    for name in names:
        progress.note(f"Getting {name} (about {catalog.models[name].size_gb:g} GB).")
        try:
            model, trial = _get_and_try(home, catalog.models[name], hardware, hub, progress)
            break
        except ApplianceError as error:
            if name == names[-1]:
                raise
            progress.note(f"{name} cannot be had: {error}")
    if name != names[0]:
        progress.note(f"Using {name} instead, a weaker model. To try again: appliance models pull {names[0]} --default")
    # Two first starts at once both get here, and the second has nothing left to write.
    if NAME not in config_file.load(home).models:
        assert model.path
        config_file.register(home, NAME, model.path, model.context, projector=model.projector)
    return name, trial


def _get_and_try(
    home: Home, entry: Entry, hardware: Hardware, hub: Hub, progress: Progress
) -> tuple[ModelConfig, Trial]:
    config = config_file.load(home)
    path, projector = library.pull_with_projector(home, entry, hub, progress)
    model = ModelConfig(path=path, projector=projector)
    model = model.model_copy(update={"context": context_for(setup_for(home, config, model), hardware)})
    progress.note("Loading the model, and asking it for one tool call.")
    return model, asyncio.run(try_model(home, config.model_copy(update={"models": {NAME: model}}), NAME))
