"""A cache for functions of text, which a model that rambles cannot fill with megabytes."""

import functools
from collections.abc import Callable
from typing import TypeVar

_LONGEST = 1500  # characters, of all the arguments

Result = TypeVar("Result")


def cached_if_short(read: Callable[..., Result]) -> Callable[..., Result]:
    cached = functools.lru_cache(maxsize=8192)(read)

    @functools.wraps(read)
    def choose(*texts: str) -> Result:
        return (cached if sum(map(len, texts)) <= _LONGEST else read)(*texts)

    return choose
