"""fastmcp reads these as it is imported."""

import os


def keep_offline() -> None:
    """Otherwise it asks PyPI for updates, and takes settings from any .env in the current folder."""
    os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off", FASTMCP_ENV_FILE=os.devnull)
    os.environ.setdefault("FASTMCP_LOG_LEVEL", "CRITICAL")
