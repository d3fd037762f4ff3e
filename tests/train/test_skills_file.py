from pathlib import Path

import gymnasium as gym
import pytest

from twingym.core import InputError
from twingym.train.teachers.skills import SkillBook

TOML = """[[skill]]
title = "Look"
principle = "Open it."

[[skill]]
title = "Warm"
principle = "Use the café's oven."
when = "Cold."
types = ["he*"]
"""
JSON = """[{"Title": "Look", "Principle": "Open it."},
{"title": "Warm", "principle": "Use the café's oven.", "when": "Cold.", "types": "HEAT"}]"""
GENERAL = "Skills that help with this task:\n- Look: Open it."
BOTH = f"{GENERAL}\n- Warm: Use the café's oven. When: Cold."


@pytest.fixture(scope="module")
def house():
    env = gym.make("twingym/ALFWorld-v0").unwrapped
    return env.benchmark, {env.benchmark.task_type(task): task for task in env.tasks}


def book(house, name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return SkillBook({"ALFWorld": house[0]}, Path(name))


@pytest.mark.parametrize(("name", "text"), [("skills.toml", TOML), ("SKILLS.JSON", JSON)])
@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n\r\n", "utf-8-sig")])
def test_entries_go_to_their_task_types(house, name, text, ending, encoding):
    skills = book(house, name, text.replace("\n", ending), encoding)
    assert skills.context("ALFWorld", house[1]["heat"]).text == BOTH
    assert skills.context("ALFWorld", house[1]["cool"]).text == GENERAL


def test_a_text_file_is_read_whole(house):
    skills = book(house, "skills.md", "\r\n- Look: Open it. \r\n\r\n", "utf-8-sig")
    assert skills.context("ALFWorld", house[1]["lamp"]).text == GENERAL


def test_a_type_that_no_task_has_is_pointed_out(house, caplog):
    tasks = {"ALFWorld": list(house[1].values())}
    book(house, "skills.toml", TOML).warn_of_unused(tasks)
    assert not caplog.text
    misspelt = TOML.replace("he*", "haet")
    book(house, "skills.toml", misspelt).warn_of_unused(tasks)
    assert "Warm" in caplog.text and "clean, cool, heat" in caplog.text
    with pytest.raises(InputError, match="No training task"):
        book(house, "skills.toml", misspelt.partition("\n\n")[2]).warn_of_unused(tasks)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("skills.txt", " \n", "is empty"),
        ("skills.toml", "[[skill]\n", "not valid TOML"),
        ("skills.toml", "title = 'Look'", "must hold"),
        ("skills.toml", TOML.replace("principle", "principal"), "skill 1.*principle"),
        ("skills.json", '[{"title": "Look", "principle": 1}]', "must be text"),
        ("skills.json", "[]", "must hold"),
    ],
)
def test_bad_files(house, name, text, message):
    with pytest.raises(InputError, match=message):
        book(house, name, text)
