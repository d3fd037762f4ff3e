"""The tiny model's tokenizer and warm start."""

from pathlib import Path

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from support.training import same_weights, small_run, tiny_model
from twingym.train.diagnostics import rescore


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(tiny_model("Maze"))


@given(st.lists(st.text(max_size=8) | st.sampled_from(["The goal is at position", " 1 0", "\n"])))
def test_the_tokenizer_loses_nothing(tokenizer, pieces):
    assert tokenizer.decode(tokenizer.encode("".join(pieces))) == "".join(pieces)


def test_fixed_wording_is_short_and_numbers_stay_apart(tokenizer):
    text = "The goal is at position 5, 3. Your current position is at position 1 0, 3."
    pieces = [tokenizer.decode([token]) for token in tokenizer.encode(text)]
    assert len(pieces) <= 12
    assert [each.strip() for each in pieces if any(map(str.isdigit, each))] == list("53103")


@pytest.mark.slow
def test_the_warm_start_depends_on_the_seed_and_not_on_the_method(monkeypatch):
    monkeypatch.setattr("twingym.train.tiny.building.CORPUS_EPISODES", 16)
    for out, settings in {"a": {}, "b": {"method": "smrc-sd"}, "c": {"seed": 1}}.items():
        small_run(model="tiny", warm_start=2, updates=0, out=out, **settings)
    assert Path("a/start/tokenizer.json").read_text() == Path("b/start/tokenizer.json").read_text()
    assert same_weights("a/start", "b/start") and not same_weights("a/start", "c/start")


@pytest.mark.slow
def test_the_warm_start_teaches_it_to_follow_a_teachers_text():
    settings = {"tasks_per_update": 24, "group_size": 2, "saved_episodes": 48, "updates": 1}
    small_run(model="tiny", warm_start=200, **settings)
    gains = rescore("run", checkpoint="start").gains
    # In nats, for each token of the reference's next action.
    assert gains["whole"]["candidate_matched"].low > 0.15
    assert gains["path"]["candidate_matched"].low > 0
    assert gains["skills"]["action_differing"].high < 0
