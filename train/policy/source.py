"""Where the model to train comes from. It needs no torch."""

import os
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError
from ...core.files import parse_json, read_text

TINY = "tiny"
TINY_MARK = "twingym_tiny"  # in config.json, so that a tiny model keeps its defaults when reused


class Source(NamedTuple):
    """A model to train.

    `location` is a hub id or a folder, and `version` its commit or a digest of its files.
    """

    name: str
    location: str
    version: str


def find_source(model: str | os.PathLike[str]) -> Source:
    from ...models.local import weights_version

    name = os.fspath(model)
    scheme, _, rest = name.partition("/")
    folder = Path(name).expanduser()
    if scheme == "hf" and rest:
        return Source(name, rest, weights_version(rest))
    if scheme in ("openai", "vllm"):
        raise InputError(
            f"Training needs the weights of {name}. Name them as hf/ORG/NAME or a folder, "
            "and give a vLLM server to --sampler."
        )
    if not name or not folder.is_dir():
        raise InputError(
            f"Cannot tell what model {name!r} is. Name it as {TINY}, hf/ORG/NAME or a folder."
        )
    if (folder / "adapter_config.json").exists():
        raise InputError(f"{name} holds only a LoRA adapter. Name that run's merged model folder.")
    return Source(name, str(folder.resolve()), weights_version(str(folder)))


def is_tiny(model: object) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    config = Path(model).expanduser() / "config.json"
    if model == TINY or not config.is_file():
        return model == TINY
    content = parse_json(read_text(config, "model configuration"), str(config))
    return isinstance(content, dict) and content.get(TINY_MARK) is True
