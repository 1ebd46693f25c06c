"""Makes up command lines with random flags.

The flags come from the real program's help, so they include those that the shell must refuse.
"""

import functools
import re
import shlex
import subprocess

from shell_reference import SAMPLES

TEXTS = [*SAMPLES, "gaps", "tabs", "repeats", "table.csv", "empty", "numbers"]
COUNTS = ["0", "1", "2", "3", "12"]

# For each command: how it is called, and values for those of its flags that take one. In a call,
# FLAGS stands for the flags and each TEXT for a random file.
COMMANDS = {
    "cat": (["FLAGS TEXT TEXT", "FLAGS < TEXT"], {}),
    "head": (["FLAGS TEXT", "FLAGS TEXT missing TEXT"], {"-n -c": [*COUNTS, "-2", "+2", "1K"]}),
    "tail": (["FLAGS TEXT", "FLAGS TEXT TEXT"], {"-n -c": [*COUNTS, "-2", "+2", "+0"]}),
    "wc": (["FLAGS TEXT", "FLAGS TEXT d TEXT"], {}),
    "sort": (
        ["FLAGS TEXT", "FLAGS TEXT TEXT", "FLAGS sizes versions numbers"],
        {
            "-k": ["2", "1,1", "2,2n", "3r", "1.2,1.3", "2b,2", "1f"],
            "-t": [" ", ","],
            "-o": ["new"],
        },
    ),
    "uniq": (["FLAGS repeats", "FLAGS TEXT"], {"-f -s -w": COUNTS}),
    "cut": (
        ["-f2- FLAGS TEXT", "FLAGS TEXT TEXT", "-c1,3-5 FLAGS TEXT"],
        {"-b -c -f": ["1", "2-", "-2,4", "3,1"], "-d --output-delimiter": [" ", ","]},
    ),
    "tr": (["FLAGS a-e XY < TEXT", "FLAGS '[:space:]p' < TEXT", r"FLAGS '\200-\377' _ < TEXT"], {}),
    "paste": (["FLAGS TEXT TEXT", "FLAGS - - < TEXT"], {"-d": [",", ":;", r"\n", r"\0"]}),
    "tac": (["FLAGS TEXT TEXT"], {}),
    "rev": (["FLAGS crlf bom bare"], {}),
    "nl": (
        ["FLAGS TEXT TEXT"],
        {"-b": ["a", "t", "n", "pa"], "-n": ["ln", "rz"], "-w -v -i": COUNTS, "-s": [": "]},
    ),
    "fold": (["FLAGS TEXT"], {"-w": COUNTS}),
    "expand": (["FLAGS tabs TEXT"], {"-t": ["1", "4"]}),
    "unexpand": (["FLAGS <(expand tabs) TEXT"], {"-t": ["2", "4"]}),
    "column": (["-t FLAGS plain gaps", "-t FLAGS bom table.csv"], {"-s -o": [",", " "]}),
    "comm": (["FLAGS <(sort TEXT) <(sort TEXT)"], {}),
    "join": (
        ["FLAGS <(tr B b < plain | sort) <(tr A-Z a-z < TEXT | sort)"],
        {"-a -v": ["1", "2"], "-t": [" "], "-e": ["none"], "-o": ["0,2.3", "1.2 2.9"], "-j": ["1"]},
    ),
    "split": (
        ["FLAGS TEXT", "FLAGS large part"],
        {"-l": ["2", "90"], "-b": ["50", "1K"], "-a": ["1", "3"], "--additional-suffix": [".x"]},
    ),
    "tee": (["FLAGS old new < TEXT"], {}),
    "seq": (
        ["FLAGS 8 11", "FLAGS 3 -2 -4", "FLAGS 0 0.5 2"],
        {"-s": [",", ""], "-f": ["%.2f", "%03g"]},
    ),
    "cmp": (["FLAGS TEXT TEXT"], {"-n": COUNTS}),
    "diff": (
        ["-La -Lb FLAGS plain SAMPLE", "FLAGS d e | cut -f1", "FLAGS d/a.txt e | cut -f1"],
        {"-U": COUNTS, "-x": ["*.md", "sub"]},
    ),
    "grep": (
        ["FLAGS apple TEXT TEXT", "FLAGS 'p*e.[0-9]' < TEXT", "FLAGS one d/a.txt d/b.md missing"],
        {
            "-A -B -C -m": COUNTS,
            "-e": ["fig", "^$"],
            "-f": ["old"],
            "--include --exclude --exclude-dir": ["*.txt", "sub"],
            "--binary-files": ["text", "without-match"],
        },
    ),
    "rg": (
        [
            "--sort path FLAGS apple TEXT TEXT",
            "--sort path FLAGS 'o\\w+' d",
            "FLAGS 'E.[0-9]' plain",
        ],
        {
            "-A -B -C -m -M --max-depth": COUNTS[1:],
            "-r": ["<$0>"],
            "-g --iglob": ["*.txt", "!sub"],
            "-t -T": ["md", "txt"],
            "--color": ["never"],
        },
    ),
    "sed": (["FLAGS 's/p+/X/;2p;$d' TEXT old", "FLAGS 1d < TEXT"], {}),
    "xargs": (
        ["FLAGS echo x{} < plain", "FLAGS echo < gaps"],
        {"-n -L": ["1", "4"], "-d": [" ", r"\n"], "-I": ["{}"], "-a": ["old"]},
    ),
    "basename": (["FLAGS a/b.txt .txt", "FLAGS a/ / b.x"], {"-s": [".x"]}),
    "dirname": (["FLAGS a/b/ c // a//b"], {}),
    "base64": (["FLAGS <<< 5A0KAA==", "FLAGS <(base64 TEXT)"], {"-w": COUNTS}),
    "base32": (["FLAGS <(base32 TEXT)"], {}),
    "md5sum": (["FLAGS TEXT missing TEXT", "FLAGS <(md5sum TEXT)"], {}),
    "sha256sum": (["FLAGS < TEXT", "FLAGS <(sha256sum TEXT)"], {}),
    "cksum": (["FLAGS TEXT", "FLAGS < TEXT"], {}),
    "od": (
        ["FLAGS SAMPLE", "FLAGS < large"],
        {"-A": ["d", "x", "n"], "-t": ["x1", "u1", "c", "x2", "d4", "x1z"], "-N -j": COUNTS},
    ),
    "hexdump": (["-C FLAGS TEXT"], {"-n -s": COUNTS}),
    "xxd": (["FLAGS TEXT"], {"-l -s -c -g": COUNTS[1:]}),
    "strings": (["FLAGS TEXT"], {"-n": COUNTS[1:]}),
    "numfmt": (
        ["FLAGS 999 1025 1048575 123456789", "--from=iec FLAGS 2K"],
        {"--to --from": ["si", "iec"]},
    ),
    "iconv": (
        ["FLAGS TEXT gaps", "FLAGS utf16"],
        {"-f -t": ["utf-8", "cp1252", "latin1", "ascii", "koi8-r"]},
    ),
    "jq": (["FLAGS . data.json", "FLAGS .name,.missing < data.json"], {"--indent": ["1", "3"]}),
    "date": (
        [
            "-d '2026-03-04 05:06' FLAGS",
            "-r old FLAGS '+%c %x %X %D %y %k %l %p %P %C %g %U %w %Z'",
        ],
        {"--rfc-3339": ["date", "ns"]},
    ),
    "ls": (["FLAGS d e", "FLAGS link dlink run.sh missing"], {}),
    "tree": (["FLAGS d", "FLAGS"], {"-L": ["1", "2"], "-I": ["*.txt|sub"]}),
    "du": (["-b FLAGS large plain"], {"-d": ["0", "1"], "--exclude": ["pl*"]}),
    "stat": (
        ["-c '%n %s' FLAGS link missing plain"],
        {"-c --printf": [r"%-6a|%A\t%F %h", "%N %5s%%"]},
    ),
    "readlink": (["FLAGS link missing plain no/such | sed 's|.*/||'"], {}),
    "realpath": (["--relative-to=e FLAGS link dlink/sub/.. missing no/such"], {}),
    "cp": (
        [
            "FLAGS run.sh link e",
            "FLAGS d/sub e",
            "FLAGS old plain",
            "FLAGS link new",
            "FLAGS dlink d/sub/c.txt e",
        ],
        {"-t": ["e"]},
    ),
    "mv": (
        [
            "FLAGS run.sh link e",
            "FLAGS d e",
            "FLAGS old plain",
            "FLAGS link plain",
            "FLAGS d/a.txt e/a.txt d/sub",
        ],
        {"-t": ["e"]},
    ),
    "ln": (
        ["FLAGS plain new", "FLAGS plain dlink", "FLAGS d/a.txt", "FLAGS old bare e"],
        {"-t": ["e"]},
    ),
    "install": (
        ["FLAGS plain new", "FLAGS plain x/y", "FLAGS old bare e"],
        {"-m": ["640", "u=rw"], "-t": ["e"]},
    ),
    "rm": (["FLAGS plain missing link", "FLAGS d/sub dlink"], {}),
    "rmdir": (["FLAGS d/sub", "FLAGS $(mkdir -p e/x/y; echo e/x/y)"], {}),
    "mkdir": (["FLAGS new d", "FLAGS a/b/c/"], {"-m": ["700", "g+w,o="]}),
    "touch": (
        ["FLAGS new old; date -r old +%F"],
        {"-d": ["2020-01-02"], "-t": ["201902030405"], "-r": ["plain"]},
    ),
    "truncate": (["FLAGS plain new"], {"-s": ["0", "5", "+1K", "-3"]}),
    "chmod": (["FLAGS g+w,o-r,u+X d plain link", "FLAGS 751 e missing", "FLAGS go=u-w run.sh"], {}),
    "gzip": (["FLAGS TEXT > /dev/null; gunzip -f *.gz 2> /dev/null; true"], {}),
    "tar": (
        ["FLAGS -xf packed.tar.bz2", "FLAGS -tf packed.tar.bz2"],
        {"-C": ["e"], "--exclude": ["sub", "*.txt"], "--strip-components": ["1", "2"]},
    ),
    "unzip": (["-qq FLAGS packed.zip -d x", "-qqo FLAGS packed.zip '*c.txt'"], {}),
}

# Flags that do not fit the calls above, or whose result there depends on the machine. The
# one-liners cover them.
LEFT_OUT = {
    "grep": "-r -R",
    "hexdump": "-C",
    "jq": "--args --jsonargs",
    "ls": "-l -t -S --full-time --color",
    "tar": "-z -J -t",
    "unzip": "-Z -1 -l -t -p -x",
}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])(--?[A-Za-z0-9][\w-]*)", text))


@functools.cache
def real_flags(name):
    ran = subprocess.run([name, "--help"], capture_output=True, text=True, check=False)
    return sorted(flags_in(ran.stdout + ran.stderr) - {"--help"})


def command_line(random, name, usage):
    """A line with a few flags, and those flags. `usage` is the shell's help for the command."""
    calls, values = COMMANDS[name]
    values = {flag: choices for flags, choices in values.items() for flag in flags.split()}
    call = random.choice(calls).replace("SAMPLE", random.choice(list(SAMPLES)))
    call = re.sub("TEXT", lambda _: random.choice(TEXTS), call)
    supported = []
    for declaration in usage.splitlines()[1:]:
        names = [word for word in declaration.split() if word.startswith("-")]
        takes_value = re.search(r" [^-\[]", declaration.strip())
        if names[0] in LEFT_OUT.get(name, "").split() or (takes_value and names[0] not in values):
            continue
        value = [random.choice(values[names[0]])] if takes_value else []
        supported.append([random.choice(names), *value])
    flags = random.sample(supported, min(len(supported), random.randint(0, 3)))
    others = sorted(set(real_flags(name)) - flags_in(usage))
    if others and random.random() < 0.15:
        flags.append([random.choice(others)])
    words = shlex.join(word for flag in flags for word in flag)
    return f"{name} {call.replace('FLAGS', words)}", [flag[0] for flag in flags]
