"""A real daemon on a home of its own, with a workspace and a scripted model."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import httpx2

from appliance.app import run_daemon
from appliance.client import Client
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.scripted import ScriptedModel


def until(condition, seconds=60):
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause := min(1.3 * pause, 0.1))  # Many conditions ask the daemon, which shares the processor.
    return found


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Box:
    def __init__(self, folder):
        self.home = Home(folder / "home", folder / "home")
        self.workspace = folder / "files"
        self.home.config.mkdir()
        self.workspace.mkdir()
        self.model = ScriptedModel()
        self.process = self._thread = self._client = None
        self.configure()

    def configure(self, extra="", model=None, context=8192, server='listen = ["127.0.0.1:0"]', top="", workspaces=""):
        """Takes effect at the next start."""
        model = model or f'url = "{self.model.url}"'
        self.home.config_file.write_text(
            f"{top}\n[server]\n{server}\n[workspaces]\nfiles = {json.dumps(str(self.workspace))}\n{workspaces}\n"
            f"[models.main]\ncontext = {context}\n{model}\n{extra}\n"
        )

    def write(self, files, folder=None):
        for name, content in files.items():
            path = (folder or self.workspace) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def start(self):
        """In a thread, which is quick."""

        async def main():
            stop, loop = asyncio.Event(), asyncio.get_running_loop()
            self._signal = lambda: loop.call_soon_threadsafe(stop.set)
            await run_daemon(self.home, stop)

        self._thread = threading.Thread(target=asyncio.run, args=(main(),))
        self._thread.start()
        until(lambda: local_url(self.home) or not self._thread.is_alive())

    def spawn(self):
        """In a process, which can be killed."""
        self.process = self.popen("serve")
        until(lambda: local_url(self.home) or self.process.poll() is not None)

    def stop(self, kill=False):
        if self._client:
            self._client.close()
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.communicate()
        if self._thread and self._thread.is_alive():
            self._signal()
            self._thread.join()
        self.process = self._thread = self._client = None

    @property
    def client(self):
        if not (self._thread or self.process):
            self.start()
        self._client = self._client or Client(local_url(self.home), self.home.owner_key.read_text())
        return self._client

    def run(self, *replies, task="Do the work.", **options):
        if replies:
            self.model.says(*replies)
        if "continues" not in options:
            options = {"workspace": str(self.workspace), "mode": "auto"} | options
        return self.client.wait(self.client.start(task, **options).id)

    def events(self, run, kind=None):
        return [event for event in self.client.events(run.id, follow=False) if kind in (None, event.type)]

    def http(self, method, path, key=None, **arguments):
        url = self.client.url
        headers = {"Authorization": f"Bearer {key or self.home.owner_key.read_text().strip()}"}
        return httpx2.request(
            method, url + path, trust_env=False, verify=False, timeout=60, **{"headers": headers} | arguments
        )

    def key(self, *scopes, person=None):
        with closing(open_database(self.home.database)) as db:
            return Keys(db).add("-".join(filter(None, (person, *scopes))), scopes, person)

    @property
    def owner_key(self):
        return self.client.login.key

    @property
    def environment(self):
        rest = {name: value for name, value in os.environ.items() if not name.startswith("APPLIANCE_")}
        return rest | {"APPLIANCE_HOME": str(self.home.data)}

    def popen(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "appliance", *map(str, arguments)]
        return subprocess.Popen(command, **{"cwd": self.workspace, "env": self.environment} | pipes | options)

    def cli(self, *arguments, given="", **options):
        process = self.popen(*arguments, **options)
        out, errors = process.communicate(given, timeout=120)
        return subprocess.CompletedProcess(process.args, process.returncode, out, errors)
