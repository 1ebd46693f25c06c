"""Work trees through the Python package."""

import asyncio

import pytest
import sandfs
from repositories import REPOSITORY, line

pytestmark = pytest.mark.usefixtures("python_in_box")


def test_an_unsaved_workspace_is_frozen_unless_it_follows(box):
    box.host(f"{REPOSITORY}\necho wip > wip.txt")
    with sandfs.Workspace() as frozen, sandfs.Workspace() as following:
        frozen.mount("/", "project")
        following.mount("/", sandfs.DirSource("project", follow=True))
        frozen.run(["sh", "-c", "git add -A; git commit -qm agent"])
        box.host(f"{line(1, 'user')}; git commit -qam user")
        assert [it.read("a.txt")[:2] for it in (frozen, following)] == [b"1\n", b"us"]
        assert frozen.refresh().repositories == [
            sandfs.RepositoryRefresh("/", 1, "merged", ["refs/remotes/source/main"])
        ]
        assert frozen.status().commits == 1
        assert frozen.apply(branch="done").taken_along == ["/wip.txt"]
    with pytest.raises(ValueError, match="choose one"):
        sandfs.DirSource("project", frozen=True, follow=True)


def test_saved_workspaces_are_found_by_repository_and_pruned(box):
    async def main():
        done = await sandfs.AsyncWorkspace.create("done", "project")
        await (await done.fork("busy")).write("new", "")
        await sandfs.AsyncWorkspace.create("elsewhere", "other")
        assert await sandfs.AsyncWorkspace.names(folder="project/src") == ["busy", "done"]
        assert await sandfs.AsyncWorkspace.prune(older_than=3600) == []
        return await sandfs.AsyncWorkspace.prune(folder="project")

    box.host(REPOSITORY)
    box.host("echo > f", "other")
    busy, done = asyncio.run(main())
    assert (done, "1 change" in busy.kept_because) == (sandfs.Pruned("done", None), True)
    assert sandfs.Workspace.names() == ["busy", "elsewhere"]
