"""Equal answers are paid however they are written, in the layout of each public set."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

from twingym.envs.toolmath.equality import is_equal

# An answer in the file, those that equal it, and those that do not.
ANSWERS = [
    ("4.5e33", [r"4.5 \times 10^{33}", "45E+32", "4.5×10^{33}"], [r"4.5 \cdot 10^{32}", "4.5"]),
    ("1e-5", ["0.00001", r"\frac{1}{100000}", "10^{-5}"], ["0.00002", "0", "e-5"]),
    ("2e", [r"2 \cdot e"], ["2"]),
    ("2e - 1", ["2e-1"], ["0.2"]),
    ("52_8", ["52_{8}", "52", "(52)_8", r"52_{\text{eight}}"], ["52_9", "53_8", "101010_2"]),
    ("1A_{16}", ["1a", "1A_16"], ["1A_{12}"]),
    ("52", ["52_{10}"], ["52_8"]),
    ("0.0000001", ["1e-7", r"\frac{1}{10^7}"], ["0.0000004", "0", "-0.0000001"]),
    (r"\frac{1}{2^{99}}", ["2^{-99}"], [r"\frac{1}{2^{98}}", "0"]),
    (r"\frac{\pi}{10^{20}}", [r"10^{-20}\pi"], [r"\frac{\pi}{10^{21}}"]),
    ("(1, 0.0000001)", ["(1, 10^{-7})"], ["(1, 0.0000002)"]),
    ("10^{30}", ["1e30"], ["10^{30}+1"]),
    (r"\frac{1}{3}", ["0.333333", "1/3"], ["0.33"]),
    ("12250", [r"12\,250", "12 250", "12\u202f250", "12{,}250", r"12,\!250", "12,250"], ["262"]),
    ("262", ["262.0"], [r"12\,250", "12 250"]),
    ("0.12345", [r"0.123\,45"], ["0.123"]),
    (r"1\frac{1}{2}", ["1.5"], ["0.5"]),
    ("27 (jars)", ["27", "27 jars", r"27 \text{ jars}"], ["28 jars", "27 or more"]),
    ("27", ["27 jars", r"\$27", r"27^\circ", "x = 27"], [r"27 \text{ million}", "27x", "27 or 28"]),
    (r"5\text{ cm}", ["5", "5 centimeters", "5cm"], [r"5\text{ m}", r"5 \text{ cm}^2", "5 kg"]),
    (r"9 \text{ cm}^2", ["9 square centimeters", "9"], [r"9 \text{ cm}^3"]),
    ("3000000", ["3 million", r"3\text{ million dollars}"], ["3 billion", "3"]),
    (r"50\%", ["50", "0.5", "50 percent"], ["5"]),
    ("3", ["three", r"\text{Three}"], ["four"]),
    ("Yes", ["yes", r"\text{Yes.}", "True"], ["seY", "No", "yes or no"]),
    ("no", ["No"], ["on"]),
    (r"\text{Evelyn}", ["Evelyn"], ["nylevE"]),
    ("Mrs. Hilt", [r"\text{mrs hilt}"], ["Hilt Mrs."]),
    ("listen", ["Listen"], ["silent"]),
    (r"\text{(A)}", ["A", "(A)"], ["B"]),
    ("2xy", ["2yx"], ["2x"]),
    ("abc", ["cba"], ["ab"]),
    ("2t", ["2 t", r"t \cdot 2"], ["2"]),
    ("2 m", ["2m", "2 meters"], ["2 km"]),
    (r"12\pi", [r"12\pi \text{ cm}^2", r"12\pi cm^2"], ["12"]),
    ("2 ab", ["2ba"], ["2"]),
]


@pytest.mark.parametrize(("gold", "equal", "unequal"), ANSWERS, ids=[each[0] for each in ANSWERS])
def test_equal_answers_are_paid_and_no_others(gold, equal, unequal):
    assert [each for each in (*equal, *unequal) if is_equal(gold, each)] == equal


def test_a_base_that_the_question_asks_for_may_be_written_out():
    assert is_equal("101", "101_2", "Write 5 in binary.")


STORY, ASKED = "A ferry holds 46 cars and 19 drive off.", "How many stay?"
WHOLE = f"{STORY} {ASKED}"
LAYOUTS = {
    "SVAMP": {"ID": "chal-1", "Body": STORY, "Question": ASKED, "Answer": 27.0},
    "ASDiv": {"body": STORY, "question": ASKED, "answer": "27 (cars)"},
    "MAWPS": {"iIndex": 1, "sQuestion": WHOLE, "lSolutions": [27.0]},
    "MultiArith": {"question": WHOLE, "final_ans": "27"},
    "GSM-Hard": {"input": WHOLE, "code": "print(1)", "target": 27.0},
    "MGSM": {"question": WHOLE, "answer": None, "answer_number": 27},
    "MATH": {"problem": WHOLE, "level": "Level 1", "solution": r"It is $46-19=\boxed{27}$."},
    "MetaMathQA": {"query": WHOLE, "response": "46 - 19 = 27\n#### 27\nThe answer is: 27"},
    "OlympiadBench": {"context": STORY, "question": ASKED, "final_answer": ["$27$"]},
    "OpenMathInstruct": {"problem": WHOLE, "expected_answer": "27"},
    "TabMWP": {"table": STORY, "question": ASKED, "choices": None, "answer": "27"},
}
CHOICES = {
    "AQuA": {"question": WHOLE, "options": ["A)25", "B)27", "C)65"], "correct": "B"},
    "MathQA": {"Problem": WHOLE, "options": "a ) 25 , b ) 27 , c ) 65", "correct": "b"},
    "MMLU": {"question": WHOLE, "choices": ["25", "27", "65"], "answer": 1},
    "AGIEval": {"passage": STORY, "question": ASKED, "options": ["(A)25", "(B)27", "(C)65"]}
    | {"label": "B", "answer": None},
    "Gaokao": {"question": WHOLE, "options": {"A": "25", "B": "27", "C": "65"}, "label": "B"},
    "by value": {"question": WHOLE, "choices": [25, 27, 65], "answer": 27},
    "columns": {"question": WHOLE, "A": 25, "B": 27, "C": 65, "answer": "B"},
}


def played(record, answers):
    Path("set.jsonl").write_text(json.dumps(record))
    env, paid = gym.make("twingym/ToolMath-v0", data="set.jsonl").unwrapped, []
    for answer in answers:
        opening = env.reset(seed=0)[0]
        paid.append(env.step(f"\\boxed{{{answer}}}")[1])
    env.reset(seed=0)
    assert env.step(env.expert_action())[1] == 1 and STORY in opening and ASKED in opening
    return opening, paid


@pytest.mark.parametrize("record", LAYOUTS.values(), ids=LAYOUTS)
def test_a_public_layout_shows_its_story_and_pays_its_answer(record):
    assert played(record, ["27", "19"])[1] == [1, 0]


@pytest.mark.parametrize("record", CHOICES.values(), ids=CHOICES)
def test_options_are_shown_and_either_the_letter_or_the_value_is_paid(record):
    right, wrong = ["B", r"\text{(B)}", "27", "B) 27"], ["A", "1", "25", "A) 27", "B) 25"]
    opening, paid = played(record, right + wrong)
    assert "\n(A) 25\n(B) 27\n(C) 65" in opening and paid == [1] * 4 + [0] * 5


def test_maths_own_folders_of_one_problem_to_a_file_load():
    for name in ("test/algebra/1", "test/algebra/7", "test/geometry/1", "train/algebra/1"):
        path = Path("MATH", f"{name}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(LAYOUTS["MATH"] | {"problem": name}, indent=4))
    tasks = gym.make("twingym/ToolMath-v0", data="MATH").unwrapped.tasks
    assert tasks == ("algebra/test/1", "algebra/test/7", "geometry/test/1")
