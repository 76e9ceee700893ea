"""Tasks that wait in each of asyncio's ways, or that burn CPU in turn."""

import asyncio
import json
import sys
import time


async def nap():
    await asyncio.sleep(1000)


async def numbers():
    await nap()
    yield 1


async def iterates():
    async for _ in numbers():
        pass


def start(name, coroutine):
    return asyncio.get_running_loop().create_task(coroutine, name=name)


async def awaits():
    await start("awaited", nap())


async def gathers():
    await asyncio.gather(start("gathered-1", nap()), start("gathered-2", iterates()))


async def waits():
    await asyncio.wait([start("waited-for", nap())])


async def shields():
    await asyncio.shield(start("shielded", nap()))


async def groups():
    async with asyncio.TaskGroup() as group:
        group.create_task(nap(), name="grouped")


def own_view(task):
    frames, awaited = [], task.get_coro()
    while hasattr(awaited, "cr_frame"):
        frames.append([awaited.cr_frame.f_code.co_name, awaited.cr_frame.f_lineno])
        awaited = awaited.cr_await
    return frames


async def hang():
    parents = [awaits, gathers, waits, shields] + [groups] * hasattr(asyncio, "TaskGroup")
    kept = [start(parent.__name__, parent()) for parent in parents] + [start(None, nap())]
    ended = start("ended", asyncio.sleep(0))
    await asyncio.sleep(0.05)
    others = asyncio.all_tasks() - {asyncio.current_task(), kept[-1]}
    print("ready")
    print(json.dumps({task.get_name(): own_view(task) for task in others}), flush=True)
    await asyncio.Event().wait()
    return ended


async def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(300))


async def worker(seconds):
    used = 0
    for _ in range(20):
        before = time.thread_time()
        await burn(seconds)
        used += time.thread_time() - before
        await asyncio.sleep(0)
    return used


async def work():
    print("ready", flush=True)
    input()
    tasks = [start("größer", worker(0.015)), start(None, worker(0.005))]
    used = await asyncio.gather(*tasks)
    print(json.dumps({task.get_name(): one for task, one in zip(tasks, used)}))


async def crowd():
    tasks = [start(None, nap()) for _ in range(int(sys.argv[2]))]
    await asyncio.sleep(0.05)
    print("ready", flush=True)
    await asyncio.wait(tasks)


def outside_any_task():
    sum(range(10**7))


if sys.argv[-1] == "uvloop":
    import uvloop

    uvloop.install()
asyncio.run(globals()[sys.argv[1]]())
outside_any_task()
