"""The tool `run`, through the official client."""

import pytest
from anyio.from_thread import start_blocking_portal
from listings import PROJECT
from mcp.client.client import Client
from mcp.client.stdio import StdioServerParameters

PATIENCE = 120


class Agent:
    """One client's session with a new server."""

    def __init__(self, box, *flags):
        args = ["serve", "--mcp", "ws", *flags]
        server = StdioServerParameters(command=box.program, args=args, env=box.env, cwd=box.dir)
        self.portal, self.client = box.stack.enter_context(start_blocking_portal()), Client(server)
        # Not enter_context, which would throw a test's failure into the client's task groups.
        session = self.portal.wrap_async_context_manager(self.client)
        session.__enter__()
        box.stack.callback(session.__exit__, None, None, None)

    def tools(self):
        return [tool.name for tool in self.portal.call(self.client.list_tools).tools]

    def start(self, tool, **arguments):
        """A future of the result. Cancelling it cancels the call."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result(PATIENCE)

    def run(self, command, **arguments):
        result = self.call("run", command=command, **arguments)
        assert "exit_code" in result.structured_content, result.content[-1].text
        return result.structured_content | {"text": result.content[-1].text}


@pytest.fixture
def agent(box):
    box.create()
    return Agent(box, "--allow-run")


def test_run_is_offered_only_when_allowed(box):
    box.create()
    agent = Agent(box)
    assert "run" not in agent.tools()
    refusal = agent.start("run", command="echo > new")
    assert refusal.exception(PATIENCE) or refusal.result().is_error
    assert box.changes() == []


def test_a_command_sees_the_tools_work_and_is_one_step(box):
    box.create()
    box.env["MINE"] = "the server's"
    agent = Agent(box, "--allow-run")
    agent.call("write", path="tool", content="tool\n")
    ran = agent.run('cat - tool; pwd; echo "$MINE" >&2; echo a > a; rm README.md; exit 3')
    assert (ran["exit_code"], ran["timed_out"]) == (3, False)
    assert (ran["stdout"], ran["stderr"]) == (f"tool\n{box.project}\n", "the server's\n")
    assert agent.run("stat -c %a a; echo $SANDFS_WORKSPACE")["stdout"] == "644\nws\n"
    assert box.changes() == ["D README.md", "A a", "A tool"]
    agent.call("undo")
    assert box.changes() == ["A tool"]


def test_much_or_odd_output_is_cut_to_size(agent):
    ran = agent.run(r"echo first; seq 1000000; printf '\351\0last\n'")
    assert ran["stdout"].startswith("first\n") and ran["stdout"].endswith("last\n")
    assert len(ran["text"]) < 60_000


def test_bad_arguments(agent):
    for arguments in [{}, {"command": "a\0b"}, {"command": "true", "timeout": -1}]:
        assert agent.call("run", **arguments).is_error, arguments
    assert agent.run("no-such-program")["exit_code"] == 127
    assert agent.run("true", timeout=10**15)["exit_code"] == 0


def test_git_is_refused_unless_it_is_allowed(box):
    box.create(PROJECT + "git init -q; git add .; git commit -qm First")
    hook = "echo x > .git/hooks/pre-commit; echo > new"
    assert ".git/hooks/pre-commit" in Agent(box, "--allow-run").run(hook)["text"]
    box.run("test -e new; test ! -e .git/hooks/pre-commit")
    Agent(box, "--allow-run", "--allow-git").run(hook)
    box.run("test -e .git/hooks/pre-commit")


def test_the_servers_policy_binds_its_commands(box):
    box.create()
    agent = Agent(box, "--allow-run", "--hide", "docs", "--read-only", "README.md")
    ran = agent.run("ls; echo x > README.md; echo > new")
    assert ran["stdout"] == "README.md\nsrc\n" and "README.md" in ran["text"].split("src\n")[1]
    assert box.changes() == ["A new"]


def test_a_read_only_server_changes_nothing(box):
    box.create()
    Agent(box, "--allow-run", "--read-only").start("run", command="rm -r ./*; :>a").exception()
    assert box.changes() == []


def test_a_timeout_keeps_the_output_and_the_changes(box, agent):
    ran = agent.run("echo early | tee new; sleep 600", timeout=1)
    assert (ran["timed_out"], ran["exit_code"], ran["stdout"]) == (True, 124, "early\n")
    assert (box.changes(), box.sleepers()) == (["A new"], [])


def test_cancelling_kills_the_command_and_drops_its_changes(box, agent):
    call = agent.start("run", command="echo > new; setsid sleep 600 & sleep 600")
    box.until(lambda: len(box.sleepers()) == 2)
    assert not agent.call("write", path="meanwhile", content="").is_error
    call.cancel()
    box.until(box.is_cleared)
    assert agent.run("ls")["stdout"] == "README.md\ndocs\nmeanwhile\nsrc\n"


def test_a_conflict_is_reported(box, agent):
    call = agent.start("run", command="echo run > README.md; sleep 600; true")
    box.until(box.sleepers)
    agent.call("write", path="README.md", content="tool\n")
    box.end_sleepers()
    text = call.result(PATIENCE).content[-1].text
    assert "conflict" in text.lower() and "README.md" in text


def test_a_killed_daemon_takes_the_command_along_and_keeps_its_changes(box, agent):
    agent.start("run", command="echo > new; sleep 600")
    box.until(box.sleepers)
    box.kill_daemon()
    box.until(lambda: not box.sleepers())
    box.until(lambda: box.changes() == ["A new"])
