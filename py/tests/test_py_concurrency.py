"""Threads, tasks and loops that share a workspace, and calls that wait or are cancelled."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandfs


def test_threads_and_loops_lose_no_update(blocking_ws):
    blocking_ws.write("/count", "0")

    async def increment(ws):
        while True:
            version = (await ws.stat("/count")).version
            with contextlib.suppress(sandfs.VersionMismatch):
                count = int(await ws.read("/count"))
                return await ws.write("/count", str(count + 1), expected_version=version)

    async def tasks():
        await asyncio.gather(*(increment(blocking_ws.aio) for _ in range(5)))

    def thread(number):
        for _ in range(10):
            blocking_ws.append("/log", f"{number}\n")
        asyncio.run(tasks())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(thread, range(4)))
    assert blocking_ws.read("/count") == b"20"
    assert sorted(blocking_ws.read_text("/log").split()) == sorted("0123" * 10)


def test_fifty_attempts(blocking_ws):
    async def attempt(base, number):
        fork = await base.fork()
        async with fork.step():
            await asyncio.gather(*(fork.write(f"/{number}/{n}", str(number)) for n in range(3)))
        assert [it.path for it in await fork.changes()] == [f"/{number}/{n}" for n in range(3)]
        return fork

    async def main(base):
        await base.merge(*await asyncio.gather(*(attempt(base, n) for n in range(50))))

    asyncio.run(main(blocking_ws.aio))
    assert len(blocking_ws.changes()) == 150


def test_a_waiting_call_holds_neither_the_gil_nor_the_loop(files):
    source = files({"/a": "a", "/b": "b"})
    source.gate.clear()

    async def main(ws):
        await ws.mount("/s", source)
        calls = asyncio.gather(ws.read("/s/a"), asyncio.to_thread(ws.blocking.read, "/s/b"))
        while len(source.reads) < 2:
            await asyncio.sleep(0.001)
        await ws.write("/other", "goes on")
        await ws.fork()
        source.gate.set()
        assert await calls == [b"a", b"b"]

    asyncio.run(main(sandfs.AsyncWorkspace()))


def test_a_cached_call_ends_at_its_first_send(files):
    async def main(ws):
        await ws.mount("/s", files({"/a": "a"}))
        await ws.mount("/m", sandfs.MemorySource({"a": "a"}))
        await ws.write("/w/a", "a")
        for path in ["/s/a", "/m/a", "/w/a"]:
            await ws.read(path)
            for call in [ws.read(path), ws.stat(path), ws.exists(path), ws.list(path[:2])]:
                with pytest.raises(StopIteration):
                    call.send(None)
        for call in [ws.fork(), ws.write("/w/a", "b")]:
            with pytest.raises(StopIteration):
                call.send(None)

    # Each thread yields to its loop once in many calls. A new thread is far from that.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, main(sandfs.AsyncWorkspace())).result()


def test_cached_calls_do_not_starve_other_tasks():
    async def main(ws):
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(10_000):
            await ws.exists("/")
        assert other.done()

    asyncio.run(main(sandfs.AsyncWorkspace()))


def test_a_cancelled_read_leaves_other_readers_whole(files):
    source = files({"/a": "a"})
    source.gate.clear()

    async def main(ws):
        await ws.mount("/s", source)
        first = asyncio.create_task(ws.append("/s/a", "lost"))
        await asyncio.to_thread(source.entered.wait)
        second = asyncio.create_task(ws.read("/s/a"))
        await asyncio.sleep(0)
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        source.gate.set()
        assert await second in (b"a", b"alost")
        await ws.write("/s/a", "free")

    asyncio.run(main(sandfs.AsyncWorkspace()))


def test_a_cancelled_pull_goes_on_with_its_source_on_the_same_loop(async_files, tmp_path):
    source = async_files({"/a": "a", "/b": "b"})
    source.gate.clear()

    async def main(ws):
        await ws.mount("/s", source, max_concurrency=1)
        task = asyncio.create_task(ws.pull("/s", "out"))
        await asyncio.to_thread(source.entered.wait)
        task.cancel()
        source.gate.set()
        while not all((tmp_path / "out" / name).exists() for name in "ab"):
            await asyncio.sleep(0.01)
        assert source.loops == [asyncio.get_running_loop()] * 2

    asyncio.run(asyncio.wait_for(main(sandfs.AsyncWorkspace()), 60))


def test_a_cancelled_write_is_whole_or_not_there(blocking_ws):
    contents = [bytes([n]) * 400_000 for n in range(12)]

    async def main(ws):
        await ws.write("/a", contents[0])
        for number, content in enumerate(contents):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ws.write("/a", content), number / 2000)
            assert await ws.read("/a") in contents
            assert await ws.read("/README.md") == b"readme\n"

    asyncio.run(main(blocking_ws.aio))


def test_a_cancelled_step_is_taken_back(blocking_ws):
    async def main(ws):
        written = asyncio.Event()

        async def work():
            async with ws.step():
                await ws.write("/half", "")
                written.set()
                await asyncio.Event().wait()

        task = asyncio.create_task(work())
        await written.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await ws.changes() == []

    asyncio.run(main(blocking_ws.aio))
