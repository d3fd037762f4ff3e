"""What reaches a training process from outside: its launcher's choices, and Ctrl-C.

`accelerate launch` and `torchrun` both state their choices in environment variables.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from ...core.errors import InputError, Stopped

_PARALLELISM = {"TP": "tensor", "CP": "context", "SP": "sequence", "DP_REPLICATE": "hybrid"}


class EndedByRankZero(Stopped):
    """Raised on the other ranks when the run ends with an error that rank 0 reports."""


def process_count() -> int:
    return _number("WORLD_SIZE", 1)


def local_process_count() -> int:
    """Return the number of processes on this machine."""
    return _number("LOCAL_WORLD_SIZE", 1)


def is_worker() -> bool:
    """Whether this process should leave all printing and writing to rank 0."""
    return process_count() > 1 and _number("RANK", 0) > 0


def asks_for_cpu() -> bool:
    return _is_set("ACCELERATE_USE_CPU")


def asks_for_bfloat16() -> bool:
    """Return whether the launcher asks for bfloat16.

    Accelerate also says "no" when nobody chose, so that is not taken as a wish for float32.
    """
    return _text("ACCELERATE_MIXED_PRECISION") == "bf16"


def asks_for_checkpointing() -> bool:
    return _is_set("FSDP_ACTIVATION_CHECKPOINTING")


def reshards_after_forward() -> bool:
    return _text("FSDP_RESHARD_AFTER_FORWARD") != "false"


def shards(sharding: str) -> bool:
    is_asked = _is_set("ACCELERATE_USE_FSDP") if sharding == "auto" else sharding == "fsdp"
    return is_asked and process_count() > 1


def refuse_unsupported() -> None:
    """Refuse each of Accelerate's options that training does not support.

    An option that was silently ignored would be taken to have had its effect.
    """
    use_fsdp = "Use distributed_type: FSDP, with fsdp_version: 2."
    precision, compiler = _text("ACCELERATE_MIXED_PRECISION"), _text("ACCELERATE_DYNAMO_BACKEND")
    is_fsdp = _is_set("ACCELERATE_USE_FSDP")
    refusals = [
        (_is_set("ACCELERATE_USE_DEEPSPEED"), "DeepSpeed", use_fsdp),
        (_is_set("ACCELERATE_USE_MEGATRON_LM"), "Megatron-LM", use_fsdp),
        (is_fsdp and _text("FSDP_VERSION") != "2", "FSDP1", "Set fsdp_version: 2."),
        (_is_set("FSDP_OFFLOAD_PARAMS"), "offloading", "Set fsdp_offload_params: false."),
        (
            _is_set("FSDP_ACTIVATION_CHECKPOINTING_OFFLOAD"),
            "offloading",
            "Set fsdp_activation_checkpointing_offload: false.",
        ),
        (precision in ("fp16", "fp8"), precision, "Set mixed_precision: bf16."),
        (compiler not in ("", "no"), "torch.compile", "Remove dynamo_config."),
    ]
    for short, name in _PARALLELISM.items():
        is_asked = _number(f"PARALLELISM_CONFIG_{short}_SIZE", 1) > 1
        refusals.append((is_asked, f"{name} parallelism", "Remove parallelism_config."))
    for is_asked, name, remedy in refusals:
        if is_asked:
            raise InputError(
                f"Accelerate's configuration asks for {name}, which twingym does not support. "
                f"{remedy}"
            )


def _text(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _is_set(name: str) -> bool:
    return _text(name) in ("1", "true", "yes")


def _number(name: str, default: int) -> int:
    return int(text) if (text := _text(name)).isdecimal() else default


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back any Ctrl-C until the block ends."""
    former = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(former):
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, former)
    if held:
        former(*held[0])


@contextlib.contextmanager
def ignoring_interrupts() -> Iterator[None]:
    """Ignore Ctrl-C inside the block.

    The launcher passes Ctrl-C to every rank, and rank 0 needs the others in order to save.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    former = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, former)
