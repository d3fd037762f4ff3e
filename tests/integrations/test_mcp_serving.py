"""`twingym serve --protocol mcp`, with the SDK's own client."""

import asyncio
import contextlib
import importlib.util
import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from support import ROOT, TWINGYM, needs
from support.models import maze_server
from support.server import error
from support.tool_use import Shop, call
from twingym.core import ModelFailure
from twingym.envs import make_mcp_env, make_tool_env
from twingym.integrations.hosting import Host

pytestmark = pytest.mark.slow

SHOP = ["serve", "tools:shop_tools:Shop", "--protocol", "mcp"]


@pytest.fixture(autouse=True)
def sdk():
    needs(importlib.util.find_spec("mcp"), 'pip install ".[mcp]"')


@contextlib.contextmanager
def listening(*arguments):
    command = [*TWINGYM, *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT / "examples") as run:
        try:
            yield run.stdout.readline().split()[2].rstrip(".")
        finally:
            run.terminate()


def plain(result):
    return result.model_dump(by_alias=True)


def test_the_sdks_client_uses_a_served_twin_over_standard_input(serve):
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    replies = iter(['{"order_id": "Z9"}', "Error: There is no such order."])
    model = serve(lambda _: next(replies))
    arguments = [*TWINGYM[1:], *SHOP, "--simulator", f"openai/twin@{model.url}"]
    command = StdioServerParameters(command=sys.executable, args=arguments, cwd=ROOT / "examples")

    async def use():
        async with stdio_client(command, sys.__stderr__) as ends, ClientSession(*ends) as session:
            await session.initialize()
            tools = plain(await session.list_tools())["tools"]
            placed = await session.call_tool("place_order", {"item": "lamp"})
            return tools, plain(placed), plain(await session.call_tool("get_order", {}))

    tools, placed, refused = asyncio.run(use())
    schemas = {each["name"]: each["parameters"] for each in make_tool_env(Shop).tool_schemas()}
    assert {tool["name"]: tool["inputSchema"] for tool in tools} == schemas
    assert (placed["content"][0]["text"], placed["isError"]) == ('{"order_id": "Z9"}', False)
    assert refused["isError"] and "Z9" in json.dumps(model.requests[1])


def test_over_http_each_session_has_an_episode_and_web_pages_are_refused():
    with listening(*SHOP) as url:
        settings = {"reads": "list_stock", "writes": "place_order", "reset": "reconnect"}
        first, second = (make_mcp_env({"url": url}, **settings) for _ in range(2))
        with first, second:
            first.reset(), second.reset()
            replies = [call(env, "place_order", item="lamp") for env in (first, second, first)]
            assert ['"A18"' in reply for reply in replies] == [True, True, False]
            assert replies[2] == "Error: That many are not in stock."
        headers = {"Origin": "https://example.com", "Content-Type": "application/json"}
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(url, b"{}", headers))


def test_a_text_twin_is_served_as_step_and_reset_and_its_failure_stays_one(serve):
    play = maze_server()
    model = serve(
        lambda body: (
            error(400, "maximum context length")
            if "fail" in body["messages"][-1]["content"]
            else play(body)
        )
    )
    twin = ["serve", "Maze", "--protocol", "mcp", "--simulator", f"openai/twin@{model.url}"]
    host = Host("Maze", {})
    native = host.new()
    opening = native.reset(options={"task": host.tasks[3]})[0]
    with (
        listening(*twin, "--task", host.tasks[3]) as url,
        make_mcp_env({"url": url}, writes="step,reset", reset="reconnect") as env,
    ):
        env.reset()
        assert call(env, "reset") == opening
        action = native.expert_action()
        assert call(env, "step", action=action) == native.step(action)[0].strip()
        with pytest.raises(ModelFailure, match="no reply"):
            call(env, "step", action="fail")


def test_a_session_that_gave_way_is_told_so_and_does_not_begin_afresh():
    from twingym.integrations.mcp.episodes import Episodes

    episodes = Episodes(Host(make_tool_env(Shop), {}), None, sessions=1)
    results = [episodes.call(session, "list_stock", {}).result() for session in "aba"]
    assert [result["isError"] for result in results] == [False, False, True]


@pytest.mark.parametrize(("name", "called"), [("ToolMath", "floor"), ("TauRetail", "calculate")])
def test_a_benchmarks_own_tools_are_served(name, called):
    from twingym.integrations.mcp.episodes import Episodes

    episodes = Episodes(Host(name, {}), None, sessions=1)
    tool = next(each for each in episodes.tools if each["name"] == called)
    arguments = dict.fromkeys(
        tool["inputSchema"]["required"], "6 * 7" if called == "calculate" else 42.5
    )
    result = episodes.call("", tool["name"], arguments).result()
    assert not result["isError"] and float(result["content"][0]["text"].split()[-1]) == 42
