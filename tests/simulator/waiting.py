import asyncio


async def eventually(fetch, done):
    async with asyncio.timeout(30):
        while not done(value := await fetch()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value
