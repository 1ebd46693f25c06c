"""What all Python tests share. `pyproject.toml` puts it on the path, and loads `harness.plugin`.

The central type is `box.Box`: a temporary folder with its own sandfs home, in which a test runs the
real command. Each suite's `conftest.py` adds the methods and fixtures that only that suite needs.
"""

import pytest

# Failed assertions in these modules then show their values, as those in tests do.
pytest.register_assert_rewrite("harness.agent", "harness.box", "harness.repository")
