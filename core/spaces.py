"""The Gymnasium space of all strings."""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.vector import utils as vector

from .errors import InputError

SHARED_BYTES = 1 << 20  # for one observation of an async vector environment

_SAMPLE_LETTERS = string.ascii_lowercase + " "


class AnyText(gymnasium.Space[str]):
    """The space of every `str`.

    `gymnasium.spaces.Text` rejects characters outside a fixed set, and async vector environments
    silently corrupt it in shared memory.
    """

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(seed=seed)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any | None = None, probability: Any | None = None) -> str:
        picks = self.np_random.integers(len(_SAMPLE_LETTERS), size=self.np_random.integers(1, 13))
        return "".join(_SAMPLE_LETTERS[pick] for pick in picks)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __hash__(self) -> int:
        return hash(AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class _SharedTexts(Sequence[str]):
    """Texts in shared memory, decoded on copying: Gymnasium reads once, and then only copies."""

    def __init__(self, slots: list[Any]) -> None:
        self._slots = slots

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        return self.__deepcopy__(None)[index]

    def __deepcopy__(self, _memo: object) -> tuple[str, ...]:
        raws = (buffer[: length.value] for length, buffer in self._slots)
        return tuple(raw.decode(errors="surrogatepass") for raw in raws)


@vector.create_shared_memory.register(AnyText)
def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return [(ctx.RawValue("i"), ctx.RawArray("c", SHARED_BYTES)) for _ in range(n)]


@vector.read_from_shared_memory.register(AnyText)
def _read(space: AnyText, shared_memory: list[Any], n: int = 1) -> Any:
    return _SharedTexts(shared_memory)


@vector.write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, value: str, shared_memory: list[Any]) -> None:
    raw = value.encode(errors="surrogatepass")
    if len(raw) > SHARED_BYTES:
        raise InputError(
            "An observation is over 1 MB. Pass vector_kwargs={'shared_memory': False}."
        )
    length, buffer = shared_memory[index]
    length.value, buffer[: len(raw)] = len(raw), raw
