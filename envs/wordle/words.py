"""The default word lists."""

import functools
import gzip
import importlib.resources
import json
import re
from collections.abc import Iterable

from ..wording import word_set

_WORD = re.compile(r"[a-z]{5}")

# Left in by the package's own filter: slurs and crude words, then names, brands and oddities.
_UNSUITABLE = word_set(
    "bawdy booty bosom moron pansy slave spank swine tramp thong vixen fetus ovary opium "
    "basil carol derby drake emery ethyl freon gabby hazel horst lycra mecca patty pinot "
    "robin smith venti yahoo abaft clave elver ramie shoat skean smolt sprag"
)


def _five_letter(words: Iterable[str]) -> set[str]:
    return set(filter(_WORD.fullmatch, words))


@functools.cache
def default_dictionary() -> frozenset[str]:
    """Every five-letter word that pyspellchecker knows."""
    packed = (importlib.resources.files("spellchecker") / "resources" / "en.json.gz").read_bytes()
    return frozenset(_five_letter(json.loads(gzip.decompress(packed))))


@functools.cache
def default_answers() -> frozenset[str]:
    """The common nouns, verbs and adjectives of wonderwords, which lists no proper names."""
    assets = importlib.resources.files("wonderwords") / "assets"

    def listed(kind: str) -> set[str]:
        return _five_letter((assets / f"{kind}list.txt").read_text(encoding="utf-8").splitlines())

    words = listed("noun") | listed("verb") | listed("adjective")
    return frozenset(words - listed("profanity") - _UNSUITABLE)
