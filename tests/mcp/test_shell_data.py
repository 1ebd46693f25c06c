"""The built-in shell's commands for structured data, which have no GNU original."""

import pytest

TABLE = 'id,name,note\n10,Käse,"a, b"\n9,Öl,"two\nlines"\n-1,"say ""x""",\n'

SAVED = {
    "plain": TABLE.encode(),
    "bom": TABLE.encode("utf-8-sig"),
    "crlf": TABLE.replace("\n", "\r\n").replace("two\r", "two").encode(),
    "cp1252": TABLE.encode("cp1252"),
    "no final newline": TABLE.rstrip().encode(),
    "empty lines": (TABLE.replace("note\n", "note\n\n") + "\n").encode(),
}

CSV = {
    "count": "3\n",
    "headers": "1: id\n2: name\n3: note\n",
    "select note,1": 'note,id\n"a, b",10\n"two\nlines",9\n,-1\n',
    "sort id": 'id,name,note\n-1,"say ""x""",\n9,Öl,"two\nlines"\n10,Käse,"a, b"\n',
    "filter name = Käse": 'id,name,note\n10,Käse,"a, b"\n',
    "filter id '>' 9": 'id,name,note\n10,Käse,"a, b"\n',
    "filter id = -1": 'id,name,note\n-1,"say ""x""",\n',
    "--no-header count": "4\n",
}


@pytest.mark.parametrize("kind", SAVED)
def test_csv(box, kind):
    agent = box.agent({"t.csv": SAVED[kind]})
    assert {words: agent.sh(f"csv {words} t.csv") for words in CSV} == CSV


def test_csv_names_what_it_cannot_read(box):
    files = {
        "t": TABLE,
        "titled": f"Report,,\n{TABLE}",
        "semi": "a;b\n1,5;2\n",
        "open": 'a\n"x\ny\n',
        "wide": TABLE.encode("utf-16"),
    }
    agent = box.agent(files)
    reasons = {
        "select id,nope t": "unknown column 'nope'; the first row has id, name, note",
        "filter id like 1 t": "unknown operator 'like'",
        "count titled": "a title above its header",
        "count semi": "add -d ';'",
        "count open": "line 2 is never closed",
    }
    for words, reason in reasons.items():
        ended = agent("shell", script=f"csv {words}")
        assert (ended["exit_code"], ended["stdout"]) == (1, "")
        assert reason in ended["stderr"]
    assert agent.sh("csv -d ';' select b,a semi") == "b;a\n2;1,5\n"
    assert "UTF-16" in agent.refused("invalid", "shell", script="csv count wide")


YAML = """\
# settings
name: a # why
version: 1.10
base: &base {x: 1}
use:
  <<: *base
  y: 'two'

steps:
  # first
  - run: make
  - run: test # last
200: ok
"""

EDITS = {
    '.name = "b"': ("name: a", "name: b"),
    ".version = 2.20": ("1.10", "2.20"),
    '.steps[1].run = "x: y"': ("run: test", 'run: "x: y"'),
    ".use.z = [1]": ("'two'\n", "'two'\n  z:\n    - 1\n"),
    ".new.deep = true": ("ok\n", "ok\nnew:\n  deep: true\n"),
    '.steps += [{run: "z", env: 1}]': ("# last\n", "# last\n  - run: z\n    env: 1\n"),
    "del(.version)": ("version: 1.10\n", ""),
    "del(.steps[1])": ("  - run: test # last\n", ""),
    '.["200"] = "fine"': ("ok", "fine"),
    ".": ("", ""),
}


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_yq_changes_only_what_it_is_asked_to(box, mark, line_end):
    def saved(text):
        return (mark + text.replace("\n", line_end)).encode()

    agent = box.agent({"original": saved(YAML)})
    edited = {}
    for expression in EDITS:
        agent.sh(f"cp original c.yaml; yq -i '{expression}' c.yaml")
        edited[expression] = box.bytes("c.yaml")
    assert edited == {it: saved(YAML.replace(*change)) for it, change in EDITS.items()}


def test_yq_queries(box):
    agent = box.agent({"c.yaml": YAML, "two.yaml": "a: 1\n---\n# second\na: 2\n"})
    scripts = {
        "yq .version c.yaml": "1.10\n",
        "yq .use c.yaml": "x: 1\ny: two\n",
        "yq '.steps' < c.yaml": "- run: make\n- run: test\n",
        "yq e '.steps[].run' c.yaml": "make\ntest\n",
        "yq -o=json -I0 .use c.yaml": '{"x":1,"y":"two"}\n',
        "yq -o json .base c.yaml": '{\n  "x": 1\n}\n',
        "yq c.yaml": YAML,
        "yq '.a += 1' two.yaml": "a: 2\n---\n# second\na: 3\n",
        "yq -N .a two.yaml; yq -s length two.yaml; yq -n '{b: [null]}'": "1\n2\n2\nb:\n  - null\n",
        "yq -e .missing c.yaml 2> /dev/null; echo $?": "1\n",
    }
    assert {script: agent.sh(script) for script in scripts} == scripts


@pytest.mark.parametrize("expression", [".base.x = 2", ".steps[]", "empty"])
def test_yq_refuses_an_edit_that_would_lose_something(box, expression):
    agent = box.agent({"c.yaml": YAML})
    assert "comments" in agent.refused("invalid", "shell", script=f"yq -i '{expression}' c.yaml")
    assert box.changes() == []


def test_tomlq(box):
    lines = [
        "\ufeff[a]",
        'name = "x # y" # note',
        "v = 1.10",
        "list = [1, 2]",
        "[[bin]]",
        '"k.k" = 3',
    ]
    agent = box.agent({"t.toml": "\r\n".join(lines)})
    queries = {"-r a.name": "x # y", "a.name": '"x # y"', "a.v": "1.10", "a.list": "[1, 2]"}
    queries |= {"a.list.1": "2", "'bin.0.\"k.k\"'": "3", "-t a.v": "float"}
    assert {it: agent.sh(f"tomlq {it} t.toml").rstrip() for it in queries} == queries
    assert agent("shell", script="tomlq a.missing t.toml")["exit_code"] == 1


def test_bc_fails_on_a_division_by_zero(box):
    ended = box.agent({})("shell", script="echo '1/0' | bc")
    assert (ended["exit_code"], ended["stdout"], ended["stderr"]) == (1, "", "bc: divide by zero\n")


def test_iconv_never_leaves_half_a_file(box):
    agent = box.agent({"f": "a€b\n"})
    assert "has no '€'" in agent("shell", script="iconv -t latin1 -o f f")["stderr"]
    assert box.changes() == []
