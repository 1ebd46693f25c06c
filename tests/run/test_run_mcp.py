"""The tool `run`, through the official client."""

import functools

import pytest
from harness.processes import wait_until
from harness.settings import TIMEOUT
from listings import PROJECT


@pytest.fixture
def agent(box):
    box.create()
    return box.connect("ws", "--allow-run")


def test_run_is_offered_only_when_allowed(box):
    box.create()
    agent = box.connect()
    assert "run" not in agent.tools()
    refusal = agent.start("run", command="echo > new")
    assert refusal.exception(TIMEOUT) or refusal.result().is_error
    assert box.changes() == []


def test_a_command_sees_the_tools_work_and_is_one_step(box):
    box.create()
    box.env["MINE"] = "the server's"
    agent = box.connect("ws", "--allow-run")
    agent.result("write", path="tool", content="tool\n")
    ran = agent.run('cat - tool; pwd; echo "$MINE" >&2; echo a > a; rm README.md; exit 3')
    assert (ran["exit_code"], ran["timed_out"]) == (3, False)
    assert (ran["stdout"], ran["stderr"]) == (f"tool\n{box.project}\n", "the server's\n")
    assert agent.run("stat -c %a a; echo $SANDFS_WORKSPACE")["stdout"] == "644\nws\n"
    assert box.changes() == ["D README.md", "A a", "A tool"]
    agent.result("undo")
    assert box.changes() == ["A tool"]


def test_much_or_odd_output_is_cut_to_size(agent):
    ran = agent.run(r"echo first; seq 1000000; printf '\351\0last\n'")
    assert ran["stdout"].startswith("first\n") and ran["stdout"].endswith("last\n")
    assert len(ran["text"]) < 60_000


def test_bad_arguments(agent):
    for arguments in [{}, {"command": "a\0b"}, {"command": "true", "timeout": -1}]:
        assert agent.result("run", **arguments).is_error, arguments
    assert agent.run("no-such-program")["exit_code"] == 127
    assert agent.run("true", timeout=10**15)["exit_code"] == 0


def test_git_is_refused_unless_it_is_allowed(box):
    box.create(PROJECT + "git init -q; git add .; git commit -qm First")
    hook = "echo x > .git/hooks/pre-commit; echo > new"
    assert ".git/hooks/pre-commit" in box.connect("ws", "--allow-run").run(hook)["text"]
    box.run("test -e new; test ! -e .git/hooks/pre-commit")
    box.connect("ws", "--allow-run", "--allow-git").run(hook)
    box.run("test -e .git/hooks/pre-commit")


def test_the_servers_policy_binds_its_commands(box):
    box.create()
    agent = box.connect("ws", "--allow-run", "--hide", "docs", "--read-only", "README.md")
    ran = agent.run("ls; echo x > README.md; echo > new")
    assert ran["stdout"] == "README.md\nsrc\n" and "README.md" in ran["text"].split("src\n")[1]
    assert box.changes() == ["A new"]


def test_a_read_only_server_changes_nothing(box):
    box.create()
    box.connect("ws", "--allow-run", "--read-only").start(
        "run", command="rm -r ./*; :>a"
    ).exception()
    assert box.changes() == []


def test_a_timeout_keeps_the_output_and_the_changes(box, agent):
    ran = agent.run("echo early | tee new; sleep 600", timeout=1)
    assert (ran["timed_out"], ran["exit_code"], ran["stdout"]) == (True, 124, "early\n")
    assert (box.changes(), box.sleepers()) == (["A new"], [])


def test_cancelling_kills_the_command_and_drops_its_changes(box, agent):
    call = agent.start("run", command="echo > new; setsid sleep 600 & sleep 600")
    wait_until(lambda: len(box.sleepers()) == 2)
    assert not agent.result("write", path="meanwhile", content="").is_error
    call.cancel()
    wait_until(box.is_cleared)
    assert agent.run("ls")["stdout"] == "README.md\ndocs\nmeanwhile\nsrc\n"


def test_a_tools_write_reaches_the_running_command(box, agent):
    call = agent.start("run", command="echo run > README.md; sleep 600; cat README.md")
    wait_until(box.sleepers)
    assert "run" in agent.result("read", path="README.md").content[-1].text
    agent.result("write", path="README.md", content="tool\n")
    box.end_sleepers()
    assert call.result(TIMEOUT).structured_content["stdout"] == "tool\n"


def test_a_background_program_is_started_read_and_stopped(box, agent):
    started = agent.run(
        "echo port $SANDFS_PORT; until test -e go; do sleep .05; done; echo more; sleep 600",
        background=True,
    )
    assert started["running"] and started["exit_code"] is None
    (listed,) = box.json("ps")
    assert (listed["id"], started["stdout"]) == (started["id"], f"port {listed['port']}\n")
    agent.result("write", path="go", content="")
    read = functools.partial(agent.result, "run", id=started["id"])
    assert read(offset=started["next_offset"], timeout=60).structured_content["stdout"] == "more\n"
    assert read(stop=True).structured_content["exit_code"] == 143
    assert box.sleepers() == []
    assert agent.run("exit 4", background=True)["stdout"] == ""


def test_an_agent_reaches_only_its_own_background_programs(box, agent):
    owners = box.sandfs("run", "ws", "--detach", "--", "sleep", "600").stdout.strip()
    for arguments in [{"id": owners}, {"id": owners, "stop": True}, {"id": "x", "command": "true"}]:
        assert agent.result("run", **arguments).is_error
    assert len(box.sleepers()) == 1


def test_a_long_command_reports_progress(box, agent):
    async def note(progress, total, message):
        seen.append(progress)
        if len(seen) == 2:
            box.end_sleepers()

    seen = []
    call = functools.partial(agent.client.call_tool, progress_callback=note)
    agent.portal.call(call, "run", {"command": "sleep 600"})
    assert seen[:2] == [1, 2]


def test_a_killed_daemon_takes_the_command_along_and_keeps_its_changes(box, agent):
    agent.start("run", command="echo > new; sleep 600")
    wait_until(box.sleepers)
    box.kill_daemon()
    wait_until(lambda: not box.sleepers())
    wait_until(lambda: box.changes() == ["A new"])
