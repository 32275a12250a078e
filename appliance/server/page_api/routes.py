"""All of the page's routes."""

from fastapi import APIRouter

from appliance.knowledge.library import Library
from appliance.runs.service import Runs
from appliance.server.page_api.box import Diagnose, box_routes
from appliance.server.page_api.collections import collection_routes
from appliance.server.page_api.history import history_routes
from appliance.server.page_api.labels import Labels, label_routes
from appliance.server.page_api.live import live_routes
from appliance.server.page_api.originals import original_routes
from appliance.server.page_api.photos import photo_routes
from appliance.server.page_api.review import review_routes
from appliance.store.keys import Keys
from appliance.store.writer import Writer


def page_routes(keys: Keys, writer: Writer, runs: Runs, library: Library, diagnose: Diagnose) -> list[APIRouter]:
    labels = Labels(runs, writer)
    return [
        live_routes(runs, labels),
        label_routes(runs, labels),
        history_routes(runs, library),
        review_routes(runs, library.reader),
        photo_routes(runs, library.reader),
        collection_routes(library),
        original_routes(runs.services.home, library),
        box_routes(runs.services, keys, writer, diagnose),
    ]
