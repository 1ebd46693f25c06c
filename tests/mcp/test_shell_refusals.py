"""What the built-in shell cannot do right ends the script, with the cause and nothing changed."""

import pytest

FILES = {"a": "b\na\n", "latin.json": b'"caf\xe9"'}

REFUSED = {
    "sort --debug a > b; mv b a": "sort: --debug is not supported, only -r -n",
    "cp -b a b | cat": "cp: -b is not supported",
    "find . -exec ls -i {} +": "ls: -i is not supported",
    "echo a | xargs grep -b a 2> /dev/null || true": "grep: -b is not supported",
    "bash -c 'rm -i a'": "rm: -i is not supported",
    "grep --color=always a a": 'grep: --color is not supported with "always"',
    "sort -n -V a": "sort: -n and -V are not supported together",
    "head -n": "head: -n needs a value",
    "find . -user root": "find: -user is not supported",
    "find . -printf %u": "find: %u is not supported",
    "stat -c %W a": "stat: %W is not supported",
    "expr 2 + 3 '*' 4": "expr: more than one operation",
    "echo 'l(2)' | bc -l": "bc: l() is not supported",
    "echo '1,5 + 1' | bc": 'bc: "," is not expected',
    "iconv -t latin5 a": "iconv: the encoding latin5 is not supported",
    "jq . latin.json": "jq: latin.json is not UTF-8",
    "seq 0 0.5 100000": "seq: line limit",
    "TZ=Mars/Olympus date": "date: the time zone Mars/Olympus",
    "f() { :; }; export -f f": "export: -f is not supported",
    "tar cf t a; cat t t | tar t": "has entries after its end marker",
    "mkdir -p d/e; ln -s d/e s; cd s; echo x > ../a": "beside the symlink /s",
    "{ echo x; echo y >> b; } > b": "cannot both write to b",
    "mkdir -p d/e; touch d/a; ln -s d/e s; sed -i 1d s/../a": "s/../a has .. after a symlink",
    "ls --color": "ls: --color is supported only as never",
    "umask 077": "umask: 077 is not supported",
    "[ a -ef a ]": "[: -ef is not supported",
    "[[ -x a ]]": "-x is not supported in [[ ]]",
    "echo {1..400}-{1..400} | wc -w": "{1..400}-{1..400} expands to too many words",
    "for n in {1..20000}; do :; done": "{1..20000} has over 10000 values",
    "eval 'echo $(echo {1..20000})'": "{1..20000} has over 10000 values",
    r"echo $'\xe9'": r"$'\xe9' is not UTF-8",
    "echo ${x//+(a)/b}": "+(a) is not supported in a replacement",
    "{ head -1; sort; } < a": "head and sort cannot share one input",
    "cat a | (cat; wc -l)": "cat and wc cannot share one input",
    "cat a | (gawk 1; wc -l)": "gawk and wc cannot share one input",
    "echo 1 | (jq -e .; wc -l)": "jq and wc cannot share one input",
    "tr -dc a-z < /dev/urandom": "/dev/urandom: it has no end",
    "yes > b": "the script printed over",
    "yes $(seq 999) | head -3000 | awk 1 | wc -l": "awk: output limit exceeded",
    "yes $(seq 999) | head -3000 > b; awk 1 b > c; mv c b": "awk: output limit exceeded",
    "{ echo x; cd /tmp; } > a": "changes directory cannot write to a",
    "f() { cd /tmp; }; f >> a": "changes directory cannot write to a",
    "echo x > a > b": "b is a second file for one stream",
    "echo x 1<> a": "<> is not supported",
    "f() { head -1; sort; }; f < a": "head and sort cannot share one input",
    r"sed 's/[\x80-\xff]//g' a": "sed: a range of bytes",
    "sed -E 's/(a)|(a)b//' a": "sed: put (a)b before the shorter (a)",
}


def test_refusals(box):
    box.create(FILES)
    wrong = {}
    for script, reason in REFUSED.items():
        ran = box.sandfs_bytes("sh", "ws", "-n", "-c", f"touch new; {script}", status=None)
        message = ran.stderr.decode()
        if ran.returncode != 1 or reason not in message or "nothing was changed" not in message:
            wrong[script] = message
    assert wrong == {}
    assert box.changes() == []


def test_text_that_only_looks_unsupported_is_kept(box):
    text = r"[[ -x a ]] && echo {1..20000} $'\xe9'"
    agent = box.agent({})
    assert agent.sh(f"cat > s <<'END'\n{text}\nEND\ncat s") == f"{text}\n"
    assert agent.sh("echo '{1..20000}'; set -- -x; [[ $1 == -x ]]") == "{1..20000}\n"


@pytest.mark.parametrize("name", ["python3", "make", "df", "sudo"])
def test_a_missing_command_points_to_run(box, name):
    ended = box.agent({})("shell", script=f"{name} x")
    assert ended["exit_code"] == 127
    assert f"{name}: command not found" in ended["stderr"]
    assert "the tool run" in ended["stderr"]


def test_every_command_is_listed_and_has_help(box):
    agent = box.agent({})
    names = agent.sh("compgen -b").split()
    assert {"ls", "jq", "csv", "awk", "cd", "export", "snapshot"} <= set(names)
    assert agent.sh('for it in $(compgen -b); do type "$it" > /dev/null && help "$it"; done')
    assert "--no-header" in agent.sh("csv --help")
    assert agent.sh("tomlq --help").startswith("Usage: tomlq")


def test_the_made_up_machine(box):
    script = "whoami; id -u; hostname; uname -s; sync; uuidgen | wc -c; [ $(nproc) -gt 0 ]"
    assert box.agent({}).sh(script) == "sandbox\n1000\nsandfs\nLinux\n37\n"
