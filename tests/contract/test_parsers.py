"""Seeded properties of every parser, and the inputs on which fuzzing has broken one."""

import gc
import json
import tracemalloc
from pathlib import PurePosixPath

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.mutation import mutated
from support.parsers import OF_FILES, PARSERS
from twingym.core import InputError, Step
from twingym.core.datafiles import DataFile
from twingym.core.files import parse_json, parse_toml
from twingym.core.hashing import stream
from twingym.core.replies.call_forms import NOT_JSON, read_call
from twingym.core.replies.values import find_json
from twingym.envs.webshop.reading import read_header
from twingym.simulators.replies import choose_format, to_step


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_keeps_its_promises_on_damaged_input(name):
    (samples, read), rng = PARSERS[name](), stream(name)
    for number, sample in enumerate(samples):
        read(sample, number)
    for _ in range(40 if name in OF_FILES else 100):
        number = rng.randrange(len(samples))
        read(mutated(samples[number], rng, samples), number)


@pytest.mark.parametrize(
    ("name", "number", "text"),
    [
        ("completions", 0, "Fri, 01 Jan 2100 00:00:00 " + "9" * 30),
        ("WebShop observations", 0, "Back to Search / page 1.0 /Next >/"),
        ("WebShop files", 1, '{"a":' * 2000),
        ("WebShop files", 1, "9" * 5000),
        ("skills", 0, "title = " + "9" * 5000),
        ("configurations", 0, "tasks = " + "9" * 5000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_fuzzing_found(name, number, text):
    PARSERS[name]().read(text, number)


def test_a_fraction_is_no_page_number():
    assert [read_header(f"Page {n} (Total results: 50)") for n in ("1.0", "1.")] == [
        (None, None),
        (1, 50),
    ]


@pytest.mark.parametrize("name", ["ALFWorld", "IQA", "Maze", "TextCraft", "Wordle"])
def test_long_replies_are_not_kept(name):
    benchmark, rambling = gym.make(f"twingym/{name}-v0").unwrapped.benchmark, "and so on " * 500
    benchmark.facts(rambling, "look", "")
    tracemalloc.start()
    for number in range(10):
        benchmark.facts(f"{rambling}{number}", "look", "")
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5 * len(rambling)


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("depth", [100, 101, 900, 100_000])
def test_a_file_may_nest_100_levels(depth):
    text, where = f'{{"a": {nested(depth - 1)}}}', "the file"
    file = DataFile(PurePosixPath("a.json"), where, text.encode())
    for read in (
        lambda: parse_json(text, where),
        lambda: parse_toml(f"a = {nested(depth - 1)}", where),
        lambda: file.document("").fields,
        lambda: next(file.records("", ["a"])).fields,
    ):
        if depth == 100:
            assert read() == json.loads(text)
        else:
            with pytest.raises(InputError, match=r"the file.* nested more than 100 levels"):
                read()


def test_a_reply_that_nests_deeper_is_not_json():
    def call(depth):
        return f'{{"name": "f", "arguments": {{"a": {nested(depth - 2)}}}}}'

    assert [read_call(call(depth)).problem for depth in (100, 101)] == ["", NOT_JSON]
    assert list(find_json(call(100))) and not list(find_json(call(101)))


@pytest.mark.parametrize("name", ["text", "json"])
@given(
    st.text(st.characters(exclude_characters="[`:"), min_size=1).map(str.strip),
    st.sampled_from(
        [(0.0, False, False), (1.0, True, True), (0.25, True, False), (-4, False, False)]
    ),
    st.lists(st.text("ab 1", min_size=1).map(str.strip).filter(bool), max_size=3).map(tuple),
)
def test_a_twins_step_is_read_back_as_it_was_written(name, observation, ending, admissible):
    step, form = Step("a", observation, *ending, admissible), choose_format(name)
    assert to_step("a", form.read(form.write(step, True), "a")) == step
