"""langchain-tests' suite for a sandbox of deepagents."""

import pytest
from deepagents.backends import LocalShellBackend
from langchain_tests.integration_tests import SandboxIntegrationTests
from sandfs.integrations.deepagents import SandfsSandbox

pytestmark = pytest.mark.anyio

RELATIVE = "it expects relative paths from glob, and deepagents now requires absolute ones"
# These cases are older than the contract of deepagents, and so also fail on its own local backend.
OUTDATED = {
    "test_write_existing_file_fails": "it expects an error, and write now replaces a file",
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "it expects directories from glob, which now gives only files",
}


@pytest.fixture(autouse=True)
def expect_outdated_cases_to_fail(request):
    if reason := OUTDATED.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


class TestSandfs(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with SandfsSandbox() as sandbox:
            yield sandbox


@pytest.mark.parametrize("case", OUTDATED)
def test_an_outdated_case_fails_on_the_local_backend_too(case, tmp_path):
    backend = LocalShellBackend(tmp_path, virtual_mode=False, inherit_env=True)
    with pytest.raises(AssertionError):
        getattr(TestSandfs(), case)(backend, str(tmp_path))
