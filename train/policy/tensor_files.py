"""A folder of safetensors files, written and read with one of them in memory at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import safetensors.torch
from torch import Tensor

from ...core.errors import InputError

SHARD_BYTES = 2 << 30


def write_shards(tensors: Iterable[tuple[str, Tensor]], folder: Path) -> None:
    folder.mkdir(parents=True)
    shard: dict[str, Tensor] = {}
    size = 0
    for name, tensor in tensors:
        if shard and size + tensor.nbytes > SHARD_BYTES:
            _write_shard(shard, folder)
            shard, size = {}, 0
        # A copy, because safetensors refuses tied weights.
        shard[name] = tensor.to("cpu", copy=True).contiguous()
        size += tensor.nbytes
    _write_shard(shard, folder)


def read_shards(folder: Path) -> Iterator[tuple[str, Tensor]]:
    paths = sorted(folder.glob("*.safetensors"))
    if not paths:
        raise InputError(f"{folder} has no safetensors files. Remove that checkpoint.")
    for path in paths:
        yield from read_tensors(path).items()


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {path}: {error}. Remove that checkpoint.") from None


def _write_shard(shard: dict[str, Tensor], folder: Path) -> None:
    number = len(list(folder.iterdir())) + 1
    try:
        safetensors.torch.save_file(shard, folder / f"model-{number:05}.safetensors")
    except safetensors.SafetensorError as error:  # its word for a full disk
        raise OSError(f"Cannot write the weights to {folder}: {error}") from None
