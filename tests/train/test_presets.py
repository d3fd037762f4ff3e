"""Every preset loads into real settings and options, and keeps its paper's values."""

import functools

import gymnasium as gym
import pytest

from twingym.core.errors import InputError
from twingym.envs.adapters.gym import FRESH
from twingym.train.loop.resolving import resolve
from twingym.train.presets import preset_names

BASELINES = ("grpo", "gigpo", "opsd", "grpo-opsd", "skill-sd", "sdar", "rlsd", "adrs")
# The papers' table: tasks, turns, past turns, minibatch, KL, penalty, pay for success.
SHARED = {
    "alfworld": (16, 50, 2, 256, 0.01, 0.1, 10),
    "webshop": (16, 15, 2, 64, 0.01, 0.1, 10),
    "searchqa": (128, 4, 4, 256, 0.001, 0.01, 1),
}
PAPERS = [
    *((method, env) for method in BASELINES for env in SHARED),
    *((m, env) for m in ("fullpath-sd", "smrc-sd", "pcsd") for env in ("alfworld", "webshop")),
]


def load(preset, **given):
    return resolve({"preset": preset, "model": "hf/org/name"} | given)


@functools.cache
def native(env, **options):
    return gym.make(f"twingym/{env}-v0", **options).unwrapped


@pytest.mark.parametrize("name", [n for n in preset_names() if not n.startswith("compare-")])
def test_every_preset_loads(name):
    needed = {"smoke": {"env": "Maze"}, "pilotrl": {"judge": "reference/exact"}}
    assert load(name, **needed.get(name, {})).settings.preset == name


@pytest.mark.parametrize(("method", "env"), PAPERS)
def test_the_papers_settings(method, env):
    own, _, identity = load(f"{method}-{env}")
    tasks, turns, history, minibatch, kl, penalty, pay = SHARED[env]
    updates, rollouts = 150, 1
    if method in ("fullpath-sd", "smrc-sd"):
        kl, rollouts = 0, 4
        turns, updates = (30, 250) if env == "alfworld" else (turns, updates)
    if (method, env) == ("adrs", "searchqa"):
        history = 2
    assert (identity["method"], own.env.lower()) == (method, env)
    assert (own.updates, own.tasks_per_update, own.group_size) == (updates, tasks, 8)
    assert (own.history, own.minibatch_rows, own.kl_weight) == (history, minibatch, kl)
    assert (own.reward, own.reward_scale, own.invalid_penalty) == ("success", pay, penalty)
    assert (own.learning_rate, own.entropy_weight, own.reply_tokens) == (1e-6, 0.001, 512)
    assert (own.temperature, own.eval_temperature, own.eval_rollouts) == (1, 0.4, rollouts)

    env = native(own.env, **{k: v for k, v in own.native_settings.items() if k != FRESH})
    assert env.max_steps == turns
    assert len(env.tasks) >= (own.tasks or 1)
    assert not set(env.tasks) & set(env.benchmark.tasks(own.validation_split or "validation"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gigpo-alfworld", {"gamma": 0.95, "step_weight": 1, "divide_by_std": True}),
        ("gigpo-webshop", {"divide_by_std": False, "anchor_similarity": 1}),
        ("gigpo-searchqa", {"divide_by_std": True, "anchor_similarity": 0.9}),
        ("opsd-webshop", {"form": "sdar", "weight": 0.01, "beta": 5}),
        ("grpo-opsd-alfworld", {"weight": 0.01}),
        ("skill-sd-alfworld", {"weight": 0.001}),
        ("sdar-searchqa", {"weight": 0.01, "beta": 5, "teacher_weights": "current"}),
        ("rlsd-alfworld", {"mix": 0.5, "fade_updates": 100, "factor_clip": 0.2}),
        ("fullpath-sd-webshop", {"weight": 0.01}),
        ("smrc-sd-alfworld", {"weight": 0.01, "route": "matched"}),
        ("adrs-alfworld", {"eta": 0.02, "adaptive_clip": True, "window_entropy_weight": 0.01}),
        ("adrs-webshop", {"gate": "L2", "adaptive_clip": False, "window_entropy_weight": None}),
        ("adrs-searchqa", {"normalisation": "per_turn", "adaptive_clip": True}),
        ("pcsd-alfworld", {"weight": 0.01, "window": 8, "teacher_weights": "initial"}),
    ],
)
def test_the_papers_options(name, expected):
    assert load(name).method.options.model_dump(include=set(expected)) == expected


def test_what_the_user_gives_wins_key_by_key():
    own, method, _ = load(
        "adrs-searchqa", updates=300, options={"eta": 0}, env_options={"max_steps": 2}
    )
    assert (own.updates, method.options.eta, method.options.adaptive_clip) == (300, 0, True)
    assert own.env_options == {"max_steps": 2, "dialect": "verl-agent", "topk": 3}


@pytest.mark.parametrize(("name", "nearest"), [("sdar-alfwrld", "sdar-alfworld"), ("_sdar", "")])
def test_an_unknown_preset_is_refused(name, nearest):
    with pytest.raises(InputError, match=f"Unknown preset .*{nearest}"):
        load(name)
