"""Privileged text, and its place in a teacher's prompt."""

from typing import Literal, NamedTuple

from ...models.protocol import Message


class Context(NamedTuple):
    """Privileged text that a teacher reads, and the student does not.

    Attributes:
        text: The text.
        place: With `latest`, it goes after the last user message's text. With `opening`, it
            goes before the first one's, where every turn shares it as a prefix.

    Example:
        >>> class Hinted(Method):
        ...     def contexts(self, context, batch):
        ...         return [Context("Never go back.", "opening")] * len(batch.rows)
    """

    text: str
    place: Literal["opening", "latest"] = "latest"


def with_context(messages: tuple[Message, ...], context: Context) -> tuple[Message, ...]:
    """Return a prompt with the teacher's text inside a message, so the chat template holds."""
    if not context.text:
        return messages
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    if context.place == "opening":
        at, content = users[0], f"{context.text}\n\n{messages[users[0]].content}"
    else:
        at, content = users[-1], f"{messages[users[-1]].content}\n\n{context.text}"
    return (*messages[:at], Message("user", content), *messages[at + 1 :])
