"""A hosted environment as tools: its own if it has any, and otherwise `step` and `reset`."""

import collections
import concurrent.futures
import threading
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError, ModelFailure, TwingymError, unknown
from ...core.replies.calls import write_call
from ...envs.refusals import is_error_reply
from ...envs.tool_lists import without_tools
from ...envs.tools.env import NO_TASK
from ...envs.tools.offers import listed_tools
from ..hosting import Host
from .connection import FAILURE

_STEP = {
    "name": "step",
    "description": "Take one action in the environment, and get its answer.",
    "parameters": {
        "type": "object",
        "properties": {"action": {"type": "string"}},
        "required": ["action"],
    },
}
_RESET = {
    "name": "reset",
    "description": "Begin the episode again, or the task with this id, and get its opening.",
    "parameters": {"type": "object", "properties": {"task": {"type": "string"}}},
}

Result = dict[str, Any]  # a CallToolResult, under the protocol's names


class Episodes:
    """One episode of one task for each session."""

    def __init__(self, host: Host, task: str | None, sessions: int) -> None:
        self._host, self._limit = host, sessions
        self.task = host.tasks[0] if task is None else task
        opening = host.new().reset(options={"task": self.task})[0]
        self.briefing = briefing = host.briefing(self.task)
        hints = {tool["name"]: tool.get("annotations") for tool in listed_tools(opening)}
        self.tools = [
            {
                "name": tool["name"],
                "description": tool.get("description"),
                "inputSchema": {"properties": {}, **tool["parameters"], "type": "object"},
                "annotations": hints.get(tool["name"]),
            }
            for tool in briefing.tools or (_STEP, _RESET)
        ]
        rules = briefing.tool_rules if briefing.tools else briefing.rules
        self.instructions = f"{rules}\n\n{without_tools(opening).removesuffix(NO_TASK)}".strip()
        self._lock = threading.Lock()
        self._open = collections.OrderedDict[str, _Episode]()
        self._dropped: set[str] = set()

    def call(self, session: str, name: str, arguments: Any) -> concurrent.futures.Future[Result]:
        """Begin to answer a call. A session's calls are answered in order."""
        with self._lock:
            if session in self._dropped:  # to begin afresh would silently lose its writes
                refused = concurrent.futures.Future[Result]()
                refused.set_result(_failure("outage", "This session gave way to newer ones."))
                return refused
            if session not in self._open:
                self._open[session] = _Episode(self._host, self)
            self._open.move_to_end(session)
            if len(self._open) > self._limit:
                oldest, episode = self._open.popitem(last=False)
                self._dropped.add(oldest)
                episode.thread.shutdown(wait=False)
            episode = self._open[session]
            return episode.thread.submit(episode.answer, name, arguments or {})

    def end(self, session: str) -> None:
        """Forget a session that its client has ended."""
        with self._lock:
            self._dropped.discard(session)
            if episode := self._open.pop(session, None):
                episode.thread.shutdown(wait=False)


class _Episode:
    def __init__(self, host: Host, served: Episodes) -> None:
        self._env, self._served, self._has_begun = host.new(), served, False
        # A user's environment keeps one instance for each thread.
        self.thread = concurrent.futures.ThreadPoolExecutor(1)

    def answer(self, name: str, arguments: Mapping[str, Any]) -> Result:
        try:
            return self._answer(name, arguments)
        except ModelFailure as failure:
            return _failure(failure.kind, str(failure))
        except InputError as error:
            return _result(f"Error: {error}", True)
        except TwingymError as error:
            return _failure("outage", str(error))

    def _answer(self, name: str, arguments: Mapping[str, Any]) -> Result:
        served, briefing = self._served, self._served.briefing
        if name not in (names := [tool["name"] for tool in served.tools]):
            raise unknown("tool", name, names)
        if not briefing.tools and name == "reset":
            return _result(self._begin(arguments.get("task") or served.task), False)
        if not self._has_begun:
            self._begin(served.task)
        action: Any = (
            write_call(name, dict(arguments)) if briefing.tools else arguments.get("action")
        )
        action = briefing.action_for(action) if briefing.action_for else action
        text, reward, terminated, truncated, info = self._env.step(action)
        if briefing.tools and text.strip().startswith("<tool_response>"):
            text = (
                text.strip()
                .removeprefix("<tool_response>")
                .removesuffix("</tool_response>")
                .strip()
            )
        failed = bool(briefing.tools) and (bool(info["reason"]) or is_error_reply(text))
        outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
        return _result(text, failed) | {
            "_meta": {"twingym/step": outcome | {"success": info["success"]}}
        }

    def _begin(self, task: Any) -> str:
        opening = self._env.reset(seed=0, options={"task": task})[0]
        self._has_begun = True
        return opening


def _result(text: str, failed: bool) -> Result:
    text = text.encode(errors="backslashreplace").decode()  # a model may write lone surrogates
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _failure(kind: str, text: str) -> Result:
    return _result(f"Error: the twin gave no reply. {text}", True) | {"_meta": {FAILURE: kind}}
