"""Searches for the best setting of a project on Ray, and applies it.

    python best_of_n_on_ray.py [PLACE]

With no argument it needs no set-up: Ray runs on this machine, and the remote is a temporary folder.
For a cluster, set RAY_ADDRESS, and give a bucket or a shared folder that every node can reach.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

import ray
from sandfs import RemoteRef, Workspace
from sandfs.integrations.ray import map_forks

SCORE = """\
# Prints how far ten steps of gradient descent end from the minimum.
rate, x = float(open("rate.txt").read()), 10.0
for _ in range(10):
    x -= rate * 2 * x
print(abs(x))
"""


def attempt(workspace: Workspace, rate: float) -> float:
    """Runs on any node, in a fork of its own. In a harness, a model would make the edit."""
    workspace.write("rate.txt", f"{rate}\n")
    return float(workspace.run(["python3", "score.py"]).stdout)


def main(project: Path, place: str) -> None:
    base = Workspace()
    base.mount("/", project)
    ref = base.publish(RemoteRef(place, f"search-{os.urandom(4).hex()}")).ref

    outcomes = map_forks(attempt, [0.01, 0.1, 0.4, 0.9, 1.1], base=ref)
    for outcome in outcomes:
        print(f"rate {outcome.input}: {outcome.error or format(outcome.value, '.3g')}")
    results = [(outcome.value, outcome.ref) for outcome in outcomes if outcome.ref]

    base.merge(min(results, key=lambda result: result[0])[1])
    print(base.diff(), end="")
    base.apply()
    print("the project's rate is now", (project / "rate.txt").read_text(), end="")
    for published in [ref, *(result[1] for result in results)]:
        Workspace.delete_remote(published, force=True)


if __name__ == "__main__":
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init()
    with tempfile.TemporaryDirectory() as top:
        demo = Path(top, "project")
        demo.mkdir()
        (demo / "score.py").write_text(SCORE)
        (demo / "rate.txt").write_text("0.001\n")
        main(demo, sys.argv[1] if len(sys.argv) > 1 else f"{top}/remote")
