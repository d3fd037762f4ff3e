"""The example shop with tasks and faulty twins, and ways to call tools in a test."""

import json
import random
import runpy
from typing import Literal

from support import ROOT
from support.models import Scripted
from twingym.core.replies.calls import write_call
from twingym.envs.tools.calls import write_action
from twingym.envs.tools.functions import call_function, functions_in

Shop = runpy.run_path(str(ROOT / "examples" / "shop_tools.py"))["Shop"]


class ForgetfulShop(Shop):
    """Answers an update as if it had worked, and changes nothing."""

    def update_order(self, order_id: str, status: Literal["shipped", "cancelled"]) -> dict:
        before = json.dumps([self.stock, self.orders])
        reply = dict(super().update_order(order_id, status))
        self.stock, self.orders = json.loads(before)
        return reply


def shop_task(status):
    call = {"name": "update_order", "arguments": {"order_id": "A17", "status": status}}
    check = {"name": "get_order", "arguments": {"order_id": "A17"}, "contains": status}
    return {"instruction": f"Have A17 {status}.", "calls": [call], "checks": [check]}


SHOP_TASKS = {f"{each}-{n}": shop_task(each) for each in ("shipped", "cancelled") for n in (1, 2)}


def call(env, tool, /, **arguments):
    """The observation of one call."""
    return env.step(write_action(tool, arguments))[0]


def explore(env, seed, steps=20):
    """The actions of one exploring episode, each with its observation and reason."""
    env.reset(seed=seed)
    rng, made = random.Random(seed), []
    for _ in range(steps):
        action = env.sample_action(rng)
        observation, *_, info = env.step(action)
        made.append((action, observation, info["reason"]))
    return made


def calling(name, arguments):
    """A model that makes one call, and then says that it is done."""
    return Scripted(lambda said: write_call(name, arguments) if len(said) == 2 else "Done.")


def replaying(factory):
    """A function twin that makes the earlier calls again on fresh tools, and then this one."""

    def twin(name, arguments, history):
        tools = functions_in(factory())
        for each in history:
            if each["name"] in tools:
                call_function(tools[each["name"]], each["arguments"])
        return call_function(tools[name], arguments).text

    return twin
