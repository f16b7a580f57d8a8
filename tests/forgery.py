"""Rewrites a bundle with valid digests. It follows docs/reference/formats.md, not cubinet's reader."""

import json
import zipfile

from blake3 import blake3

from cubinet.formats import write_zip


def digest(data):
    return blake3(data).hexdigest()


class Forgery:
    """A bundle taken apart: its `root` as a dict, and its other `members` as bytes by name."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.root = json.loads(self.members.pop("cubinet.json"))
        del self.root["digest"]

    def find(self, folder, suffix=".json"):
        """Return the name of the first member in `folder` that has this suffix."""
        return next(name for name in self.members if name.startswith(folder) and name.endswith(suffix))

    def replace(self, name, content):
        """Give a member new content, as bytes or a JSON value. That renames it, and so changes all that refer to it."""
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        old = digest(self.members.pop(name))
        new = digest(content)
        self.members[name.replace(old, new)] = content
        self.root = json.loads(json.dumps(self.root).replace(old, new))
        while old != new:
            users = [user for user, data in self.members.items() if old.encode() in data]
            if not users:
                break
            self.replace(users[0], self.members[users[0]].replace(old.encode(), new.encode()))

    def edit(self, folder, change):
        """Have `change` modify the JSON of each member in `folder`."""
        names = [name for name in self.members if name.startswith(folder) and name.endswith(".json")]
        for name in names:
            content = json.loads(self.members[name])
            change(content)
            self.replace(name, content)

    def save(self, path):
        """Write the bundle to `path`, and return that."""
        after_digest = b'",' + json.dumps(self.root).encode()[1:]
        root = b'{"digest":"' + digest(after_digest).encode() + after_digest
        with open(path, "wb") as file:
            write_zip(file.write, [("cubinet.json", root), *self.members.items()])
        return path
