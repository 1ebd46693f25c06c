"""Writes a remote by hand. It follows docs/remote-format.md, and shares no code with sandfs."""

import hashlib
import struct

PACK = bytes(range(16))


def number(value):
    """Encodes an unsigned integer as postcard does."""
    low, rest = value & 0x7F, value >> 7
    return bytes([low | 0x80]) + number(rest) if rest else bytes([low])


def text(value):
    value = value.encode() if isinstance(value, str) else value
    return number(len(value)) + value


def sequence(items):
    return number(len(items)) + b"".join(items)


def frame(content):
    """Returns a zstd frame with one block that is not compressed."""
    header = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(content))
    return header + (len(content) << 3 | 1).to_bytes(3, "little") + content


class Node:
    """An encoded node, with its mode and with the totals of what is in it."""

    def __init__(self, encoded, mode, entries=0, size=0):
        self.encoded, self.mode, self.entries, self.size = encoded, mode, entries, size


class Writer:
    def __init__(self):
        self.pack = b""
        self.ids = iter(range(1, 1 << 20))

    def extents(self, content):
        packed = frame(content)
        place = PACK + number(len(self.pack)) + number(len(packed))
        self.pack += packed
        return sequence([b"\0" + hashlib.sha256(content).digest() + number(len(content)) + place])

    def entry(self, node):
        return number(next(self.ids)) + number(node.mode) + number(0) + node.encoded

    def file(self, content, size=None, mode=0o644):
        size = len(content) if size is None else size
        return Node(b"\0" + number(size) + b"\0" + self.extents(content), mode, size=size)

    def symlink(self, target):
        return Node(b"\2" + text(target), 0o777)

    def dir(self, *children, entries=None):
        """`children` are pairs of a name and a node, which are written in this order."""
        listing = sequence([text(name) + self.entry(node) for name, node in children])
        entries = entries or sum(1 + node.entries for _, node in children)
        size = sum(node.size for _, node in children)
        encoded = b"\1" + self.extents(listing) + number(entries) + number(size)
        return Node(encoded, 0o755, entries, size)

    def objects(self, root, base=None, links=(), outside=(), root_path=None):
        """Returns the objects of a remote in which `root` is published as `it`.

        `outside` has the URLs of git repositories.
        """
        details = sequence([])
        if links:
            group = sequence([text(path) for path in links])
            details = self.extents(sequence([group]) + sequence([]) * 2 + b"\0")
        commit = b"".join(
            [
                number(7) + number(2) + sequence([]),
                self.entry(root) + self.entry(base or root) + details,
                sequence([]) * 4,
                sequence([]) * 3,
                sequence([b"\0" + text(url) + text("1" * 40) + b"\0" for url in outside]),
                text("by hand"),
                b"\1" + text(root_path) if root_path else b"\0",
                text("a message\x1b[2J"),
            ]
        )
        name = hashlib.sha256(commit).hexdigest()
        header = number(99) + number(0) + sequence([]) * 2
        return {
            "format": b"sandfs remote format 1\n" + header + hashlib.sha256(header).digest(),
            f"packs/{PACK.hex()}": self.pack,
            f"commits/{name}": commit,
            "refs/it": f"{name}\n".encode(),
        }
