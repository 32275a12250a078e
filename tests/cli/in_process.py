"""A command without a process of its own, for tests that are not about its start or its one line of error."""

from contextlib import chdir

from typer.testing import CliRunner

from appliance.cli.main import app


def command(box, *arguments, given="", env=None):
    """An `ApplianceError` is raised, where the program would print it."""
    environment = {"APPLIANCE_HOME": str(box.home.data), "APPLIANCE_URL": None, "APPLIANCE_KEY": None} | (env or {})
    with chdir(box.workspace):
        return CliRunner().invoke(app, list(map(str, arguments)), given, environment, catch_exceptions=False)
