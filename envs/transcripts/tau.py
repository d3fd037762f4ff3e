"""Results of tau-bench and tau2-bench. Their tasks hold the solutions, and are never read."""

from collections.abc import Iterator

from ...core.records import JsonObject
from .chat import add_messages
from .record import Builder
from .values import inside, number, objects, text_of


def is_tau(record: JsonObject) -> bool:
    return "traj" in record


def read_tau(record: JsonObject) -> Iterator[Builder]:
    # A run that crashed is stored with the reward 0, which is no result.
    has_crashed = bool(inside(record, "info", "error"))
    reward = None if has_crashed else number(record.get("reward"), "reward")
    episode = Builder("tau-bench", record.get("task_id"), reward)
    add_messages(episode, objects(record["traj"], "traj"))
    yield episode


def is_tau2(record: JsonObject) -> bool:
    return "simulations" in record or {"task_id", "messages", "reward_info"} <= record.keys()


def read_tau2(record: JsonObject) -> Iterator[Builder]:
    """A whole file of results, or one of its simulations."""
    environment = inside(record, "info", "environment_info")
    tools = inside(environment, "tool_defs")
    for run in objects(record.get("simulations", [record]), "simulations"):
        reward = number(inside(run, "reward_info", "reward"), "reward_info.reward")
        episode = Builder("tau2-bench", run.get("task_id"), reward)
        episode.instruct(text_of(inside(environment, "policy") or run.get("policy")))
        for tool in objects(
            list(tools.values()) if isinstance(tools, dict) else tools, "tool_defs"
        ):
            episode.offer(
                [{"description": tool.get("doc"), "parameters": tool.get("params")} | tool]
            )
        messages = objects(run.get("messages"), "messages")
        add_messages(episode, ({"requestor": None} | message for message in messages))
        yield episode
