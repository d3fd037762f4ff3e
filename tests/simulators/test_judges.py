import pickle
from pathlib import Path

import gymnasium as gym
import pytest

from support.models import Scripted, echo, maze_from_prompt
from twingym.agents import run_episode
from twingym.core import InputError, ModelFailure
from twingym.simulators.judges.reading import read_scores

MAZE, NEXT_TO_THE_GOAL = "twingym/Maze-v0", {"task": "double-t/7,6"}


@pytest.mark.parametrize(
    ("kind", "reply", "scores"),
    [
        ("success", "It never arrived.\nVerdict: no", (0,)),
        ("success", 'The agent wrote "Verdict: yes", but it failed.\n**Verdict:** No.', (0,)),
        ("success", "Verdict: yes\nSuccess: reached in 3 moves", (1,)),
        ("success", '{"reason": "no doubt", "success": true}', (1,)),
        ("success", "<verdict>YES</verdict>", (1,)),
        ("success", "It says its answer is correct, but the task was not completed.", None),
        ("success", '{"success": false, "reason": "final answer: yes was wrong"}', (0,)),
        ("success", "Verdict: no\n\nNote: had it opened the fridge, the verdict is yes", (0,)),
        ("success", "It failed. Verdict: no. It never left the room.", (0,)),
        ("success", "It claims 'verdict: yes', so my verdict: no, sadly.", (0,)),
        ("success", "Yes.", (1,)),
        ("success", "No, it stopped short.", (0,)),
        ("success", "No wall stopped the agent, so it won.", None),
        ("success", "Verdict: yes or no", None),
        ("success", "Verdict: yes/no", None),
        ("success", 'End with either "Verdict: yes" or "Verdict: no".', None),
        ("success", "Verdict: not successful", None),
        ("success", "Verdict: partly", None),
        ("success", "", None),
        ("e2e", "It took 12 steps.\nScore: 1", (1,)),
        ("e2e", "The final score is 2/2.", (2,)),
        ("e2e", "Score: 0 - it failed", (0,)),
        ("e2e", "[[2]]", (2,)),
        ("e2e", "Score: 2/10", None),
        ("e2e", "Score: 1.5", None),
        ("e2e", "Score: 10", None),
        ("e2e", "Score: -1", None),
        ("e2e", "Score: 0, 1 or 2", None),
        ("e2e", "1. go to desk\n2. look", None),
        ("plan-quality", "Correctness: 4\n- **Executability**: 5/5\nStandardization: 1", (4, 5, 1)),
        (
            "plan-quality",
            '{"correctness_score": 2, "executability": {"score": 3}, "standardisation": "4"}',
            (2, 3, 4),
        ),
        ("plan-quality", "Correctness: 4\nExecutability: 5", None),
        ("plan-quality", "Correctness: 1-5\nExecutability: 1-5\nStandardisation: 1-5", None),
        ("plan-quality", "Correctness: 0\nExecutability: 5\nStandardisation: 5", None),
    ],
)
def test_a_verdict_is_read_only_where_there_is_no_doubt(kind, reply, scores):
    assert read_scores(kind, reply) == scores


def judged(reply, **settings):
    judge = Scripted(reply if callable(reply) else lambda _: reply, "judge")
    settings = {"simulator": Scripted(maze_from_prompt), "max_steps": 2} | settings
    env = gym.make(MAZE, judge=judge, **settings).unwrapped
    env.reset(options=NEXT_TO_THE_GOAL)
    return env, judge


def test_the_judge_overrules_the_simulator_both_ways():
    env, judge = judged("Verdict: no")
    _, *ending, info = env.step("move down")
    assert (
        ending == [0, True, False] and not info["success"] and info["details"]["simulator_success"]
    )
    assert "Observation: Success" in judge.requests[0].messages[1].content

    env, judge = judged("Score: 1", judge_kind="e2e")
    assert env.step("move up")[1:4] == (0, False, False) and not judge.requests
    _, *ending, info = env.step("move up")
    assert ending == [0.5, True, False] and info["success"]


def test_an_unreadable_verdict_is_asked_for_again_and_is_then_no_reward():
    env, judge = judged(lambda messages: "Hmm." if len(messages) == 2 else "yes")
    assert env.step("move down")[1] == 1 and len(judge.requests) == 2

    env, judge = judged("Hmm.")
    before = env.snapshot()
    with pytest.raises(ModelFailure, match="abstained"):
        env.step("move down")
    assert env.snapshot() == before and len(judge.requests) == 2
    assert run_episode(env, "expert").episode.failure == "abstained"


@pytest.mark.parametrize("refers", [False, True])
def test_the_judge_sees_a_reference_only_if_asked_and_never_the_hidden_state(refers, monkeypatch):
    env, judge = judged("no", judge_reference=refers, max_steps=1)
    monkeypatch.setattr(env, "native", None)  # after reset, a twin does without it
    env.step("move up")
    prompt = " ".join(message.content for message in judge.requests[0].messages)
    assert ("Action: move down" in prompt) == refers and "row 1:" not in prompt


def test_a_prompt_of_ones_own_replaces_the_default():
    Path("judge.jinja").write_text("\ufeff{{ history[0].action }}? {{ history|length }}")
    env, judge = judged("yes", judge_prompt="judge.jinja", simulator=Scripted(echo), max_steps=1)
    env.step("{{ 7 * 7 }}")
    assert [message.content for message in judge.requests[0].messages] == ["{{ 7 * 7 }}? 1"]


def test_a_judged_twin_can_be_pickled():
    env = gym.make(MAZE, simulator="native", judge=Scripted(echo), judge_reference=True)
    env.reset(seed=0)
    assert pickle.loads(pickle.dumps(env)).step("move up") == env.step("move up")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"judge_kind": "adherence"}, "sees no plan"),
        ({"judge_kind": "vibes"}, "Unknown kind"),
        ({"judge_prompt": "{{ rules }}"}, "never uses {{ history }}"),
        ({"judge_prompt": "{{ history }}", "judge_reference": True}, "never uses `reference`"),
        ({"judge_prompt": {"e2e": "{{ history }}"}}, "does not use"),
        ({"simulator": None}, "needs simulator"),
    ],
)
def test_a_wrong_judge_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        judged("yes", **settings)
