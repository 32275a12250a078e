"""`appliance doctor`."""

import typer

from appliance.cli.connect import box_home
from appliance.cli.output import JsonFlag, emit, say


def doctor(as_json: JsonFlag = False) -> None:
    """Check the sandbox, config, models, folders, tasks and disk, and print the remedy for what is wrong."""
    home = box_home()
    from appliance.diagnosis import Doctor

    findings = Doctor(home).examine()
    healthy = all(finding.ok for finding in findings)
    if as_json:
        emit({"ok": healthy, "checks": [finding.model_dump() for finding in findings]})
    else:
        for finding in findings:
            say(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.name}: {finding.detail}")
            if finding.remedy:
                say(f"      remedy: {finding.remedy}")
    raise typer.Exit(0 if healthy else 1)
