"""The data folders that ship inside the package."""

from importlib.resources import files
from importlib.resources.abc import Traversable

MODELS: Traversable = files("appliance") / "data" / "models"
SANDBOX: Traversable = files("appliance") / "data" / "sandbox"
