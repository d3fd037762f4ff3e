import json
import re
from collections import Counter

import gymnasium as gym
import pyarrow
import pyarrow.parquet
import pytest

from support.marks import slow
from twingym.core import InputError
from twingym.envs.rollout import rollout
from twingym.envs.toolmath.benchmark import ToolMath

ASKED = {"question": "How many?", "answer": "7"}


def write(path, *records):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def problem_of(benchmark, task):
    return benchmark.start(task).state.problem


def test_sources_splits_and_ids_come_from_names(tmp_path):
    root = tmp_path / "sets"
    solved = {"question": "Cost?", "answer": "600*2 = <<600*2=1200>>1200\n#### 1,200"}
    write(root / "data" / "train.jsonl", solved)
    write(root / "amc23.jsonl", {"id": 4, "problem": "Far?", "answer": 27.0})
    write(root / "tiny" / "test-00000-of-00001.jsonl", ASKED | {"answer": 1e-7})
    write(root / "nq" / "dev.jsonl", {"id": "q", "question": "Who?", "golden_answers": ["A", "B"]})
    benchmark = ToolMath(root)
    assert {task: problem_of(benchmark, task).answers for task in benchmark.tasks("all")} == {
        "amc23/test/4": ("27",),
        "gsm8k/train/0000": ("1200",),
        "nq/validation/q": ("A", "B"),
        "tiny/test/0000": ("0.0000001",),
    }
    assert list(map(benchmark.task_type, benchmark.tasks("test"))) == ["amc23", "nq", "tiny"]
    assert problem_of(benchmark, "gsm8k/train/0000").teacher_tools == ("multiply",)


@pytest.mark.parametrize("stored", [lambda value: value, json.dumps], ids=["objects", "text"])
def test_mentors_parquet_gives_answers_and_the_teachers_tools(tmp_path, stored):
    row = {
        "question": "Half?",
        "data_source": "ace",
        "reward_model": stored({"ground_truth": ["\\boxed{\\frac{1}{2}}"], "style": "rule"}),
        "extra_info": stored({"env": "raise", "tool_calls_used": ["divide", "add", "divide"]}),
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "train.parquet")
    problem = problem_of(ToolMath(tmp_path / "train.parquet"), "ace/train/0000")
    assert (problem.answers, problem.teacher_tools) == (("\\frac{1}{2}",), ("add", "divide"))


def test_multi_hop_questions_are_answered_in_words(tmp_path):
    record = {"question": "Who?", "answer": "Amy", "answer_aliases": ["Ms Lee"], "paragraphs": []}
    benchmark = ToolMath(write(tmp_path / "hops.jsonl", record))
    state = benchmark.start("hops/test/0000").state
    wins = [benchmark.step(state, f"\\boxed{{{a}}}").success for a in ("amy", "Ms. Lee", "yAm")]
    assert wins == [True, True, False]


def test_the_hash_follows_the_records_and_not_their_encoding(tmp_path):
    path = write(tmp_path / "set.jsonl", ASKED, ASKED)
    before = ToolMath(path).provenance(None)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert ToolMath(path).provenance(None) == before and not before.embedded
    assert ToolMath(write(path, ASKED, ASKED | {"answer": "8"})).provenance(None) != before


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"answer": "7"}, "has no `question`"),
        ({"question": "?"}, "has no `answer`"),
        (ASKED | {"answer": "So\n#### "}, "an empty answer"),
        (ASKED | {"answer": float("nan")}, "has nan"),
        (ASKED | {"answer": [None]}, "has None"),
        (ASKED | {"answer": "x" * 2000}, "passes the limit"),
        (ASKED | {"answer": "So 3+4 = <<3+4=7>>7 and"}, "no `####`"),
        (ASKED | {"id": "0000"}, "repeats the task id"),
        (ASKED | {"extra_info": "{"}, "not JSON"),
    ],
)
def test_a_wrong_record_is_skipped_and_named_with_its_cause(tmp_path, record, cause):
    source = ToolMath(write(tmp_path / "set.jsonl", ASKED, record)).provenance(None).source
    assert re.search(rf"1 bad record skipped: .*set\.jsonl, record 2 .*{cause}", source)


@pytest.mark.parametrize("stride", [40, slow(1)])
def test_the_expert_wins_real_problems_with_the_teachers_tools(data, stride):
    env = gym.make("twingym/ToolMath-v0", data=data / "math", split="all").unwrapped
    sizes = Counter(task.rpartition("/")[0] for task in env.tasks)
    assert sizes == {
        "aime24/test": 30,
        "aime25/test": 30,
        "amc23/test": 40,
        "gsm8k/test": 1319,
        "gsm8k/train": 7473,
        "math500/test": 500,
    }
    for task in env.tasks[::stride]:
        assert rollout(env, lambda *_: env.expert_action(), task).success, task
        state = env.snapshot().state
        assert not state.errors and state.tools_used == set(state.problem.teacher_tools)


@pytest.mark.parametrize(("sibling", "split"), [("easy_test", "test"), ("easy_train", "train")])
def test_a_folder_gives_no_split_if_a_file_in_it_names_another(tmp_path, sibling, split):
    write(tmp_path / "training_data" / f"{sibling}.jsonl", ASKED)
    write(tmp_path / "training_data" / "hard.jsonl", ASKED | {"question": "How far?"})
    assert f"hard/{split}/0000" in ToolMath(tmp_path / "training_data").tasks(split)


def test_a_second_copy_of_a_set_is_not_counted_twice(tmp_path):
    for folder in ("main", "socratic"):
        write(tmp_path / folder / "test.jsonl", {"question": "Cost?", "answer": f"{folder} #### 3"})
    with pytest.raises(InputError, match=r"socratic.* asks the same questions as .*main"):
        ToolMath(tmp_path)
    write(tmp_path / "main" / "dev.jsonl", {"question": "Cost?", "answer": "#### 3"})
    assert ToolMath(tmp_path / "main").tasks(None) == ("gsm8k/test/0000",)


@pytest.mark.parametrize("search", [True, " "])
def test_a_wrong_search_setting_is_named(search):
    with pytest.raises(InputError, match="search must be a path or a URL"):
        ToolMath(search=search)
