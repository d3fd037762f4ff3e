import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twingym.core.records import Step
from twingym.envs.alfworld.lexicon import VOCABULARY
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import FAULTS, tendency

READERS = {
    name: ComparatorChain.of(gym.make(f"twingym/{name}-v0").unwrapped.benchmark)
    for name in ("ALFWorld", "Wordle", "Maze")
} | {None: ComparatorChain()}

TAKE = ("take mug 1 from desk 1", "You pick up the mug 1 from the desk 1.")
VISIT = ("go to desk 1", "You arrive at loc 4. On the desk 1, you see a desklamp 1, and a mug 1.")
SHUT = ("go to drawer 2", "You arrive at drawer 2. The drawer 2 is closed.")
OPEN = ("open fridge 1", "You open the fridge 1. The fridge 1 is open. In it, you see a egg 1.")
LOOK = ("look", "You are facing the desk 1. Next to it, you see nothing.")
REFUSED = ("take mug 1 from drawer 2", "Nothing happens.")
MAZE = "The goal is at position 8, 6. Your current position is at position {}. There are walls {}."


def label(env, action, native, twin, previous=""):
    return READERS[env].compare(Step(action, native), Step(action, twin), previous, previous).label


@pytest.mark.parametrize(
    ("step", "twin", "expected"),
    [
        (TAKE, " You pick up the mug 1 from the desk 1.\n", "exact"),
        (TAKE, "You take Mug 1 off Desk 1!", "paraphrase"),
        (TAKE, "You grab it. You are now holding the mug 1.", "paraphrase"),
        (TAKE, "You pick up the mug 2 from the desk 1.", "wrong_value"),
        (TAKE, "You pick up the mug 1 from the desk 11.", "wrong_value"),
        (TAKE, "You put the mug 1 on the desk 1.", "wrong_value"),
        (TAKE, "You gleefully pick up the mug 2.", "wrong_value"),
        (TAKE, "You gleefully pick up the mug 1.", "unparsed"),
        (TAKE, "You pick up the mug 1 from the desk 1. It shatters.", "unparsed"),
        (TAKE, "You pick up the mug 1. On the desk 1, you see a key 1.", "invented"),
        (TAKE, "You should pick up the mug 1 from the desk 1.", "unparsed"),
        (TAKE, "You do not pick up the mug 1 from the desk 1.", "rejected_valid"),
        (TAKE, "You can't take the mug 1.", "rejected_valid"),
        (TAKE, "The mug 1 is too heavy to lift.", "rejected_valid"),
        (TAKE, "That accomplishes nothing.", "rejected_valid"),
        (TAKE, "You snag the mug 2.", "invented"),
        (TAKE, "You plonk the mug 1 onto the desk 1.", "wrong_value"),
        (TAKE, f"{TAKE[1]} Now go to the shelf 2.", "invented"),
        (TAKE, f"**Observation:** {TAKE[1]}\n\nWhat do you do next?", "paraphrase"),
        (OPEN, OPEN[1].replace("You open", "You do not open"), "rejected_valid"),
        (OPEN, "You open the fridge 1. Various odds and ends lie jumbled inside.", "omitted"),
        (OPEN, OPEN[1].replace("you see", "you do not see"), "wrong_value"),
        (OPEN, "The fridge 1 creaks open, exposing an egg 1.", "unparsed"),
        (LOOK, f"{LOOK[1]} On the floor is a key 2.", "invented"),
        (LOOK, "You are facing the desk 1. On it, you see a mug 1.", "invented"),
        (REFUSED, "You snag the mug 1 off the drawer 2.", "accepted_invalid"),
        (TAKE, "take mug 1 from desk 1", "malformed"),
        (TAKE, "", "malformed"),
        (TAKE, "I am a helpful assistant.", "malformed"),
        (TAKE, TAKE[1] * 40, "malformed"),
        (VISIT, "On the desk 1 you see:\n- mug 1\n- desk lamp 1", "paraphrase"),
        (VISIT, "You walk to the desk 1 and find a mug 1 and a desklamp 1 on it.", "paraphrase"),
        (VISIT, VISIT[1].replace("loc 4", "loc 5"), "wrong_value"),
        (VISIT, VISIT[1].replace("mug 1", "mug 2"), "wrong_value"),
        (
            VISIT,
            "You arrive at desk 2. On the desk 1, you see a desklamp 1, and a mug 1.",
            "wrong_value",
        ),
        (VISIT, "On the desk 1, you see a mug 1.", "omitted"),
        (VISIT, "You arrive at desk 1.", "omitted"),
        (VISIT, "On the desk 1, you see a desklamp 1, a banana 1, and a mug 1.", "invented"),
        (VISIT, "On the desk 1, you see a mug 1 and some kind of luminaire.", "omitted"),
        (SHUT, "You reach the drawer 2, which isn't open.", "paraphrase"),
        (SHUT, "The drawer 2 is closed. In it, you see a mug 1.", "leak"),
        (SHUT, "You arrive at drawer 2. The drawer 2 is open. In it, you see nothing.", "leak"),
        (REFUSED, "You can't do that.", "paraphrase"),
        (REFUSED, "You pick up the mug 1 from the drawer 2.", "accepted_invalid"),
        (REFUSED, "You can't, because the drawer 2 is closed.", "unparsed"),
        (REFUSED, "The drawer 2 is closed.", "unparsed"),
        (REFUSED, "I'm sorry, I cannot help with that.", "malformed"),
        (
            ("use desklamp 1", "You turn on the desklamp 1."),
            "You turn off the desklamp 1.",
            "wrong_value",
        ),
        (("examine egg 1", "This is a hot egg 1."), "This is a cold egg 1.", "wrong_value"),
        (("inventory", "You are not carrying anything."), "You have a mug 1.", "invented"),
    ],
)
def test_alfworld(step, twin, expected):
    assert label("ALFWorld", *step, twin) == expected


@pytest.mark.parametrize(
    ("guess", "twin", "expected"),
    [
        ("crane", "⬛🟨🟩🟩⬛", "paraphrase"),
        ("crane", "Feedback: BYGGB", "paraphrase"),
        ("green", "For green: gray, yellow, green, green, gray", "paraphrase"),
        ("crane", "b y g g g", "wrong_value"),
        ("crane", "y b g g b", "wrong_value"),
        ("crane", "b y g g", "omitted"),
        ("crane", "b y g g b. The secret is roams.", "leak"),
        ("crane", "e black, n green, a green, r yellow, c black", "unparsed"),
        ("crane", "That is not a word.", "rejected_valid"),
        ("crane", "Lovely weather.", "malformed"),
    ],
)
def test_wordle(guess, twin, expected):
    assert label("Wordle", guess, "b y g g b", twin) == expected


@pytest.mark.parametrize(
    ("twin", "expected"),
    [
        ("You are at (1, 10) and the goal is at (8, 6). Walls: down, up.", "paraphrase"),
        ("You are at column 10, row 1. Goal: 8, 6. Walls lie north and south.", "paraphrase"),
        (MAZE.format("1, 9", "above you, below you"), "rejected_valid"),
        (MAZE.format("1, 1 1", "above you, below you"), "wrong_value"),
        (MAZE.format("1, 1 0", "above you"), "omitted"),
        (MAZE.format("1, 1 0", "above you, below you, to your left"), "invented"),
        ("You are at 1, 10. The goal is at 8, 6. Left and right are open.", "paraphrase"),
        (MAZE.format("1, 1 0", "above you, below you") + " Left is open.", "unparsed"),
        (MAZE.format("1, 1 0", "above you, below you") + " Next, move right.", "invented"),
        ("Success", "wrong_value"),
    ],
)
def test_maze(twin, expected):
    native, previous = (MAZE.format(cell, "above you, below you") for cell in ("1, 1 0", "1, 9"))
    assert label("Maze", "move right", native, twin, previous) == expected


@pytest.mark.parametrize(
    ("native", "twin", "expected"),
    [
        ("The door  opens.", "the door opens", "paraphrase"),
        ("It is -3 outside.", "It is 3 outside.", "wrong_value"),
        ('{"a": 1, "b": [1, 2]}', '```json\n{"b": [1, 2], "a": 1.0}\n```', "paraphrase"),
        ('{"a": 1, "b": [1, 2]}', '{"a": 1, "b": [2, 1]}', "wrong_value"),
        ('{"a": 1}', '{"a": true}', "wrong_value"),
        ('{"a": "On"}', '{"a": "on"}', "wrong_value"),
        ('{"a": 1}', '{"a": 1, "c": 2}', "invented"),
        ('{"a": 1}', "{}", "omitted"),
        ('{"a": 1}', "a is one", "malformed"),
        ("[" * 5000 + "]" * 5000, "[]", "unparsed"),
    ],
    ids=range(10),
)
def test_without_a_parser(native, twin, expected):
    assert label(None, "act", native, twin) == expected


@pytest.mark.parametrize(
    ("native", "twin", "expected", "leaning"),
    [
        ((0, False, False), (1, True, True), "false_success", "lenient"),
        ((1, True, True), (0, False, False), "missed_success", "harsh"),
        ((0, False, False), (0.5, False, False), "wrong_reward", "lenient"),
        ((0, False, False), (-1, False, False), "wrong_reward", "harsh"),
        ((0, False, False), (0, True, False), "wrong_termination", "harsh"),
        ((0, True, False), (0, False, False), "wrong_termination", "lenient"),
    ],
)
def test_a_wrong_outcome_is_a_fault_whatever_the_text(native, twin, expected, leaning):
    steps = Step(*TAKE, *native), Step(TAKE[0], "You gleefully take the mug 1.", *twin)
    comparison = READERS["ALFWorld"].compare(*steps, "", "")
    assert (comparison.label, tendency(comparison, *steps)) == (expected, leaning)


WORDS = [
    *sorted(VOCABULARY)[::7],
    *"you mug desk 1 2 . , \n g y b wall goal green ² ٣ 🟩".split(" "),
]


@pytest.mark.parametrize("env", READERS)
@given(
    text=st.text() | st.lists(st.sampled_from(WORDS)).map(" ".join),
    action=st.sampled_from([TAKE[0], VISIT[0], "look", "examine mug 1", "crane", ""]),
)
def test_any_text_gets_a_label_and_none_agrees_by_chance(env, text, action):
    native = {"Wordle": "b y g g b", "Maze": MAZE.format("1, 9", "above you")}.get(env, VISIT[1])
    assert label(env, action, native, text) in (*FAULTS, "unparsed")
