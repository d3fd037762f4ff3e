"""A remote OpenEnv environment as a Gymnasium one, with strings in and out."""

import functools
import json
import urllib.parse
from typing import Any

import gymnasium
import httpx2
from gymnasium.envs.registration import EnvSpec

from ...core.errors import InputError, require_extra, unknown
from ...core.files import parse_json
from ...core.runs import slug
from ...core.secrets import bare_address
from ...core.spaces import AnyText
from .lines import Conversation

DESCRIPTION = "/twingym"  # where our own server gives its tasks, rules and step limit

_FRAME = ("metadata", "reward", "done")


class RemoteEnv(gymnasium.Env[str, str]):
    """An environment on an OpenEnv server. It holds a session only from its first reset."""

    def __init__(
        self,
        address: str,
        action_field: str | None = None,
        observation_field: str | None = None,
        timeout: float = 300.0,
    ) -> None:
        require_extra("openenv", "A remote environment", "websockets")
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        self.observation_space, self.action_space = AnyText(), AnyText()
        address = address.rstrip("/")
        schema, name, own = _introduction(address)
        self.spec = EnvSpec(f"openenv/{slug(name) or 'remote'}-v0")
        self.tasks, self.rules = own.get("tasks"), own.get("rules")
        self.max_steps = own.get("max_steps")
        actions, observations = _fields(schema, "action"), _fields(schema, "observation")
        action = _chosen("action_field", action_field, actions) or _only_text(actions)
        self._observation = _chosen("observation_field", observation_field, observations)
        self._observation = self._observation or ("text" if own else _only_text(observations, 1))
        if action is None:
            raise InputError(
                f"Cannot tell which field of {name}'s action is its text. "
                f"Add --set action_field=NAME, with one of: {', '.join(actions)}."
            )
        self._action, self._conversation = action, Conversation(address, timeout)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        return self._read(self._conversation.begin({"seed": seed} | (options or {})))

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        reply = self._conversation.go_on({self._action: action})
        text, info = self._read(reply)
        truncated = info.get("truncated") is True
        terminated = bool(reply["done"]) and not truncated
        return text, reply.get("reward") or 0.0, terminated, truncated, info

    def close(self) -> None:
        self._conversation.close()

    def _read(self, reply: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The observation's fields serve as `info`, so the usual names for success are found."""
        fields = {key: value for key, value in reply["observation"].items() if key not in _FRAME}
        info = (reply.get("metadata") or {}) | fields
        if self._observation:
            return fields[self._observation], info
        return json.dumps(fields, sort_keys=True, ensure_ascii=False), info


def _introduction(address: str) -> tuple[dict[str, Any], str, dict[str, Any]]:
    get = functools.partial(_get, address)
    schema = get("/schema")
    if not isinstance(schema.get("action"), dict):
        raise InputError(f"{bare_address(address)} has no /schema, so it is not an OpenEnv server.")
    return schema, str(get("/metadata").get("name") or "remote"), get(DESCRIPTION)


def _get(address: str, path: str) -> dict[str, Any]:
    """Fetch a JSON object, which is empty if the server lacks the path."""
    try:
        parts = urllib.parse.urlsplit(address)
        reply = httpx2.get(parts._replace(path=parts.path + path).geturl(), timeout=30)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise InputError(
            f"Cannot reach {bare_address(address)} ({type(error).__name__}). "
            "Check the address, and that the server is up."
        ) from None
    if reply.status_code == 404:
        return {}
    if not reply.is_success:
        raise InputError(f"{bare_address(address)}{path} answered {reply.status_code}.")
    found = parse_json(reply.text, f"The reply of {bare_address(address)}{path}")
    return found if isinstance(found, dict) else {}


def _fields(schema: dict[str, Any], part: str) -> dict[str, Any]:
    properties = (schema.get(part) or {}).get("properties") or {}
    return {name: field for name, field in properties.items() if name not in _FRAME}


def _chosen(setting: str, name: str | None, fields: dict[str, Any]) -> str | None:
    if name is not None and name not in fields:
        raise unknown(setting, name, fields)
    return name


def _only_text(fields: dict[str, Any], most: int | None = None) -> str | None:
    """The one field that is a string, if there are at `most` so many fields in all."""
    texts = [name for name, field in fields.items() if field.get("type") == "string"]
    return texts[0] if len(texts) == 1 and len(fields) <= (most or len(fields)) else None
