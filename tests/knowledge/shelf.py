"""A box with one indexed folder. Without an embedder, unless a test names one."""

import json

from tests.box import until


class Shelf:
    def __init__(self, box, folder):
        self.box, self.folder = box, folder
        folder.mkdir()
        self.configure()

    def configure(self, extra="", embedding='model = "absent"', collection="", **options):
        docs = f"[collections.docs]\npath = {json.dumps(str(self.folder))}\n{collection}"
        self.box.configure(f"[embedding]\n{embedding}\n{docs}\n{extra}", **options)

    def write(self, files):
        self.box.write(files, self.folder)

    def sync(self, files=None):
        self.write(files or {})
        self.box.client.sync()
        return self.current()

    def current(self):
        until(lambda: not any(each.working for each in self.box.client.index(wait=5).collections), 180)
        return self.box.client.index().collections[0]

    def search(self, query, **options):
        return self.box.client.search(query, **options).results

    def sources(self, query, **options):
        return [passage.source for passage in self.search(query, **options)]
