import json

import pytest

from appliance.core.config.home import Home
from appliance.laptop.client import LaptopClient
from tests.sandbox.box import read_tree, write_files
from tests.scripted import shell


class Laptop:
    """A second home, logged in to the box, and a folder of its own."""

    def __init__(self, box, root, monkeypatch):
        self.box, self.folder, self.home = box, root / "project", Home(root / "laptop", root / "laptop")
        self.said, self._client = [], None
        self.folder.mkdir()
        self.home.config.mkdir()
        monkeypatch.setenv("APPLIANCE_HOME", str(self.home.data))
        monkeypatch.setenv("HOME", str(root / "laptop-user"))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def login(self, *scopes):
        login = {"url": self.box.client.url, "key": self.box.key(*scopes or ("run", "approve"))}
        self.home.login_file.write_text(json.dumps(login))

    @property
    def client(self):
        if self._client is None:
            if not self.home.login_file.exists():
                self.login()
            self._client = LaptopClient(self.home, self.said.append)
        return self._client

    def write(self, files):
        write_files(self.folder, files)

    def tree(self):
        return read_tree(self.folder)

    def run(self, script=None, **options):
        self.box.model.says(*([shell(script)] if script else []), "Done.")
        place = {} if "continues" in options else {"here": self.folder}
        return self.client.wait(self.client.start("Do the work.", **place | options).id)

    def mirror(self):
        (folder,) = self.box.home.mirrors.glob("*/*/files/*")
        return folder

    def sent(self):
        return {path for path, (mode, _) in read_tree(self.mirror()).items() if mode[0] != "d" and path[:5] != ".git/"}

    def cli(self, *arguments, **options):
        self.client  # noqa: B018
        environment = self.box.environment | {"APPLIANCE_HOME": str(self.home.data)}
        return self.box.cli(*arguments, **{"cwd": self.folder, "env": environment} | options)


@pytest.fixture
def laptop(box, tmp_path, monkeypatch):
    laptop = Laptop(box, tmp_path, monkeypatch)
    yield laptop
    if laptop._client:
        laptop._client.close()
