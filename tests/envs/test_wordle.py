import itertools
import zipfile

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twingym.core import InputError
from twingym.core.records import Start, Step
from twingym.envs.rollout import following, rollout
from twingym.envs.wordle.game import WordSet, colour
from twingym.envs.wordle.lists import default_answers

ID = "twingym/Wordle-v0"


@pytest.mark.parametrize(
    ("secret", "guess", "reply"),
    [
        ("crane", "c r a n e", "g g g g g"),
        ("crane", "REACT", "y y g y b"),
        ("abide", "speed", "b b y b y"),
        ("erase", "speed", "y b y y b"),
        ("those", "geese", "b b b g g"),
        ("crane", "aback", "b b g y b"),
        ("crane", "fjord", "b b b y b"),  # in the dictionary, though never a secret
        ("crane", "xqzvk", "invalid word"),
        ("crane", "cranes", "invalid word"),
    ],
)
def test_feedback(secret, guess, reply):
    env = gym.make(ID)
    opening, info = env.reset(options={"secret": secret})
    assert opening == "Let's start Wordle!" and secret not in info["task"]
    won = reply == "g g g g g"
    assert env.step(guess)[:4] == (reply, float(won), won, False)


def test_the_sixth_try_ends_the_game_and_invalid_words_spend_tries():
    env = gym.make(ID)
    env.reset(options={"secret": "crane"})
    assert [env.step("nope")[2] for _ in range(6)] == [False] * 5 + [True]
    assert not env.step("crane")[4]["success"]


@given(st.text("abc", min_size=5, max_size=5), st.text("abc", min_size=5, max_size=5))
def test_filtering_a_list_agrees_with_colouring_each_word(guess, secret):
    words = ["".join(letters) for letters in itertools.product("abc", repeat=5)]
    tiles = colour(guess, secret)
    assert WordSet.of(words).giving(guess, tiles).words() == [
        w for w in words if colour(guess, w) == tiles
    ]


def test_default_secrets_are_neither_names_nor_offensive():
    assert not default_answers() & {
        "james",
        "sarah",
        "paris",
        "texas",
        "smith",
        "bitch",
        "whore",
        "slave",
    }
    assert {"apple", "house", "green"} <= default_answers()


def test_the_official_lists(data):
    env = gym.make(ID, data=data / "wordle", split="all")
    assert len(env.unwrapped.tasks) == 2315
    env.reset(options={"secret": "crane"})
    assert [env.step(word)[0] for word in ("aalii", "aaron")] == ["y b b b b", "invalid word"]
    assert len(gym.make(ID, data=data / "wordle" / "tweet_words.txt").unwrapped.tasks) == 40


@pytest.mark.slow
@pytest.mark.parametrize(("searching", "wins"), [(False, 2315), (True, 2301)])
def test_the_experts_on_the_official_lists(data, searching, wins):
    env = gym.make(ID, data=data / "wordle", split="all").unwrapped
    episodes = [rollout(env, lambda *_: env.expert_action(searching), task) for task in env.tasks]
    assert sum(episode.success for episode in episodes) == wins
    assert sum(len(episode.steps) for episode in episodes) / 2315 == pytest.approx(3.62, abs=0.005)


def test_the_signature_is_the_whole_history_of_guesses():
    env = gym.make(ID).unwrapped
    wordle = env.benchmark

    def signature(*guesses, secret="crane"):
        episode = rollout(env, following(guesses), wordle.task_for({"secret": secret}))
        return wordle.signature(episode.start, episode.steps)

    reference = signature("react", "house")
    assert reference.supports(signature("R E A C T", "house"))
    others = [("house", "react"), ("react",), ("react", "house", "xqzvk"), ("react", "mouse")]
    assert not any(reference.supports(signature(*guesses)) for guesses in others)
    assert not reference.supports(signature("react", "house", secret="apple"))
    assert signature("xqzvk") == signature("no") != signature()
    assert wordle.signature(Start("", ""), [Step("react", "🟨🟨🟩🟨⬛")]) == signature("react")


def test_neither_the_type_nor_the_skills_depend_on_the_secret():
    env = gym.make(ID).unwrapped
    wordle = env.benchmark
    ((kind, skills),) = {(wordle.task_type(task), wordle.skills(task)) for task in env.tasks}
    assert kind == "word" and len(skills) == 8


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfCRANE\r\n\r\n Slate \r\n",
        "crane\nslate".encode("utf-16"),
        b'# mine\n"crane","slate"\ncrane\n',
        b'["crane", "slate"]',
    ],
)
def test_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "clean.txt").write_text("crane\nslate\n")
    (tmp_path / "Answers.txt").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "lists.zip", "w") as archive:
        archive.writestr("lists/answers.txt", content)
    sources = [tmp_path / name for name in ("clean.txt", "Answers.txt", "", "lists.zip")]
    (tasks,) = {gym.make(ID, data=source).unwrapped.tasks for source in sources}
    assert len(tasks) == 2


@pytest.mark.parametrize(
    ("text", "cause"), [("crane\ncat\n", "Line 2 .* 'cat'"), ("\n", "no words")]
)
def test_a_broken_list_is_named(tmp_path, text, cause):
    (tmp_path / "words.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        gym.make(ID, data=tmp_path / "words.txt")


@pytest.mark.parametrize(
    ("history", "step", "objection"),
    [
        ([], Step("crane", "b y b b g"), None),
        ([], Step("crane", "g g g g y"), "wrong_value"),
        ([], Step("crane", "g g g g g"), "missed_success"),
        ([], Step("crane", "invalid word"), "rejected_valid"),
        ([], Step("xqzvk", "b b b b b"), "accepted_invalid"),
        ([Step("crane", "b b b b b")], Step("could", "g b b b b"), "contradiction"),
        ([Step("x", "invalid word")] * 5, Step("crane", "b b b b b"), "wrong_termination"),
        # After a contradiction the newer claim stands, so that it counts once.
        (
            [Step("crane", "b b b b b"), Step("could", "g b b b b")],
            Step("could", "g b b b b"),
            None,
        ),
    ],
)
def test_what_the_constraints_rule_out(history, step, objection):
    constraints = gym.make(ID).unwrapped.benchmark.constraints(Start("", ""))
    for earlier in history:
        constraints.record(earlier)
    assert constraints.violation(step) == objection
