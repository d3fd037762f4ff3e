"""How long a vector of 64 twins takes to step, against the time of one call.

    python benchmarks/twin_vector.py

A loopback server in another process answers each call after 0.2 seconds. Both times are medians of
one run.
"""

import asyncio
import json
import multiprocessing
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


def serve(port: Connection) -> None:
    async def forever() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=2 * TWINS)
        port.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def measure(step: Callable[[], object]) -> tuple[float, float]:
    """Return a step's median seconds, and its mean CPU seconds."""
    step()  # which opens the connections
    seconds, cpu = [], time.process_time()
    for _ in range(STEPS):
        began = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), (time.process_time() - cpu) / STEPS


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    model = f"openai/delayed@http://127.0.0.1:{ours.recv()}/v1"
    twin, twins = make_twin("Taxi", model), make_twin_vec("Taxi", model, TWINS)
    twin.reset(seed=0)
    twins.reset(seed=0)
    one, _ = measure(lambda: twin.step(twin.action_space.sample()))
    many, cpu = measure(lambda: twins.step(twins.action_space.sample()))
    print(f"one twin: {one:.3f} s a step")
    print(f"{TWINS} twins: {many:.3f} s a step, of which {cpu:.3f} CPU seconds")
    print(f"ratio: {many / one:.2f} (target: at most {TARGET})")
    sys.exit(many / one > TARGET)
