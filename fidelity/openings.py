"""Compares the opening of a twin that writes its own with native's."""

import re
from collections import Counter
from collections.abc import Iterable

from .comparators.chain import ComparatorChain


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


class Openings:
    """Knows, from some of native's openings, which words differ from task to task."""

    def __init__(self, openings: Iterable[str] = ()) -> None:
        counted = [_words(text) for text in openings]
        seen = {word for words in counted for word in words}
        self._varying = {word for word in seen if len({words[word] for words in counted}) > 1}
        self._fixed = seen - self._varying

    def agree(self, chain: ComparatorChain, native: str, twin: str) -> bool | None:
        """Return whether two openings say the same, or None if that cannot be decided.

        Where the chain cannot tell, they differ if the twin has lost a word of this task and gained
        one that belongs to tasks too. Other words may be mere wording.
        """
        same = chain.same(native, twin, "")
        if same is not None or not self._varying:
            return same
        ours, its = _words(native), _words(twin)
        has_lost = any(word not in self._fixed for word in ours - its)
        has_gained = any(
            word in self._varying or word in ours for word in (its - ours).keys() - self._fixed
        )
        return False if has_lost and has_gained else None
