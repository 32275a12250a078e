"""Where the appliance keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Home:
    config: Path
    """What the owner edits."""
    data: Path
    """What the appliance writes."""

    @classmethod
    def find(cls) -> Self:
        if named := os.environ.get("APPLIANCE_HOME"):
            folder = Path(named).expanduser().resolve()
            return cls(folder, folder)
        import platformdirs  # Not above, since `--help` loads this module.

        return cls(
            platformdirs.user_config_path("appliance").resolve(), platformdirs.user_data_path("appliance").resolve()
        )

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def tools(self) -> Path:
        return self.config / "tools"

    @property
    def agents(self) -> Path:
        return self.config / "agents"

    @property
    def profiles(self) -> Path:
        return self.config / "profiles"

    @property
    def memory(self) -> Path:
        return self.memory_of(None)

    @property
    def people(self) -> Path:
        return self.config / "people"

    def folder_of(self, person: str | None) -> Path:
        """Holds a person's memory and standing instructions, as the config folder holds the owner's."""
        return self.config if person is None else self.people / person

    def memory_of(self, person: str | None) -> Path:
        return self.folder_of(person) / "memory"

    @property
    def skills(self) -> Path:
        return self.config / "skills"

    @property
    def tasks(self) -> Path:
        return self.config / "tasks"

    @property
    def workflows(self) -> Path:
        return self.config / "workflows"

    @property
    def mcp_file(self) -> Path:
        return self.config / "mcp.json"

    @property
    def corrections(self) -> Path:
        return self.config / "corrections.toml"

    @property
    def login_file(self) -> Path:
        return self.config / "login.json"

    @property
    def uploads(self) -> Path:
        """Files that have arrived, and that no run has claimed yet."""
        return self.data / "uploads"

    @property
    def logs(self) -> Path:
        return self.data / "logs"

    @property
    def mirrors(self) -> Path:
        """On the box, its copies of laptops' folders."""
        return self.data / "mirrors"

    @property
    def laptop(self) -> Path:
        """On a laptop, its records of the folders that it has sent, with their undo data."""
        return self.data / "laptop"

    @property
    def inputs(self) -> Path:
        return self.data / "inputs"

    @property
    def task_state(self) -> Path:
        return self.data / "task-state"

    @property
    def index(self) -> Path:
        return self.data / "index.db"

    @property
    def document_cache(self) -> Path:
        return self.data / "index.db-texts"

    @property
    def database(self) -> Path:
        return self.data / "appliance.db"

    @property
    def owner_key(self) -> Path:
        return self.data / "owner.key"

    @property
    def daemon_file(self) -> Path:
        """Locked by the running daemon, and holding its address."""
        return self.data / "daemon.json"

    @property
    def users_file(self) -> Path:
        """Each command holds a shared lock on this while it needs a daemon that was started for the duration."""
        return self.data / "daemon.users"

    @property
    def models(self) -> Path:
        return self.data / "models"

    @property
    def prompt_cache(self) -> Path:
        return self.data / "cache"

    @property
    def stages(self) -> Path:
        return self.data / "stages"

    @property
    def scratch(self) -> Path:
        return self.data / "scratch"

    @property
    def envs(self) -> Path:
        return self.data / "envs"
