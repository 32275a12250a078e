"""The data folders that ship inside the package."""

from importlib.resources import files
from importlib.resources.abc import Traversable

MODELS: Traversable = files("appliance") / "data" / "models"
SYSTEMD: Traversable = files("appliance") / "data" / "systemd"
SANDBOX: Traversable = files("appliance") / "data" / "sandbox"
