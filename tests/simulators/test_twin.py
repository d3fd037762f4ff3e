import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.models import Scripted, echo, maze_from_prompt
from twingym.core import InputError, ModelFailure, Step
from twingym.envs.rollout import following, rollout
from twingym.models import Reply
from twingym.models.protocol import is_stuck
from twingym.simulators.replies import choose_format, to_step

ALFWORLD, WORDLE = "twingym/ALFWorld-v0", "twingym/Wordle-v0"


def step_with(reply, **settings):
    env = gym.make(WORDLE, simulator=Scripted(lambda _: reply), **settings)
    env.reset(seed=0)
    observation, reward, terminated, _, info = env.step("crane")
    return observation, reward, terminated, info["success"], info["admissible"]


def prompt_of(name=WORDLE, actions=("slate",), options=None, **settings):
    model = Scripted(echo)
    env = gym.make(name, simulator=model, **settings)
    env.reset(seed=0, options=options)
    for action in actions:
        env.step(action)
    return model.requests[-1].messages


def text_of(messages):
    return "\n".join(message.content for message in messages)


def test_only_an_informed_twin_is_told_the_secret():
    options = {"secret": "crane"}
    assert "c r a n e" in text_of(prompt_of(options=options))
    blind = text_of(prompt_of(options=options, knowledge="blind"))
    assert "c r a n e" not in blind and blind == text_of(
        prompt_of(options={"secret": "apple"}, knowledge="blind")
    )


def test_after_reset_a_twin_never_consults_native(monkeypatch):
    native = gym.make("twingym/Maze-v0").unwrapped
    episode = rollout(native, lambda *_: native.expert_action(), native.tasks[0])
    monkeypatch.delattr(type(native.benchmark), "step")
    twin = gym.make("twingym/Maze-v0", simulator=Scripted(maze_from_prompt)).unwrapped
    played = rollout(twin, following(episode.actions), native.tasks[0])
    assert [s.observation for s in played.steps] == [s.observation.strip() for s in episode.steps]
    assert played.success and played.steps[-1].reward == 1
    with pytest.raises(InputError, match="no expert"):
        twin.expert_action()


def test_each_prompt_extends_the_one_before():
    first, second = prompt_of(ALFWORLD, ["a"]), prompt_of(ALFWORLD, ["a", "{{ 7 * 7 }}"])
    assert second[:2] == first and second[2:] == (
        ("assistant", "a"),
        ("user", "Action: {{ 7 * 7 }}"),
    )


def test_examples_come_from_training_tasks_other_than_the_current_one():
    env = gym.make(ALFWORLD, simulator=Scripted(echo), examples=2, split="train").unwrapped
    examples = env.simulator.prompter.examples
    assert {example.start.task for example in examples} <= set(env.tasks)
    shown = text_of(prompt_of(ALFWORLD, examples=2, options={"task": examples[0].start.task}))
    assert shown.count("A new episode begins") == 3 and shown.count(examples[0].start.hidden) == 1
    assert shown.count("\n[SUCCESS]") == 2 and "not a command" not in shown
    assert "Hidden state" not in text_of(prompt_of(ALFWORLD, examples=2, knowledge="blind"))


@pytest.mark.parametrize(
    ("reply", "settings", "expected"),
    [
        ("b b b b b", {}, ("b b b b b", 0, False, False, ())),
        ("Observation: g g g g g [success]", {}, ("g g g g g", 1, True, True, ())),
        ("```\nno\n[FAILURE]\n```", {}, ("no", 0, True, False, ())),
        ("ok\n[REWARD 0.5]\n[ADMISSIBLE] a; b", {}, ("ok", 0.5, False, False, ())),
        (
            "ok\n[ADMISSIBLE] a; b c",
            {"simulate_admissible": True},
            ("ok", 0, False, False, ("a", "b c")),
        ),
        (
            'Sure! {"Observation": "ok", "reward": 1, "done": "true"}',
            {"reply_format": "json"},
            ("ok", 1, True, True, ()),
        ),
        (
            '{"observation": "ok", "reward": NaN}',
            {"reply_format": "json"},
            ('{"observation": "ok", "reward": NaN}', 0, False, False, ()),
        ),
        (
            "<o>ok</o><won>yes</won>",
            {
                "reply_format": "<o>(?P<observation>.*)</o><won>(?P<success>.*)</won>",
                "prompt": "{{ action }}",
            },
            ("ok", 1, True, True, ()),
        ),
        (
            "ok|0.25",
            {
                "reply_format": lambda text: dict(
                    zip(("observation", "reward"), text.split("|"), strict=True)
                ),
                "prompt": "{{ action }}",
            },
            ("ok", 0.25, False, False, ()),
        ),
    ],
)
def test_reply_formats(reply, settings, expected):
    assert step_with(reply, **settings) == expected


@pytest.mark.parametrize("name", ["text", "json"])
@given(
    st.text("abc .,\n", min_size=1).map(str.strip),
    st.sampled_from([0, 1, -0.5, 1234567.25, 1e-7]),
    st.booleans(),
    st.booleans(),
)
def test_a_format_reads_back_what_it_wrote(name, observation, reward, ends, wins):
    step, form = (
        Step("a", observation, reward, ends, ends and wins, ("x y", "z")),
        choose_format(name),
    )
    assert to_step("a", form.read(form.write(step, True), "a")) == step


def test_a_template_of_ones_own(tmp_path):
    path = tmp_path / "prompt.txt"
    lines = ["{% for turn in history %}", "> {{ turn.action }}: {{ turn.done }}", "{% endfor %}"]
    path.write_text("\r\n".join(["{{ observation }}", *lines, "> {{ action }}"]), "utf-8-sig")
    expected = "Let's start Wordle!\n> a: False\n> b"
    assert prompt_of(actions=["a", "b"], prompt=path) == (("user", expected),)
    assert not gym.make(WORDLE, simulator=Scripted(echo), prompt=path).unwrapped.informed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prompt": "Action: {action}"}, "double braces"),
        ({"prompt": "{{ action }} {{ state }}"}, "'state' is undefined"),
        ({"prompt": "{{ action }} {% if %}"}, "Line 1"),
        ({"prompt": "{{ action.__class__.__mro__ }}"}, "unsafe"),
        ({"prompt": "{{ action }}", "knowledge": "informed"}, "never uses {{ hidden }}"),
        ({"prompt": "{{ action }}", "examples": 1}, "never uses `examples`"),
        ({"prompt": "missing.txt"}, "Cannot read"),
        ({"reply_format": "xml"}, "reply_format is text, json"),
        ({"reply_format": "(?P<observation>.*)"}, "needs a prompt"),
    ],
)
def test_a_wrong_template_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        step_with("ok", **settings)


def test_a_failed_call_is_not_a_step():
    replies = [Reply("b b", finish="length")] * 3 + ["b b b b b"]
    env = gym.make(WORDLE, simulator=Scripted(lambda _: replies.pop(0)))
    env.reset(seed=0)
    with pytest.raises(ModelFailure, match="cut_off"):
        env.step("crane")
    assert env.unwrapped.snapshot().history == () and env.step("crane")[0] == "b b b b b"


def test_a_reply_that_runs_on_is_malformed_and_earns_nothing():
    assert step_with(Reply("[SUCCESS] " * 100, finish="length"))[1:4] == (0, False, False)


def test_a_sampling_twin_draws_anew_for_each_step_and_episode_but_repeats_under_a_seed():
    model = Scripted(echo)
    env = gym.make(WORDLE, simulator={"model": model, "temperature": 1.0})
    for seed in (1, None, 1):
        env.reset(seed=seed, options={"secret": "crane"})
        env.step("a")
        env.step("a")
    seeds = [request.seed for request in model.requests]
    assert len(set(seeds[:4])) == 4 and seeds[4:] == seeds[:2]


def test_a_reply_that_loops_is_malformed_without_a_retry_but_a_list_is_no_loop():
    model = Scripted(lambda _: Reply("Got it. " + "SUCCESS\n\n" * 40, finish="length"))
    env = gym.make("twingym/TextCraft-v0", simulator=model).unwrapped
    env.reset(seed=0)
    prediction = env.simulator.predict(env.snapshot().start, (), "inventory")
    assert prediction.step.reward == 0 and "looped" in prediction.malformed
    assert len(model.requests) == 1
    assert not is_stuck("".join(f"B0{n} [SEP] {'a long title ' * 9} [SEP] " for n in range(10)))
