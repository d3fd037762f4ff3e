"""The worlds in which benchmarks/training_in_twins measures harm are the product's own."""

import importlib
import random

import pytest

from support import ROOT


@pytest.mark.parametrize("name", ["MAZE", "LAKE", "TAXI"])
def test_a_worlds_fast_rules_are_natives(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "training_in_twins")
    world = getattr(importlib.import_module("worlds"), name)
    native, rng, wins = world.open_native(), random.Random(0), 0
    for task in native.tasks[: 600 if name == "LAKE" else 100]:
        native.reset(options={"task": task})
        state, is_over = world.first(native.describe_start(informed=True)), False
        while not is_over:
            action = rng.choice(world.actions)
            text, reward, ended, is_cut, info = native.step(action)
            state, said = world.step(state, action)
            step, is_over = said.step, ended or is_cut
            assert (step.observation, step.reward, step.terminated) == (text, reward, ended)
            assert step.success == info["success"]
            wins += step.success
    assert wins
