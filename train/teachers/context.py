"""Privileged text, and its place in a teacher's prompt."""

from typing import Literal, NamedTuple

from ...models.protocol import Message


class Context(NamedTuple):
    """`opening` goes before the first user message's text, where every turn shares it as a
    prefix. `latest` goes after the last one's."""

    text: str
    place: Literal["opening", "latest"] = "latest"


def with_context(messages: tuple[Message, ...], context: Context) -> tuple[Message, ...]:
    """A copy of a student's prompt. The text is inside a message, so the chat template holds."""
    if not context.text:
        return messages
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    if context.place == "opening":
        at, content = users[0], f"{context.text}\n\n{messages[users[0]].content}"
    else:
        at, content = users[-1], f"{messages[users[-1]].content}\n\n{context.text}"
    return (*messages[:at], Message("user", content), *messages[at + 1 :])
