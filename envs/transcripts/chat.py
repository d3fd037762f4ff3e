"""Lists of messages: OpenAI's chat format and Anthropic's, which most other formats build on."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...core.records import JsonObject
from .record import AGENT, USER, Builder
from .values import Broken, decoded, inside, number, objects, text_of, tool_name

_RESULT_ROLES = ("tool", "function", "observation", "ipython", "function_response", "tool_response")
_AGENT_ROLES = ("assistant", "model", "ai", "gpt")
_TAGS = re.compile(r"<(/?)(think|tool_call|tool_response)>")


def is_chat(record: JsonObject) -> bool:
    return isinstance(decoded(record.get("messages")), list)


def is_message(record: JsonObject) -> bool:
    return "role" in record and ("content" in record or "tool_calls" in record)


def read_chat(record: JsonObject) -> Iterator[Builder]:
    """A request's body or a dataset's row. Logs add a response, and datasets a task or a reward."""
    messages = objects(record["messages"], "messages")
    is_anthropic = "system" in record or any(map(_call_blocks, messages))
    episode = labelled("Anthropic" if is_anthropic else "OpenAI chat", record)
    episode.instruct(text_of(record.get("system")))
    episode.offer(objects(record.get("tools") or record.get("functions"), "tools"))
    add_messages(episode, messages)
    response = record.get("response")
    if choices := objects(inside(response, "choices"), "choices"):
        response = choices[0].get("message")
    if isinstance(response, dict) and is_message(response):
        add_messages(episode, [response])
    yield episode


def labelled(name: str, record: JsonObject) -> Builder:
    """Begin an episode, with the task and the reward that a user's own script may have added."""
    named = (record.get(key) for key in ("task_id", "task", "example_id", "instance_id"))
    task = next((each for each in named if isinstance(each, str | int | float)), None)
    reward = record.get("reward")
    reward = None if isinstance(reward, dict | list) else number(reward, "reward")
    return Builder(name, task, reward, is_request=reward is None)


def add_messages(episode: Builder, messages: Iterable[JsonObject]) -> None:
    """Add messages in any dialect of the chat format."""
    for position, message in enumerate(messages, 1):
        role, content = str(message.get("role")).strip().lower(), message.get("content")
        if role in ("system", "developer"):
            episode.instruct(text_of(content))
        elif "tool_messages" in message:  # tau2's answer to parallel calls
            add_messages(episode, objects(message["tool_messages"], "tool_messages"))
        elif role in _RESULT_ROLES:
            _add_result(episode, message)
        elif role in ("function_call", "tool_call"):
            _add_calls(episode, _listed(content))
        elif role in (*_AGENT_ROLES, "user", "human"):
            _add_turn(episode, AGENT if role in _AGENT_ROLES else USER, message)
        else:
            raise Broken(f"message {position} has the role {role!r:.40}, which is not known")


def _add_turn(episode: Builder, speaker: str, message: JsonObject) -> None:
    content, calls = message.get("content"), objects(message.get("tool_calls"), "tool_calls")
    if not calls and isinstance(message.get("function_call"), dict):
        calls = [message["function_call"]]
    results = []
    if isinstance(content, list):
        calls = calls or _call_blocks(message)
        results = [block for block in content if _kind(block).endswith("tool_result")]
        spoken = (b for b in content if not _kind(b).endswith(("tool_use", "tool_result")))
        content = "\n".join(b if isinstance(b, str) else text_of([b]) for b in spoken)
    said, inline = [], []
    for tag, text in tagged(text_of(content)):
        if tag == "tool_response" and speaker == USER and episode.waiting:
            episode.answer(text.strip())
        elif tag == "tool_call" and speaker == AGENT:
            inline.append(text)
        elif tag != "think" or speaker == USER:
            said.append(text)
    episode.say(speaker, "".join(said))
    _add_calls(episode, calls)
    if not calls:
        add_written_calls(episode, inline)
    for block in results:
        failed = block.get("is_error") is True
        episode.answer(text_of(block.get("content")), block.get("tool_use_id"), failed)


def _add_calls(episode: Builder, calls: list[JsonObject]) -> None:
    if calls:
        episode.next_turn(call.get("id") for call in calls)
    for call in calls:
        inner = call.get("function") or call.get("custom")
        if isinstance(inner, str):  # Inspect's
            inner = call | {"name": inner}
        elif not isinstance(inner, dict):
            inner = call
        given = (inner.get(key) for key in ("arguments", "input", "args", "parameters"))
        arguments = next((each for each in given if each is not None), None)
        episode.call(tool_name(inner.get("name")), arguments, call.get("id"))


def add_written_calls(episode: Builder, texts: list[str]) -> None:
    """Add one turn's <tool_call> blocks. One that is not JSON is an action as it was written."""
    if texts:
        episode.next_turn()
    for text in texts:
        call = decoded(text)
        if isinstance(inside(call, "name"), str):
            episode.call(call["name"], call.get("arguments", call.get("parameters")))
        elif named := re.match(r"\s*<function=([^>\n]+)>", text):  # Qwen3-Coder's
            parts = (part.partition(">") for part in text.split("<parameter=")[1:])
            values = {key: rest.partition("</parameter>")[0] for key, _, rest in parts}
            episode.call(named[1], {key: decoded(v.strip("\n")) for key, v in values.items()})
        else:
            episode.act(text.strip())


def _add_result(episode: Builder, message: JsonObject) -> None:
    content, error = message.get("content"), message.get("error")
    text = text_of(content) or text_of(inside(error, "message"))
    is_error = bool(error) or message.get("is_error") is True or message.get("status") == "error"
    # In tau2's messages `id` is the call's. Elsewhere it is the message's own.
    call_id = message.get("tool_call_id") or (message.get("id") if "requestor" in message else None)
    results = [text]
    if call_id is None and text.lstrip().startswith("<tool_response>"):
        results = [each.strip() for tag, each in tagged(text) if tag == "tool_response"]
    elif message["role"] == "observation" and episode.waiting > 1:
        several = decoded(content)  # ShareGPT answers parallel calls with one list
        if isinstance(several, list) and len(several) == episode.waiting:
            results = list(map(text_of, several))
    for each in results:
        episode.answer(each, call_id, is_error, message.get("name") or message.get("function"))


def tagged(text: str) -> Iterator[tuple[str, str]]:
    """Yield each part of a text with the tag around it, which is empty for plain text."""
    tag, at = "", 0
    for found in _TAGS.finditer(text):
        closes, name = found.groups()
        if not tag and not closes:
            yield "", text[at : found.start()]
            tag, at = name, found.end()
        elif closes and (name == tag or (not tag and name == "think")):
            # Some chat templates open the reasoning themselves.
            yield name, text[at : found.start()]
            tag, at = "", found.end()
    yield "think" if tag == "think" else "", text[at:]


def _listed(content: Any) -> list[JsonObject]:
    if isinstance(content, str):
        content = "".join(text for tag, text in tagged(content) if tag != "think")
    value = decoded(content)
    return [value] if isinstance(value, dict) else objects(value, "function_call")


def _kind(block: Any) -> str:
    return str(inside(block, "type"))


def _call_blocks(message: JsonObject) -> list[JsonObject]:
    content = message.get("content")
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if _kind(block).endswith("tool_use")]
