"""The server under 64 clients, a tenth of whose requests are bad: python -m benchmarks.soak [MINUTES]. Linux only."""

import asyncio
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import httpx

from benchmarks.data import written
from tests.helpers import serving

BAD = [b"{", b"[]", b"\xff\xfe", b'{"answer": 3}', b'{"answer": "a", "context": ""}', b"[" * 100_000, b" " * (9 << 20)]


async def load(url: str, server: int, minutes: int) -> None:
    cases, rng, statuses = (
        [item.case for item in written("dev") if item.task == "written_short"],
        random.Random(0),
        Counter(),
    )
    end = time.monotonic() + 60 * minutes
    async with httpx.AsyncClient(base_url=url, timeout=600, headers={"Content-Type": "application/json"}) as client:

        async def send() -> None:
            while time.monotonic() < end:
                case = rng.choice(cases)  # each context is new, so that the caches fill and turn over
                good = {"json": {"answer": case.answer, "context": [f"Ticket {rng.random()}.", str(case.context)]}}
                try:
                    reply = await client.post(
                        "/v1/check", **({"content": rng.choice(BAD)} if rng.random() < 0.1 else good)
                    )
                    statuses[reply.status_code] += 1
                except httpx.TransportError as error:
                    statuses[type(error).__name__] += 1

        clients = asyncio.gather(*(send() for _ in range(64)))
        for minute in range(1, minutes + 1):
            await asyncio.sleep(60)
            resident = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server}/status").read_text())[1])
            print(f"minute {minute}: {resident * 1024 / 1e6:.0f} MB, {dict(statuses)}", flush=True)
        await clients


def main(minutes: str = "10") -> None:
    with serving() as (url, server):
        asyncio.run(load(url, server.pid, int(minutes)))
        server.terminate()
        print(server.stdout.read(), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
