"""The processes of one run, and the messages between rank 0 and the others."""

import atexit
import contextlib
import datetime
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from ...core.errors import InputError, Stopped, TwingymError, require_extra
from ..policy.devices import Device, allocating, has_gpu
from ..policy.launch import EndedByRankZero, local_process_count, process_count, uninterrupted
from .watch import Watch

IDLE_LIMIT = datetime.timedelta(days=7)  # workers wait this long for a command, as during rollouts
SILENCE_LIMIT = datetime.timedelta(minutes=10)  # after which a machine counts as lost

_FAILED, _FINISHED = "failed", "finished"
_ERRORS = {"input": InputError, "stopped": Stopped, "bug": RuntimeError}


class Message(NamedTuple):
    """A command or its reply.

    It travels as JSON and safetensors, so nothing is ever unpickled.

    A command `is_joint` if obeying it runs collectives, in which a failure strands the others.
    """

    kind: str
    data: Any = None
    tensors: Mapping[str, Tensor] = MappingProxyType({})
    is_joint: bool = False


Obey = Callable[[Message], Message]


class Team:
    """The processes of one run.

    `group` carries tensors between devices. Commands go over gloo instead, so that no process waits
    in NCCL, whose timeout a long rollout would pass.
    """

    def __init__(self) -> None:
        _join()
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.group: Any = dist.new_group(backend="nccl" if has_gpu() else "gloo")
        self._control: Any = dist.new_group(backend="gloo", timeout=IDLE_LIMIT)
        self._pulse: Any = dist.new_group(backend="gloo", timeout=SILENCE_LIMIT)
        self._device = Device.choose("float32")
        self._watch = Watch(self._pulse, self.group.abort if has_gpu() else lambda: None)

    def ask(self, commands: Sequence[Message], obey: Obey) -> list[Message]:
        """Give each rank a command, and return their replies.

        On rank 0, with a command for each rank. It obeys its own while the others do theirs.
        """
        with uninterrupted(), self._depending():
            for rank in range(1, self.size):
                self._send(commands[rank], rank)
            outcomes = [self._attempt(commands[0], obey)]
            outcomes += [self._receive(rank) for rank in range(1, self.size)]
        replies = []
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            if outcome.kind == _FAILED:
                raise _ERRORS[outcome.data["kind"]](outcome.data["text"])
            replies.append(outcome)
        return replies

    def serve(self, obey: Obey) -> Any:
        """Obey commands until rank 0 finishes, and return what it finished with."""
        with self._depending():
            while (command := self._receive(0)).kind != _FINISHED:
                outcome = self._attempt(command, obey)
                if isinstance(outcome, Exception):
                    outcome = Message(_FAILED, self._described(outcome))
                self._send(outcome, 0)
        return command.data

    def finish(self, data: Any) -> None:
        with contextlib.suppress(Stopped), uninterrupted(), self._depending():
            for rank in range(1, self.size):
                self._send(Message(_FINISHED, data), rank)

    def close(self) -> None:
        self._watch.close()
        if self._watch.cause:
            atexit.unregister(_leave)  # a tidy end would wait for the lost process
        else:
            for group in (self.group, self._control, self._pulse):
                dist.destroy_process_group(group)

    def _attempt(self, command: Message, obey: Obey) -> Message | Exception:
        try:
            with allocating():
                # So that our collectives never overlap those of vLLM's weight transfer.
                self._device.synchronize()
                reply = obey(command)
                self._device.synchronize()
        except Exception as error:
            if not command.is_joint:
                return error
            if not self._watch.cause:
                self._watch.sound(self._described(error)["text"])
            raise self._broken() from error
        return reply

    @contextlib.contextmanager
    def _depending(self) -> Iterator[None]:
        if self._watch.cause:
            raise self._broken()
        self._watch.is_busy = True
        try:
            yield
        except RuntimeError as error:  # gloo's word for a closed connection
            self._watch.sound(f"Rank {self.rank} lost its connection to another process.")
            raise self._broken() from error
        finally:
            self._watch.is_busy = False
        if self._watch.cause:  # an aborted collective returns as if it had worked
            raise self._broken()

    def _broken(self) -> Stopped:
        kind = EndedByRankZero if self.rank and self._watch.is_shared else Stopped
        return kind(self._watch.cause)

    def _described(self, error: Exception) -> dict[str, str]:
        if isinstance(error, TwingymError):
            kind = "input" if isinstance(error, InputError) else "stopped"
            return {"kind": kind, "text": f"On rank {self.rank}: {error}"}
        trace = "".join(traceback.format_exception(error, limit=-6))
        return {"kind": "bug", "text": f"On rank {self.rank}: {error!r:.500}\n{trace}"}

    def _send(self, message: Message, rank: int) -> None:
        header = json.dumps([message.kind, message.data, message.is_joint]).encode()
        body = safetensors.torch.save({k: v.contiguous() for k, v in message.tensors.items()})
        dist.send(torch.tensor([len(header), len(body)]), rank, self._control)
        dist.send(
            torch.frombuffer(bytearray(header + body), dtype=torch.uint8), rank, self._control
        )

    def _receive(self, rank: int) -> Message:
        sizes = torch.zeros(2, dtype=torch.int64)
        dist.recv(sizes, rank, self._control)
        content, cut = bytearray(int(sizes.sum())), int(sizes[0])
        dist.recv(torch.frombuffer(content, dtype=torch.uint8), rank, self._control)
        kind, data, is_joint = json.loads(content[:cut])
        return Message(kind, data, safetensors.torch.load(bytes(content[cut:])), is_joint)


def _join() -> None:
    """Accelerate makes the process group, unless the caller already has."""
    require_extra("train", "Training in several processes", "accelerate")
    import accelerate

    local = local_process_count()
    if has_gpu() and local > (count := torch.cuda.device_count()):
        raise InputError(
            f"This machine runs {local} processes and shows them {count} GPUs. "
            "Lower num_processes, or list more gpu_ids."
        )
    if local == process_count():  # gloo would otherwise listen wherever the host's name leads
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    if not dist.is_initialized():
        if has_gpu():
            accelerate.PartialState()
        else:
            accelerate.PartialState(cpu=True, backend="gloo")
        if not dist.is_initialized():
            raise InputError(
                "$WORLD_SIZE is set, but not by a launcher. Unset it, or use `accelerate launch`."
            )
        atexit.register(_leave)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
