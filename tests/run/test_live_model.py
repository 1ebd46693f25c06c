"""The model in `model.py`, for the kinds of live directory that need no mount."""

import os

import pytest
from model import Model

SEEDS = int(os.environ.get("SANDFS_MODEL_SEEDS", "2"))


@pytest.mark.usefixtures("python_in_box")
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", ["copy", "overlay"])
def test_no_write_is_lost_and_no_fork_sees_anothers(box, kind, seed):
    Model(box, kind, seed).run(steps=80)
