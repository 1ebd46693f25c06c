"""One script that describes a folder, the same inside a command and outside."""

import collections

LINES = "one\ntwo\nthree\nfour\nfive\n"
PROJECT = rf"""
mkdir -p src/lib docs
echo readme > README.md
printf '{LINES}' > src/app.py
echo util > src/lib/util.py
echo guide > docs/guide.md
"""

# What cannot be read has no sum, and no entries.
LIST = r"""
find . -mindepth 1 -printf '%M %T@ %i %s %p\0%l\0' 2>/dev/null || :
printf '\0\0\0'
find . -type f -exec md5sum -z {} + 2>/dev/null || :
"""


def parse(output, times=False, links=False):
    """By path, the mode and the content; also the mtime, and the first name of the same file."""
    entries, _, sums = output.rpartition("\0\0\0")
    sums = {line[34:]: line[:32] for line in sums.split("\0")}
    fields, firsts, found = entries.split("\0"), collections.defaultdict(list), {}
    for entry, target in zip(fields[::2], fields[1::2], strict=False):
        mode, mtime, inode, size, path = entry.split(" ", 4)
        found[path[2:]] = [mode, (size, sums.get(path)) if mode[0] == "-" else target]
        found[path[2:]] += [mtime] * times
        firsts[inode if mode[0] == "-" else path].append(path[2:])
    for names in firsts.values():
        for name in names:
            found[name] += [min(names)] * links
    return found
