"""Search as a function, for a tool-calling agent."""

from ...core.replies.calls import OPEN, read_calls
from ...core.replies.reasoning import plain_answer
from .engine import tagged

TOOL_RULES = (
    "Answer the question. You may search a few times first, with one call in each turn. A turn "
    "without a call is your final answer: give only the answer, in a few words."
)

SEARCH_TOOL = {
    "name": "search",
    "description": "Look a query up in a collection of passages.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
}


def in_own_tags(turn: str) -> str:
    """A broken call is passed on as it is, and so gets the reminder."""
    calls = read_calls(turn, [SEARCH_TOOL])
    query = calls[0].arguments.get("query") if calls and calls[0].name == "search" else None
    if isinstance(query, str):
        return tagged("search", query)
    is_plain = turn and not calls and not any(tag in turn for tag in (OPEN, "<search>", "<answer>"))
    return tagged("answer", plain_answer(turn)) if is_plain else turn
