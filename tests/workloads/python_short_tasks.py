"""Many tasks that last milliseconds, so that their memory is reused while it is read."""

import asyncio


async def inside_short():
    await asyncio.sleep(0.002)


async def inside_long():
    await asyncio.sleep(0.006)


async def short():
    await inside_short()


async def long():
    await inside_long()


async def client():
    while True:
        await asyncio.create_task(short())
        await asyncio.create_task(long())


async def main():
    print("ready", flush=True)
    await asyncio.gather(*(client() for _ in range(300)))


asyncio.run(main())
