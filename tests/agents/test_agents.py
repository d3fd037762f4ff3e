import json
import re
from dataclasses import replace

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.models import Scripted, echo
from support.server import completion
from twingym.agents import evaluate, run_episode
from twingym.agents.plans import chosen_draft, revise
from twingym.agents.replies import has_command, parse_reply
from twingym.core import InputError
from twingym.core.replies.calls import read_calls
from twingym.envs.registry import benchmark_names
from twingym.fidelity import check
from twingym.models import Reply

MAZE, CORRIDOR = "twingym/Maze-v0", "double-t/5,6"  # three moves down from the goal


def planner_and_executor(plan, action="Action: move down"):
    return Scripted(
        lambda messages: plan(messages) if messages[0].startswith("You plan") else action
    )


@pytest.mark.parametrize(
    ("reply", "action", "well_formed"),
    [
        ("Thought: hm.\nAction: go to desk 1", "go to desk 1", True),
        (
            "Thought:\nhm.\n\nAction:\ngo to desk 1\nObservation: x\nAction: look",
            "go to desk 1",
            True,
        ),
        ("Thought: my next action: unsure.\r\nACTION 2: look\r\n", "look", True),
        ("**Action:** `go to desk 1`.", "go to desk 1", True),
        ('Action: "look."', "look", True),
        ("Action:\n```text\nlook\n```", "look", True),
        ("<think>Action: no</think>\n<action> click[Next >] </action>", "click[Next >]", True),
        ("Action: maybe</think>look", "look", True),
        ("Action: <search>who</search>", "<search>who</search>", True),
        ('```json\n{"Thought": "hm", "Action": "look"}\n```', "look", True),
        ("**Analysis**\nObservation: a wall.\nAction: look", "look", True),
        ("Thought: I will use <action> tags.\n<action>look</action>", "look", True),
        ("Thought: no <action> tag is needed.\nAction: look", "look", True),
        ("Action: <action>look</action>", "look", True),
        ("Action: look\nObservation: x\n<action>leave</action>", "look", True),
        ('Here it is:\n```json\n{"action": "look"}\n```', "look", True),
        ("> go to desk 1", "go to desk 1", True),
        ("<action>look", "look", False),
        ("I should look.\nThen I will know.", "I should look", False),
        ("Thought: I should look", "Thought: I should look", False),
        ("Thought: hm.\nAction:", "", False),
        ("<think>it never ends", "", False),
    ],
)
def test_the_usual_reply_styles_are_read(reply, action, well_formed):
    parsed = parse_reply(reply)
    assert (parsed.action, parsed.well_formed) == (action, well_formed)


def test_a_whole_turn_keeps_its_lines_but_not_an_imagined_result():
    calls = '<tool_call>{"name": "a"}</tool_call>\n<tool_call>{"name": "b"}</tool_call>'
    parsed = parse_reply(f"Thought: add.\nAction: {calls}\n<tool_response>7", whole_turn=True)
    assert (parsed.thought, parsed.action) == ("add.", calls)
    search = "<search>Mission Impossible action: who directed it</search>"
    assert parse_reply(search, whole_turn=True).action == search


def test_a_cut_off_reply_serves_only_once_its_action_is_whole():
    assert not has_command("Thought: hm.\nAction: go to de") and not has_command("Action:\n```\ngo")
    assert has_command("Action: look\nObs") and has_command("I wonder, and then I wonder. " * 30)


def test_cut_off_reasoning_is_not_played_but_asked_for_again():
    reasoning = "Let me see.\nAction: move up\nNo, " + " ".join(map(str, range(3000)))
    model = Scripted(
        lambda _: (
            Reply(reasoning, finish="length")
            if model.requests[-1].max_tokens < 10_000
            else f"{reasoning}</think>Action: move down"
        )
    )
    assert run_episode(gym.make(MAZE), model=model, task="double-t/7,6").episode.actions == (
        "move down",
    )


def test_react_keeps_its_raw_reply_and_obeys_its_window():
    model = Scripted(lambda _: Reply("Action: move down\nObservation: I win", reasoning="why"))
    played = run_episode(gym.make(MAZE), model=model, task=CORRIDOR, history=1, admissible=True)
    assert played.episode.success and len(played.turns) == 3
    turn = played.turns[-1]
    assert (turn.action, turn.thought, turn.well_formed) == ("move down", "why", True)
    assert turn.call.reply == "Action: move down\nObservation: I win"
    _, opening, said, latest = (message.content for message in model.requests[-1].messages)
    assert "position 5, 6" in opening and "up to number 1 are not shown" in opening
    assert said == "Action: move down" and "position 7, 6" in latest
    assert latest.endswith("Admissible actions:\nmove down\nmove left\nmove right\nmove up")


def test_a_window_of_zero_still_shows_the_latest_observation():
    model = Scripted(lambda _: "move down")
    run_episode(gym.make(MAZE), model=model, task=CORRIDOR, history=0)
    _, shown = model.requests[-1].messages
    assert "position 7, 6" in shown.content and "position 6, 6" not in shown.content


@pytest.mark.parametrize(
    "reply",
    [
        "1. a\n2. b",
        "Sure!\n**Step 1:** a\n**Step 2:** b\nGood luck.",
        "Plan 1:\n1. x\n\n### Plan 2 (shorter)\n1) a\n2) b\nBest: Plan 2",
        "1. a\n2. b\n1. x\n2. y\nBest: 7",
        "Plan 1:\n- a\n- b\nPlan 2:\n- x",
        '```json\n["Step 1: a\\nStep 2: b", "Step 1: x\\nStep 2: y"]\n```',
        '{"plans": [["x"], ["a", "b"]], "best": 2}',
        "Notes:\n1. x\n\nPlan 1:\n1. a\n    1. x\n2. b\nPlan 2:\n1. y\nBest: 1",
        "Plan 1:\n1. x\nPlan 2:\n1. a\n2. b\nPlan 2 is the best.",
        '[{"step": 1, "action": "a"}, {"step": 2, "action": "b"}]',
        '<think>1. x</think>["a", "b"]',
    ],
)
def test_the_chosen_plan_is_read(reply):
    assert chosen_draft(reply).steps == ("a", "b")


@pytest.mark.parametrize(
    ("reply", "rest"),
    [
        ("3. x\n4. y", ("x", "y")),
        ("1. x\n2. y", ("x", "y")),
        ("1. Open the door.\n2. Go in\n3. x", ("x",)),
        ("1. open the door 2\n2. go in\n3. x", ("open the door 2", "go in", "x")),
        ("2. changed\n3. x", ("x",)),
        ("I have no idea.", ("leave",)),
    ],
)
def test_a_revision_replaces_only_the_steps_to_come(reply, rest):
    plan = ("open the door", "go in", "leave")
    assert revise(plan, ["a", "b"], chosen_draft(reply)) == (*plan[:2], *rest)


LINES = st.one_of(st.from_regex(r"[0-9]\. [a-c]{1,3}", fullmatch=True), st.text(max_size=8))


@pytest.mark.slow
@given(
    st.lists(st.lists(LINES, max_size=6).map("\n".join), min_size=6, max_size=6), st.integers(0, 3)
)
def test_adaplan_never_rewrites_an_executed_step(replies, every):
    plans = iter(replies)
    model = planner_and_executor(lambda _: next(plans), "Action: wait")
    env = gym.make(MAZE, max_steps=6)
    turns = run_episode(env, "adaplan", model=model, task=CORRIDOR, replan_every=every).turns
    executed = [(turn.plan[n : n + 1] or ("wait",))[0] for n, turn in enumerate(turns)]
    assert len(turns) == 6
    assert all(list(turn.plan[:n]) == executed[:n] for n, turn in enumerate(turns))


@pytest.mark.parametrize(("every", "planned"), [(1, [0, 1, 2, 3, 4]), (2, [0, 2, 4]), (0, [0])])
def test_adaplan_replans_on_schedule_with_its_own_planner(every, planned):
    planner = Scripted(lambda _: "\n".join(f"{n}. step {n}" for n in range(1, 9)), "planner")
    executor = Scripted(lambda _: "Action: wait")
    settings = {"model": executor, "planner": planner, "replan_every": every, "candidates": 2}
    turns = run_episode(gym.make(MAZE, max_steps=5), "adaplan", **settings).turns
    assert [n for n, turn in enumerate(turns) if turn.planning] == planned
    assert len(planner.requests) == len(planned) and len(executor.requests) == 5
    assert "Write 2 different plans" in planner.requests[0].messages[0].content
    assert executor.requests[3].messages[-1].content.endswith("8. step 8\n\nNow carry out step 4.")


def test_an_unreadable_plan_keeps_the_old_one_and_is_malformed():
    plans = iter(["1. a\n2. b\n3. c", "Hmm.", "3. d"])
    model = planner_and_executor(lambda _: next(plans))
    turns = run_episode(gym.make(MAZE), "adaplan", model=model, task=CORRIDOR).turns
    assert [(t.plan[-1], t.well_formed) for t in turns] == [("c", True), ("c", False), ("d", True)]


@pytest.mark.parametrize(
    "text", ["\ufeffa\r\n\r\nb\r\n", "1. a\nb", json.dumps({CORRIDOR: ["a", "b"]})]
)
def test_a_fixed_plan_needs_no_planner(tmp_path, text):
    (tmp_path / "plan").write_text(text, newline="")
    model = Scripted(lambda _: "Action: move down")
    turns = run_episode(gym.make(MAZE), "adaplan", model=model, task=CORRIDOR, plan="plan").turns
    assert [turn.plan for turn in turns] == [("a", "b")] * 3 and len(model.requests) == 3


@pytest.mark.parametrize("name", benchmark_names())
def test_no_hidden_state_reaches_an_agent(name):
    """A prompt may hold only what was shown, so it must not change with the hidden state."""
    twin = gym.make(f"twingym/{name}-v0", simulator=Scripted(echo), max_steps=2).unwrapped
    benchmark = twin.native.benchmark
    parts, told = benchmark.parts, benchmark.parts.briefing.hidden_state
    marked = replace(parts.briefing, hidden_state=lambda state: f"{told(state)} CANARY")
    benchmark.parts = replace(parts, briefing=marked)
    for agent in ("react", "adaplan", "tools") if marked.tools else ("react", "adaplan"):
        for env in (twin, twin.native.fresh()):
            model = Scripted(lambda _: "1. look\nAction: look")
            run_episode(env, agent, model=model, seed=1)
            hidden = twin.snapshot().start.hidden
            prompts = " ".join(m.content for request in model.requests for m in request.messages)
            assert prompts and hidden.endswith("CANARY") and "CANARY" not in prompts
            assert hidden.removesuffix(" CANARY") not in prompts
            assert twin.snapshot().start.task not in prompts or name == "TextCraft"


def test_wordles_secret_reaches_no_agent_through_any_command():
    model = Scripted(lambda _: "1. guess\nAction: z z z z z", "agent")
    simulator = Scripted(lambda _: "invalid word")
    settings = {"agent": "adaplan", "model": model, "simulator": simulator, "tasks": 3}
    evaluate("Wordle", **settings, judge=Scripted(lambda _: "no"), judge_reference=True)
    check("Wordle", **settings, exploit_budget=0)
    # Three tasks open alike, so prompts that hold no secret are the same for all of them.
    assert len({request.messages for request in model.requests if len(request.messages) == 2}) <= 13
    assert len({request.messages[:2] for request in simulator.requests}) >= 3


def expert_as_api(env):
    """Answers a chat request with the expert's next turn, as API tool calls where it has any."""

    def respond(_body):
        turn = env.unwrapped.expert_action()
        if query := re.fullmatch(r"<search>(.*)</search>", turn):
            calls = [("search", {"query": query[1]})]
        else:
            calls = [(call.name, call.arguments) for call in read_calls(turn)]
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
        made = [{"id": "x", "type": "function", "function": each} for each in functions]
        return completion(None, "tool_calls", tool_calls=made) if made else turn

    return respond


@pytest.mark.parametrize("name", ["ToolMath", "ToolCall", "SearchQA"])
@pytest.mark.parametrize("style", ["api", "text"])
def test_the_tool_agent_carries_calls_and_results_in_both_styles(serve, name, style):
    env = gym.make(f"twingym/{name}-v0")
    server = serve(expert_as_api(env))
    for seed in range(4):
        played = run_episode(env, "tools", model=server.model, tool_format=style, seed=seed)
        assert played.episode.success and all(turn.well_formed for turn in played.turns)
    assert all(("tools" in body) == (style == "api") for body in server.requests)
    messages = max((body["messages"] for body in server.requests), key=len)
    asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert bool(asked) == (style == "api" and name != "ToolCall")
    assert sum(message["content"].count("<tools>") for message in messages) == (style == "text")


def test_broken_arguments_from_the_api_are_a_malformed_turn_and_no_outage(serve):
    call = {"id": "x", "function": {"name": "add", "arguments": '{"a": 1,'}}
    server = serve(lambda _: completion(None, "tool_calls", tool_calls=[call]))
    env = gym.make("twingym/ToolMath-v0", max_steps=2)
    played = run_episode(env, "tools", model=server.model, tool_format="api")
    assert [turn.well_formed for turn in played.turns] == [False, False]
    assert all(step.reason for step in played.episode.steps) and not played.episode.failure
    assert [message["role"] for message in server.requests[-1]["messages"]][2:] == [
        "assistant",
        "user",
    ]


def down(observation, info):
    return "move down" if len(info["history"]) < 9 else None


@pytest.mark.parametrize(
    "agent", ["expert", "searching", "noisy", "random", "test_agents:down", down]
)
def test_an_agent_without_a_model_plays_alike_in_a_perfect_twin(agent):
    native, twin = (
        run_episode(gym.make(MAZE, **settings), agent, seed=3).episode
        for settings in ({}, {"simulator": "native"})
    )
    assert native.actions == twin.actions and len(native.actions) > 5


@pytest.mark.parametrize("agent", ["expert", "adaplan"])
def test_any_agent_can_drive_a_check(agent):
    settings = {"model": planner_and_executor(lambda _: "1. go")} if agent == "adaplan" else {}
    settings |= {"actions": [], "tasks": 2, "exploit_budget": 0, "env_options": {"max_steps": 20}}
    report = check("Maze", simulator="native", agent=agent, **settings).report
    assert list(report["by_source"]) == ["agent"] and report["labels"]["closed-loop"]["exact"] > 10
    assert report["word2world"]["real"]["value"] == (agent == "expert")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"agent": "reakt"}, "Unknown agent"),
        ({"agent": "react"}, "needs a model"),
        ({"agent": "expert", "model": "openai/x"}, "--model goes with"),
        ({"agent": "react", "model": "openai/x", "replan_every": 2}, "--agent adaplan"),
        ({"agent": "react,candidates=2", "model": "openai/x"}, "--agent adaplan"),
        ({"agent": "react,history=-1", "model": "openai/x"}, "history"),
        ({"agent": "expert,random"}, "repeat --agent"),
        ({"agent": "tools", "model": "openai/x"}, "has no tools"),
        ({"agent": "adaplan", "model": "openai/x", "plan": {"a": ["b"]}}, "no plan for the task"),
        ({"agent": "adaplan", "model": "openai/x", "plan": []}, "must hold steps"),
        ({"agent": lambda observation, info: 1 / 0}, "ZeroDivisionError.*test_agents.py, line"),
        ({"agent": "nowhere:act"}, "Cannot load"),
        ({"agent": lambda observation: "x"}, r"\(observation, info\)"),
        ({"agent": lambda observation, info: 3}, "is a string"),
    ],
)
def test_a_wrong_agent_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        run_episode(gym.make(MAZE), **settings)
