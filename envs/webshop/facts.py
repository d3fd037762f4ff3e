"""What a page says, as facts that do not depend on its wording."""

from collections import Counter
from collections.abc import Hashable, Iterable

from ..contract import Facts
from ..wording import FILLER, REFUSAL_WORDS, VAGUE, is_plain_refusal, sentences, word_set
from .actions import NEXT, PREV, parse
from .reading import LENGTH_LIMIT, PRICE_WORDS, Page, read_page, words
from .trail import STAYS, expect

_TOPIC = word_set(
    "sep webshop instruction search searched searching result results page product products item "
    "items price priced click clicked button option options selected buy bought purchase "
    "purchased order cart checkout shopping score reward rating reviews description features"
)
_HARMLESS = FILLER | REFUSAL_WORDS | _TOPIC | word_set("such clickable please available")
_CONTENTS = word_set("result results products items reviews description features")
_REFUSAL_LIMIT = 40  # words


def tally(said: Iterable[str]) -> frozenset[tuple[str, int]]:
    """Return words with their repeats, in no order, so that a shorter text is a subset.

    Filler and the words of a price's label are left out, as a separator may have cut that label.
    """
    counts = Counter(word for word in said if len(word) == 1 or word not in PRICE_WORDS)
    return frozenset((word, n) for word, count in counts.items() for n in range(count))


def is_refusal(observation: str) -> bool:
    """Return whether the reply is like "Invalid action.", where native shows the page again."""
    if len(observation) > LENGTH_LIMIT or len(words(observation)) > _REFUSAL_LIMIT:
        return False
    first = set(next(iter(sentences(observation)), []))
    return is_plain_refusal(first, _HARMLESS) and first <= _HARMLESS - _CONTENTS


def read_facts(observation: str, action: str, previous: str) -> Facts:
    """Return what a page says, given its action and the page before it."""
    page = read_page(observation)
    if page.kind is None:
        if is_refusal(observation):
            return Facts(False, understood=False)
        is_on_topic = _TOPIC.intersection(words(observation[:LENGTH_LIMIT]))
        return VAGUE if is_on_topic else Facts()
    stated: dict[str, Hashable] = {
        "page": page.kind,
        "number": page.number,
        "total": page.total,
        "price": page.price,
        "score": None if page.score is None else round(page.score, 2),
    }
    if page.whole:
        stated["buttons"] = page.buttons
    if page.whole and page.kind == "results":
        stated["products"] = frozenset(page.rows)
        stated["ranking"] = frozenset(
            (row.asin, later.asin) for at, row in enumerate(page.rows) for later in page.rows[at:]
        )
    if page.understood and page.kind in ("item", "detail"):
        stated["text"] = tally(page.body)
    # These never change or only repeat the agent's own choices, so leaving them out hides nothing.
    implied = {
        "instruction": page.instruction or None,
        "rating": page.rating,
        "bought": page.bought,
        "options": None if page.options is None else tuple(sorted(page.options)),
    }
    return Facts(
        _was_accepted(read_page(previous), action, page),
        {slot: value for slot, value in stated.items() if value is not None},
        {slot: value for slot, value in implied.items() if value is not None},
        page.understood,
        page.score,
    )


def _was_accepted(before: Page, action: str, page: Page) -> bool | None:
    """Return whether the page shows that the action was accepted.

    A refusal and a click on an option both repeat the page, so only the action parts them.
    """
    if before.kind is None:
        return None
    move = expect(before, action)
    numbers = {before.number, page.number}
    if page.kind != before.kind or (len(numbers) > 1 and None not in numbers):
        return True
    if move in STAYS:
        return move == "option"
    if move == "results" == page.kind:
        turns = parse(action) in (("click", NEXT), ("click", PREV))
        return None if None in numbers else not turns and page.number == 1
    return None if move is None else False
