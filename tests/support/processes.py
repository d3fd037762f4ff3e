"""Real ranks on loopback, for the price of one import of torch. They have no launcher above them,
so whatever ends them is twingym's own doing."""

import contextlib
import multiprocessing
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

HUNG = 300  # seconds
ACCELERATE_LAUNCH = [sys.executable, "-P", __file__]  # the real one, kept to loopback
_PRELOADED = [
    "accelerate",
    "peft",
    "torch.distributed.fsdp",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
    "twingym.train.loop.ranks",
    "twingym.train.loop.loop",
]


class Ended(NamedTuple):
    status: int
    value: Any  # what the body returned or raised; None if the process never got that far
    printed: str


def launch(device, count, body, *arguments, variables=None):
    """Rank 0 works in the current folder, and each other in an empty one, as on another machine."""
    context = multiprocessing.get_context("forkserver" if device == "cpu" else "spawn")
    context.set_forkserver_preload(_PRELOADED)
    store = _loopback_store(0)
    shared = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "ACCELERATE_USE_CPU": str(device == "cpu"),
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count)),
        **(variables or {}),
    }
    ranks = []
    for rank in range(count):
        own = shared | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank))
        folder, log = Path(f"rank-{rank}" if rank else ".").resolve(), Path(f"rank-{rank}.log")
        folder.mkdir(exist_ok=True)
        reader, writer = context.Pipe(duplex=False)
        place = own, folder, log.resolve(), writer
        process = context.Process(target=_run, args=(*place, body, arguments))
        process.start()
        writer.close()
        ranks.append((process, reader, log))
    try:
        return [_wait_for(*each) for each in ranks]
    finally:
        for process, _, _ in ranks:
            process.kill()


def values_of(ended):
    for each in ended:
        assert each.status == 0 and not isinstance(each.value, Exception), [
            each.printed for each in ended
        ]
    return [each.value for each in ended]


def _loopback_store(port):
    """Left to itself, torch's store listens on every interface."""
    import torch.distributed as dist

    listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    return dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())


def _wait_for(process, reader, log):
    value = None
    assert reader.poll(HUNG), f"A rank hangs. {log.read_text()}"
    with contextlib.suppress(EOFError):
        value = reader.recv()
    process.join(HUNG)
    assert process.exitcode is not None, f"A rank does not exit. {log.read_text()}"
    return Ended(process.exitcode, value, log.read_text())


def _run(variables, folder, log, writer, body, arguments):
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    try:
        value = body(*arguments)
    except Exception as error:
        traceback.print_exc()
        value = error
    writer.send(value)


if __name__ == "__main__":
    from accelerate.commands.launch import main
    from torch.distributed.elastic.rendezvous import static_tcp_rendezvous

    static_tcp_rendezvous.TCPStore = lambda _, port, *rest, **options: _loopback_store(port)
    main()
