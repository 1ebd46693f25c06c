"""The built-in shell gives what real bash and the GNU tools give, or refuses by name."""

import os
import random
import re
from pathlib import Path

import pytest
from shell_flags import COMMANDS, command_line
from shell_reference import SAMPLES, Shells

CASES = Path(__file__).parent / "shell_cases"
SEED = os.environ.get("SANDFS_SEED", "1")
LINES_PER_COMMAND = int(os.environ.get("SANDFS_SHELL_LINES", "16"))
PARTS = 4


def one_liners(topic):
    """A line with `$F` runs once for each way to save the sample."""
    for line in (CASES / f"{topic}.txt").read_text().splitlines():
        if "$F" in line:
            yield from (f"F={sample}; {line}" for sample in SAMPLES)
        elif not line.startswith("#"):
            yield line


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("topic", sorted(it.stem for it in CASES.iterdir()))
def test_one_liners(box, topic, part):
    shells = Shells(box)
    outcomes = {it: shells.compare(it) for it in list(one_liners(topic))[part::PARTS]}
    assert len(outcomes) > 30
    assert {script: pair for script, pair in outcomes.items() if pair[0] != pair[1]} == {}


@pytest.mark.parametrize("name", COMMANDS)
def test_random_flags(box, name):
    shells = Shells(box)
    usage = box.output("sh", "ws", "-n", "-c", f"help {name}")
    chance = random.Random(f"{SEED} {name}")
    wrong, compared = {}, 0
    for _ in range(LINES_PER_COMMAND):
        script, flags = command_line(chance, name, usage)
        ours, real = shells.compare(script)
        if real is None:
            if (
                not re.match(rf"sandfs: {name}: .*-\w", ours.stderr.decode())
                or ours.changed
                or ours.stdout
            ):
                wrong[script] = (ours, flags)
        elif ours != real:
            wrong[script] = (ours, real)
        compared += real is not None
    assert wrong == {}
    assert compared >= LINES_PER_COMMAND // 4


def test_every_command_is_tested(box):
    box.create({})
    listed = box.output("sh", "ws", "-n", "-c", "help --flags").splitlines()[:-1]
    names = {line.split()[0] for line in listed if not line.startswith("#")}
    sources = [*CASES.iterdir(), *Path(__file__).parent.glob("test_shell*.py")]
    words = set(re.findall(r"[\w\[-]+", " ".join(it.read_text() for it in sources)))
    assert len(names) > 100
    assert names - words - set(COMMANDS) == set()


def test_the_docs_list_the_commands(box):
    box.create({})
    docs = (Path(__file__).parents[2] / "docs/shell.md").read_text()
    assert f"```text\n{box.output('sh', 'ws', '-n', '-c', 'help --flags')}```" in docs
