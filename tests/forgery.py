"""Rewrites a bundle with valid digests. It follows docs/formats.md, not cubinet's reader."""

import json
import zipfile

from blake3 import blake3

from cubinet.formats import write_zip


def digest(data):
    return blake3(data).hexdigest()


class Forgery:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.root = json.loads(self.members.pop("cubinet.json"))
        del self.root["digest"]

    def find(self, folder, suffix=".json"):
        return next(name for name in self.members if name.startswith(folder) and name.endswith(suffix))

    def replace(self, name, content):
        """Renames the member for its new content, and so on for all that refer to it."""
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        old, new = digest(self.members.pop(name)), digest(content)
        self.members[name.replace(old, new)] = content
        self.root = json.loads(json.dumps(self.root).replace(old, new))
        while old != new and (users := [other for other, data in self.members.items() if old.encode() in data]):
            self.replace(users[0], self.members[users[0]].replace(old.encode(), new.encode()))

    def edit(self, folder, change):
        """Has `change` modify the JSON of each member in `folder`."""
        for name in [name for name in self.members if name.startswith(folder) and name.endswith(".json")]:
            change(content := json.loads(self.members[name]))
            self.replace(name, content)

    def save(self, path):
        rest = b'",' + json.dumps(self.root).encode()[1:]
        members = {"cubinet.json": b'{"digest":"' + digest(rest).encode() + rest, **self.members}
        with open(path, "wb") as file:
            write_zip(file.write, members.items())
        return path
