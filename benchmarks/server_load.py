"""Sends 2,000 requests from 16 clients to a server on loopback, every fifth of them bad."""

import argparse
import asyncio
import io
import re
import subprocess
import sys
import time
from collections import Counter

import aiohttp
import numpy as np

from benchmarks.jobs import kilobytes
from sprint_bridge import api

REQUESTS = 2000
CLIENTS = 16
BAD = [b"{", b'{"data": [[1, 2], [3]]}', b'{"data": [[NaN]]}', b"\x93NUMPY\1\0junk"]


async def load(url: str, pid: int, model: api.AcousticModel) -> None:
    random = np.random.default_rng(0)
    dimension = api.info(model).input_dim
    inputs = [
        random.normal(size=(frames, dimension)).astype(np.float32) for frames in range(5, 200, 15)
    ]
    expected = [model.outputs(features) for features in inputs]
    numbers = iter(range(REQUESTS))
    outcomes = Counter[str]()
    memory = []

    async def client(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            if number % 400 == 399:
                memory.append(kilobytes(pid, "VmRSS") // 1000)
            if number % 5 == 4:
                async with session.post("/classify", data=BAD[number % len(BAD)]) as refusal:
                    outcomes[f"bad, status {refusal.status}"] += 1
                continue
            index = number % len(inputs)
            np.save(body := io.BytesIO(), inputs[index])
            as_json = {"data": inputs[index].tolist()} if number % 2 else None
            async with session.post(
                "/classify", json=as_json, data=None if as_json else body.getvalue()
            ) as job:
                path = f"/result/{(await job.json())['id']}?wait=60"
            async with session.get(path) as result:
                outputs = (await result.json())["outputs"]
            outcomes["right" if np.allclose(outputs, expected[index], atol=1e-6) else "wrong"] += 1

    began = time.monotonic()
    async with aiohttp.ClientSession(url) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    print(f"{dict(outcomes)} in {time.monotonic() - began:.0f} s; MB every 400 requests: {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a config or a checkpoint")
    model = parser.parse_args().model
    command = [sys.executable, "-m", "sprint_bridge", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stderr or () if (found := re.search(r"http:\S+", line))
            )
            asyncio.run(load(url, server.pid, api.AcousticModel(model)))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
