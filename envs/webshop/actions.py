"""The buttons of each page, and how an action's text is read."""

import re
from collections.abc import Container

BACK, PREV, NEXT, BUY = "back to search", "< prev", "next >", "buy now"
DETAILS = ("description", "features", "reviews")
PAGE_SIZE = 10

ASIN = re.compile(r"\b(?=[a-z]{0,9}\d)(?:b[0-9a-z]{9}|\d{9}[\dx])\b", re.IGNORECASE)
_VERBS = {BACK: "back", PREV: "prev", NEXT: "next", BUY: "buy"} | dict.fromkeys(DETAILS, "details")


def click(name: str) -> str:
    """Return the action that clicks a button, a product or an option."""
    return f"click[{name.lower()}]"


def search(query: str) -> str:
    """Return the action that searches, without brackets and line breaks, which would cut it."""
    return f"search[{re.sub(r'[][]', ' ', ' '.join(query.split())) or ' '}]"


def buttons(kind: str, number: int | None = None) -> tuple[str, ...]:
    """Return the buttons of that kind of page. `number` is a results page's."""
    if kind == "results":
        return (BACK, NEXT) if number == 1 else (BACK, PREV, NEXT)
    return {"item": (BACK, PREV, *DETAILS, BUY), "detail": (BACK, PREV)}.get(kind, ())


def parse(action: str, clickable: Container[str] = ()) -> tuple[str, str]:
    r"""Return the verb and lower-case argument, or two empty strings.

    This is upstream's `(.+)\[(.+)\]`, without its quadratic time. That pattern cannot name a
    value with a bracket in it, so an exact click on something `clickable` is tried first.
    """
    if action.startswith("click[") and action.endswith("]") and action[6:-1].lower() in clickable:
        return "click", action[6:-1].lower()
    line = action.partition("\n")[0]
    closing = line.rfind("]")
    opening = line.rfind("[", 1, max(closing - 1, 0))
    return (line[:opening], line[opening + 1 : closing].lower()) if opening > 0 else ("", "")


def verb_of(action: str) -> str:
    """Return an action's kind, for breakdowns."""
    verb, argument = parse(action)
    if verb == "click":
        return _VERBS.get(argument, "product" if ASIN.fullmatch(argument) else "option")
    return verb if verb == "search" else "other"
