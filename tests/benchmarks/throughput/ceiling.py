"""The ceiling: one process of Longwatch's HTTP client, used as Longwatch uses it, with no database and no rules."""

import asyncio
import gc
import json
import sys

import aiohttp
import httpx
import uvloop
from httpx_aiohttp import AiohttpTransport

from tests.benchmarks.fastprovider import SECRET


async def main(url, at_once):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())
    transport, headers = AiohttpTransport(client=session), {"authorization": f"Bearer {SECRET}"}

    async def read_for_ever(number):
        address = httpx.URL(f"{url}/v1/tasks/tk-{number:026}")
        while True:
            request = httpx.Request("GET", address, headers=headers, stream=httpx.ByteStream(b""))
            request.read()
            json.loads(await (await transport.handle_async_request(request)).aread())

    await asyncio.gather(*map(read_for_ever, range(at_once)))


if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(250_000, 5, 10)
    uvloop.run(main(sys.argv[1], int(sys.argv[2])))
