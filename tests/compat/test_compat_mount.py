"""The commands that mount still give the JSON fields of the last release."""

import json_fields
import pytest

pytestmark = pytest.mark.mount


def test_json_fields_of_mounts(box):
    lost = json_fields.lost_fields(json_fields.mounts, box)
    assert not lost, "\n".join(lost)
