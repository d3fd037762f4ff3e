"""Checks LangChain's LLMToolEmulator against the tools that it stands in for.

pip install langchain langchain-openai
python langchain_emulator.py openai:MODEL
"""

import sys
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import LLMToolEmulator, ToolCallRequest
from langchain_core.tools import StructuredTool
from shop_tools import Shop

from twingym.envs import make_tool_env
from twingym.fidelity import check


def as_function(emulator: LLMToolEmulator, schemas: list[dict[str, Any]]) -> Callable[..., str]:
    """Return the emulator as a function from a call to its result."""
    tools = {
        each["name"]: StructuredTool(
            name=each["name"], description=each["description"], args_schema=each["parameters"]
        )
        for each in schemas
    }

    def never(request: ToolCallRequest) -> Any:
        raise AssertionError("every tool is emulated")

    def emulated(name: str, arguments: dict[str, Any]) -> str:
        if name not in tools:  # an agent's tool node refuses these
            raise ValueError(f"{name} is not a tool.")
        call: Any = {"name": name, "args": arguments, "id": "1"}
        request = ToolCallRequest(call, tools[name], state={}, runtime=None)
        return emulator.wrap_tool_call(request, never).text

    return emulated


def main(model: str, tasks: int = 5) -> None:
    shop = make_tool_env(Shop, max_steps=12)
    twin = as_function(LLMToolEmulator(model=model), shop.tool_schemas())
    # twingym does not see the function's own model calls, so `tasks` is what limits their cost.
    result = check(shop, simulator=twin, tasks=tasks, exploit_budget=0, out="runs/emulator")
    print(result.verdict)


if __name__ == "__main__":
    main(sys.argv[1])
