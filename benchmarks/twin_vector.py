"""How long a vector of 64 twins takes to step, against the time of one call.

    python benchmarks/twin_vector.py

A loopback server in another process answers each call after 0.2 seconds. All times are medians of
one run, which takes about ten seconds and needs an idle machine. It prints the row for
docs/how-to/train-with-any-library.md, and the server's CPU time, to show how little of it is that.
"""

import asyncio
import json
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from twingym.simulators import make_twin, make_twin_vec

TWINS, STEPS, DELAY = 64, 20, 0.2
TARGET = 1.25

_CHOICE = {"message": {"content": "328\n[REWARD -1]"}, "finish_reason": "stop"}
_BODY = json.dumps({"data": [], "choices": [_CHOICE]}).encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve one connection, with as little work as can be, since the client shares the machine."""
    while await reader.readline():
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.partition(b"content-length:")[2].split(b"\r")[0] or 0))
        await asyncio.sleep(DELAY)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(_BODY), _BODY))


def serve(pipe: Connection) -> None:
    """Send the port down the pipe, and then this process's CPU seconds whenever asked."""

    def tell_cpu() -> None:
        pipe.recv()
        pipe.send(time.process_time())

    async def forever() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=2 * TWINS)
        asyncio.get_running_loop().add_reader(pipe.fileno(), tell_cpu)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def measure(step: Callable[[], object], server: Connection) -> list[float]:
    """Return a step's median seconds: on the clock, of this process's CPU, and of the server's."""

    def clocks() -> tuple[float, float, float]:
        server.send(None)
        served = server.recv()
        return time.perf_counter(), time.process_time(), served

    step()  # which opens the connections
    spent = []
    for _ in range(STEPS):
        before = clocks()
        step()
        spent.append([now - then for now, then in zip(clocks(), before, strict=True)])
    return [statistics.median(column) for column in zip(*spent, strict=True)]


if __name__ == "__main__":
    load = os.getloadavg()[0]
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    model = f"openai/delayed@http://127.0.0.1:{ours.recv()}/v1"
    twin, twins = make_twin("Taxi", model), make_twin_vec("Taxi", model, TWINS)
    twin.reset(seed=0)
    twins.reset(seed=0)
    one, _, _ = measure(lambda: twin.step(twin.action_space.sample()), ours)
    many, cpu, served = measure(lambda: twins.step(twins.action_space.sample()), ours)
    print(f"| Machine | One twin | {TWINS} twins | Ratio | Their CPU time | The server's |")
    print("|---|---|---|---|---|---|")
    print(
        f"| {os.cpu_count()} CPU cores, load average {load:.1f} | {one:.3f} s | {many:.3f} s "
        f"| {many / one:.2f} | {cpu:.3f} s | {served:.3f} s |"
    )
    print(f"\nThe target is a ratio of at most {TARGET}.")
    sys.exit(many / one > TARGET)
