"""Exact match and token F1, with the normalisation of SQuAD that Search-R1 uses."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_WORD = re.compile(r"\w+")


def normalise(answer: str) -> str:
    """Return an answer in lower case, without punctuation and articles.

    One that would vanish, such as "A+", is kept, so that saying nothing never matches.
    """
    lower = answer.lower()
    return " ".join(_ARTICLE.sub(" ", lower.translate(_PUNCTUATION)).split() or lower.split())


def exact_match(answer: str, accepted: Iterable[str]) -> bool:
    """Return whether an answer equals an accepted one, once both are normalised."""
    given = normalise(answer)
    return bool(given) and any(given == normalise(each) for each in accepted)


def token_f1(answer: str, accepted: Iterable[str]) -> float:
    """Return the best F1 score of words against any accepted answer."""
    given, best = Counter(normalise(answer).split()), 0.0
    for each in accepted:
        wanted = Counter(normalise(each).split())
        if shared := (wanted & given).total():
            best = max(best, 2 * shared / (wanted.total() + given.total()))
    return best


def mentions(text: str, answers: Iterable[str]) -> bool:
    """Whether the whole words of any answer stand together in `text`."""
    padded = f" {_words(text)} "
    return any(words and f" {words} " in padded for words in map(_words, answers))


def is_worth_finding(answers: Sequence[str], question: str, query: str) -> bool:
    """Return whether it means anything if a search shows an answer.

    It does not if that is "yes" or "no", or if the searcher has it already.
    """
    is_yes_or_no = {"yes", "no"} & set(map(normalise, answers))
    return not (is_yes_or_no or mentions(question, answers) or mentions(query, answers))


def _words(text: str) -> str:
    return " ".join(_WORD.findall(_ARTICLE.sub(" ", text.lower())))
