"""Renaming a workspace that sandboxes and agents use."""


def test_a_workspace_with_a_sandbox_is_not_renamed(box, via):
    box.create()
    box.sandfs("start", "ws", *box.run_flags)
    box.run("echo new > new")
    assert '"sandfs stop ws"' in box.sandfs("rename", "ws", "next", status=1).stderr
    box.sandfs("stop", "ws")
    box.sandfs("rename", "ws", "next")
    assert box.out("cat new; echo $SANDFS_WORKSPACE", ws="next") == "new\nnext\n"


def test_an_agent_follows_its_workspace_and_not_the_old_name(box):
    box.create()
    box.sandfs("mount", "ws", "./copy", "--via", "copy")
    agent = box.connect()
    agent.result("write", path="before", content="1")
    box.sandfs("rename", "ws", "next")
    box.sandfs("create", "ws")
    # The agent may still name a file by its path in the copy.
    assert not agent.result("write", path=str(box.dir / "copy/after"), content="2").is_error
    assert (box.changes("next"), box.changes("ws")) == (["A after", "A before"], [])
