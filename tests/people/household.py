"""A box whose owner has one of everything, and a guest who is given one of everything else.

All that the owner wrote holds SECRET, and all that the owner named holds PRIVATE.
"""

import json
from pathlib import Path

from appliance.client import Client
from tests.box import until
from tests.scripted import shell

SECRET, PRIVATE = "quokka", "withheld"
SERVER = str(Path(__file__).parent.parent / "connectors/small_server.py")
GIVEN = {
    "workspaces": ["files"],
    "collections": ["house"],
    **{grant: ["shared"] for grant in ("agents", "workflows", "skills", "tools", "services", "mcp")},
}


def _one_of_each(name, text):
    return {
        f"agents/{name}.md": f"---\ndescription: {text}\n---\n{text}",
        f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: {text}\n---\n{text}",
        f"tools/{name}.toml": f'description = "{text}"\ncommand = ["echo", "{text}"]\nread_only = true',
        f"workflows/{name}.toml": f'[[steps]]\nname = "say"\ncommand = ["echo", "{text}"]',
    }


class Household:
    def __init__(self, box, folder):
        self.box, self.folder = box, folder
        owners = {
            "AGENTS.md": f"The present is a {SECRET}.",
            "agents/default.md": f"The present is a {SECRET}.",
            f"memory/{PRIVATE}.md": f"The present for dinner is a {SECRET}.",
            f"skills/{PRIVATE}-broken/SKILL.md": SECRET,
            f"tasks/{PRIVATE}.toml": f'prompt = "Order the {SECRET}."\non_calendar = "daily"',
        }
        box.write(owners | _one_of_each(PRIVATE, SECRET), box.home.config)
        documents = {
            "papers/present.txt": f"The present for dinner is a {SECRET}.",
            "house/dinner.txt": "The present time for dinner is six.",
        }
        box.write(documents, folder)
        self.configure()
        self.sync()
        self.key = box.key("chat", "run", "approve", person="guest")
        self.guest = Client(box.client.url, self.key)

    def configure(self, fields="", **given):
        self.box.write(_one_of_each("shared", "For all."), self.box.home.config)
        lines = [
            '[embedding]\nmodel = "absent"',
            f'[collections.{PRIVATE}]\npath = "{self.folder}/papers"\n{fields}',
            f'[collections.house]\npath = "{self.folder}/house"\n{fields}',
            f'[services.{PRIVATE}]\nurl = "{self.box.model.url}"\nabout = "{SECRET}"',
            f'[services.shared]\nurl = "{self.box.model.url}"',
            *(f'[mcpServers.{name}]\ncommand = "python3"\nargs = ["{SERVER}"]' for name in (PRIVATE, "shared")),
            "[people.other]",
            "[people.guest]",
            *(f"{grant} = {json.dumps(names)}" for grant, names in (GIVEN | given).items()),
        ]
        self.box.configure("\n".join(lines), workspaces=f'{PRIVATE} = "{self.folder}/papers"')

    def sync(self):
        self.box.client.sync()
        until(lambda: not any(each.working for each in self.box.client.index(wait=5).collections))

    def owners_run(self, **options):
        """It waits for review, in a workspace that the guest has too."""
        replies = (shell(f"echo {SECRET} > present.txt"), f"A {SECRET} for dinner.")
        return self.box.run(
            *replies, task=f"Find a {SECRET} present.", **{"workspace": "files", "mode": "review"} | options
        )

    def run(self, *replies, task="What is the present for dinner?", **options):
        """As the guest."""
        self.box.model.says(*replies)
        return self.guest.wait(self.guest.start(task, **options).id)

    def prompts(self):
        """All that the model was sent since this was last called."""
        model = self.box.model
        sent = json.dumps([*model.requests, *model.side_requests])
        model.requests.clear()
        model.side_requests.clear()
        return sent
