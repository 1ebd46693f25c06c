"""`on_change`: each change, in order, to a callback or an iterator."""

import asyncio
import random
import threading

import pytest


def brief(events):
    return [(it.kind, it.path) for it in events]


def test_an_iterator_gets_all_until_it_is_closed(blocking_ws):
    blocking_ws.write("/before", "")
    with blocking_ws.on_change() as events:
        with blocking_ws.step("edit"):
            blocking_ws.write("/a", "")
        first = next(events)
        blocking_ws.fork().write("/in-fork", "")
        blocking_ws.write("/README.md", "")
        blocking_ws.remove("/a")
    assert (first.kind, first.path, first.door, first.step) == ("added", "/a", "python", "edit")
    assert brief(events) == [("modified", "/README.md"), ("deleted", "/a")]


@pytest.mark.parametrize("is_async", [False, True])
def test_close_returns_once_the_callback_has_had_all(blocking_ws, is_async):
    seen = []

    async def later(event):
        await asyncio.sleep(0)
        seen.append(event)

    with blocking_ws.on_change(later if is_async else seen.append):
        for number in range(100):
            blocking_ws.write(f"/{number}", "")
    blocking_ws.write("/after", "")
    assert brief(seen) == [("added", f"/{number}") for number in range(100)]


def test_on_an_event_loop(blocking_ws):
    seen = []

    async def main(ws):
        async def callback(event):
            seen.append((await ws.read(event.path), threading.current_thread()))

        async with ws.on_change(callback), ws.on_change() as events:
            await ws.write("/a", "a")
            assert (await events.__anext__()).path == "/a"
            await ws.write("/b", "b")
        assert [it.path async for it in events] == ["/b"]

    asyncio.run(main(blocking_ws.aio))
    assert seen == [(b"a", threading.current_thread()), (b"b", threading.current_thread())]


def test_a_change_can_be_read_when_it_is_delivered(blocking_ws):
    found = []
    with blocking_ws.on_change(lambda event: found.append(blocking_ws.exists(event.path))):
        for number in range(1000):
            blocking_ws.write(f"/{number}", "")
    assert found.count(True) == 1000


def test_a_callback_that_raises_is_logged_and_called_again(blocking_ws, caplog):
    with blocking_ws.on_change(lambda event: 1 / 0):
        blocking_ws.write("/a", "")
        blocking_ws.write("/b", "")
    assert [it.exc_info[0] for it in caplog.records] == [ZeroDivisionError] * 2


def test_an_iterator_ends_with_its_workspace(blocking_ws):
    events = blocking_ws.on_change()
    blocking_ws.write("/a", "")
    assert next(events).path == "/a"
    ended = threading.Event()

    def drain():
        list(events)
        ended.set()

    threading.Thread(target=drain, daemon=True).start()
    blocking_ws.delete(force=True)
    assert ended.wait(10)


@pytest.mark.parametrize("blocking_ws", ["saved"], indirect=True)
def test_other_doors(blocking_ws, box):
    with blocking_ws.on_change() as events:
        box.output("sh", "ws", "-c", "touch a")
        box.output("undo", "ws")
    assert [(it.door, it.kind) for it in events] == [("shell", "added"), ("command", "deleted")]


def test_a_mirror_ends_up_equal(blocking_ws):
    def tree(top):
        found = [top] if blocking_ws.exists(top) else []
        if found and blocking_ws.stat(top).kind == "dir":
            found = blocking_ws.glob("**", top)
        return {
            path: blocking_ws.read(path) for path in found if blocking_ws.stat(path).kind == "file"
        }

    mirror, chance = tree("/"), random.Random(1)
    blocking_ws.snapshot("start")
    paths = ["/a", "/b", "/a/b", "/src", "/src/app.py", "/src/a"]
    for number in range(25):
        one, other = chance.sample(paths, 2)
        script = chance.choice(
            [f"echo {number} > {one}", f"mkdir -p {one}", f"rm -r {one}"]
            + [f"{verb} {one} {other}" for verb in ["mv", "mv", "cp -r"]]
        )
        with blocking_ws.on_change() as events:
            if number % 10 == 9:
                blocking_ws.restore("start")
            else:
                blocking_ws.shell(script)
        for top in [path for it in events for path in (it.path, it.renamed_from) if path]:
            mirror = {k: v for k, v in mirror.items() if not f"{k}/".startswith(f"{top}/")}
            mirror.update(tree(top))
        assert mirror == tree("/"), script
