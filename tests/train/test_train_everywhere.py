"""Every method and every benchmark completes real updates."""

import math

import pytest

from support import SMALL_MODEL
from support.training import records, same_weights, small_run, tiny_model, weights_of
from twingym import _BENCHMARKS
from twingym.train import train

TAUGHT = "opsd grpo-opsd skill-sd sdar rlsd fullpath-sd smrc-sd adrs pcsd".split()


@pytest.fixture(autouse=True)
def small_corpus(monkeypatch):
    monkeypatch.setattr("twingym.train.tiny.building.CORPUS_EPISODES", 24)


def assert_finite(metrics):
    assert metrics
    for record in metrics:
        assert record["rows"] and record["gradient_norm"] > 0
        assert all(math.isfinite(each) for each in record.values() if isinstance(each, float))


@pytest.mark.slow
@pytest.mark.parametrize("simulator", [None, "reference/paraphrase"], ids=["native", "twin"])
@pytest.mark.parametrize("method", ["sft", "grpo", "gigpo", *TAUGHT])
def test_each_method_trains_a_tiny_model_on_alfworld(method, simulator):
    limit = {"env_options": {"max_steps": 20}} if method == "sft" else {}  # it needs wins
    model = tiny_model("ALFWorld", steps=2)
    result = small_run(
        "ALFWorld", model=model, method=method, simulator=simulator, updates=1, tasks=1, **limit
    )
    assert result.complete and (result.twin is not None) == bool(simulator)
    assert_finite(metrics := records("run"))
    assert (metrics[0]["steps/twin"] > 0) == bool(simulator) != (metrics[0]["steps/native"] > 0)
    assert (metrics[0]["routed"] > 0) == (method in TAUGHT)
    assert not same_weights(result.model, model)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(_BENCHMARKS) - {"ALFWorld", "Maze"}))
def test_a_tiny_model_is_built_and_taught_on_each_benchmark(name):
    small_run(name, model="tiny", method="fullpath-sd", warm_start=2, updates=1, group_size=2)
    assert_finite(metrics := records("run"))
    assert metrics[0]["routed"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["smrc-sd", "pcsd"])
def test_a_language_model_trains_on_alfworld_with_lora(method):
    settings = {"preset": "smoke", "env_options": {"max_steps": 1}, "out": "run"}
    result = train("ALFWorld", method=method, model=SMALL_MODEL, **settings)
    assert result.complete
    assert_finite(metrics := records("run"))
    assert metrics[0]["routed"] > 0 and metrics[0]["loss/distillation"] != 0
    adapter = weights_of("run/checkpoints/update-000001")
    assert all(each.any() for name, each in adapter.items() if "lora_B" in name)  # it began at zero
