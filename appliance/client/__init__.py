"""The Python API. What this module exports is kept stable; everything else in the package is internal."""

from appliance.client.connection import Client
from appliance.core.errors import ApplianceError
from appliance.core.events import Event
from appliance.core.knowledge import Found, IndexStatus, Passage, Source
from appliance.core.run import Run, RunSummary

__all__ = ["ApplianceError", "Client", "Event", "Found", "IndexStatus", "Passage", "Run", "RunSummary", "Source"]
