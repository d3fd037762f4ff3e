"""Replaces NCCL alone, so that vLLM's own sender and receiver can run on a CPU.

A server loads it as `--worker-extension-cls nccl_on_cpu.Worker`, in vLLM's environment.
"""

import torch


class Communicator:
    """Carries the bytes through the store in which the two sides met."""

    disabled = False

    def __init__(self, group, device):
        self.rank, self._store, self._count = group.rank, group.store, 0

    def broadcast(self, tensor, src, stream=None):
        self._count += 1
        key, raw = f"tensor/{self._count}", tensor.view(-1).view(torch.uint8)
        if self.rank == src:
            self._store.set(key, raw.numpy().tobytes())
        else:
            raw.copy_(torch.frombuffer(bytearray(self._store.get(key)), dtype=torch.uint8))

    def destroy(self):
        self._store = None


def install(assign=setattr):
    from vllm.distributed.device_communicators import pynccl

    assign(pynccl, "PyNcclCommunicator", Communicator)
    assign(torch.accelerator, "current_device_index", lambda: 0)


class Worker:
    def use_nccl_on_cpu(self):
        install()
