import csv
import io
import json
import random
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest

from support import findings_of, rows_of
from twingym.core import InputError
from twingym.envs.rollout import rollout
from twingym.fidelity import check

TEXTS = ["None", "NA", 'He said "go", then;\nleft.', "café “5 €”", "007", "=1+1"]
ROWS = [
    {
        "task": task,
        "step": step,
        "action": "null" if step == 2 else f"act {step}",
        "native": TEXTS[(task + step) % 6] if step < 3 else '{"n": 1}',
        "twin": ("nan" if task == 2 else TEXTS[(task + step) % 6])
        if step < 3
        else f'{{"n": {1 + (task < 4)}}}',
        "native_reward": 0.5 * (step == 2) + (step == 3),
        "twin_reward": 0.5 * (step == 2) + (step == 3 and task != 11),
        "native_done": step == 3,
        "twin_done": step == 3,
    }
    for task in range(12)
    for step in (1, 2, 3)
]
FRAME = pd.DataFrame(ROWS)


def delimited(rows=ROWS, header=None, cell=lambda value: value, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerows(
        [header or list(ROWS[0]), *([cell(value) for value in row.values()] for row in rows)]
    )
    return text.getvalue()


def json_lines(rows=ROWS):
    return "".join(json.dumps(row) + "\n" for row in rows)


def booleans(true, false):
    return lambda value: (true if value else false) if isinstance(value, bool) else value


def report_of(name, content, **settings):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    check(log=name, out=f"{name}.run", **settings)
    return findings_of(f"{name}.run")


WITH_A_GAP = pd.concat([FRAME[:5], pd.DataFrame([{}]), FRAME[5:]], ignore_index=True)
VARIANTS = {
    "plain.csv": delimited(),
    "bom.csv": delimited().encode("utf-8-sig"),
    "ansi.csv": delimited().encode("cp1252"),
    "unicode.txt": delimited(delimiter="\t").encode("utf-16"),
    "no-mark.tsv": delimited(delimiter="\t").encode("utf-16-le"),
    "european.csv": "sep=;\r\n"
    + delimited(
        delimiter=";", cell=lambda v: str(v).replace(".", ",") if isinstance(v, float) else v
    ),
    "pipes.csv": delimited(delimiter="|", quoting=csv.QUOTE_ALL),
    "mac.csv": delimited().replace("\r\n", "\r"),
    "headers.csv": delimited(header=[f" {name.replace('_', ' ').title()} " for name in ROWS[0]]),
    "title.csv": "Twin audit, by task\r\n,,,\r\n\r\n" + delimited() + ",,,,,,,,\r\n\r\n",
    "joined.csv": delimited(ROWS[:9]) + delimited(ROWS[9:]),
    "yes.csv": delimited(cell=booleans("Yes", "no")),
    "ones.csv": delimited(cell=booleans(1, 0)),
    "upper.csv": delimited(cell=booleans("TRUE", "FALSE")),
    "shuffled.csv": delimited(random.Random(0).sample(ROWS, len(ROWS))),
    "index.csv": FRAME.to_csv(),
    "gap.csv": WITH_A_GAP.to_csv(),
    "gap.jsonl": WITH_A_GAP.to_json(orient="records", lines=True),
    "windows.jsonl": ("\n" + json_lines().replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    "misnamed.json": json_lines(),
    "indented.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"steps": ROWS}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{
        f"{layout}.json": FRAME.to_json(orient=layout)
        for layout in ("records", "columns", "split", "index", "table")
    },
}


def test_a_clean_log_gives_the_right_numbers():
    report = report_of("clean.jsonl", json_lines())
    labels = {"exact": 29, "missed_success": 1, "unparsed": 2, "wrong_value": 4}
    assert report["labels"] == {"logged": labels} and report["tasks"] == 12
    values = {name: rate["value"] for name, rate in report["rates"].items()}
    assert values["step_faults"] == pytest.approx(5 / 36) and values[
        "raw_disagreement"
    ] == pytest.approx(6 / 36)
    assert values["undecided"] == pytest.approx(2 / 36) and values[
        "outcome_disagreement"
    ] == pytest.approx(1 / 12)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_log_as_people_save_it_gives_the_same_report(name):
    assert report_of(name, VARIANTS[name]) == report_of("clean.jsonl", json_lines())


def test_other_headers_are_mapped():
    header = ["Episode ID", "t", "task", "Real", *list(ROWS[0])[4:]]
    columns = {"task": "episode id", "step": "T", "action": "task", "native": "Real"}
    assert report_of("log.csv", delimited(header=header), columns=columns) == report_of(
        "clean.jsonl", json_lines()
    )


HEADER = "task,step,action,native,twin\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "holds no steps"),
        ("a.csv", "task,step,action,native,sim\n", "line 1: no column 'twin'.*--column"),
        ("a.csv", "task,step,action,twin\na,1,x,y\n", "no `native` column"),
        ("a.csv", HEADER + 'a,1,x,"two\nlines",y\na,two,x,y,y\n', "line 4: step is 'two'"),
        ("a.csv", HEADER + "a,1.5,x,y,y\n", "line 2: the step is '1.5'"),
        ("a.csv", HEADER + "a,1,x,y\n", "line 2: 4 cells under 5 headers"),
        ("a.csv", HEADER + "a,1,x,y,well, no\n", "line 2: 6 cells under 5 headers"),
        ("a.csv", HEADER + 'a,1,x,y,"cut\na,2,x,y,y\n', "line 2: unexpected end"),
        ("a.csv", HEADER + "a,1,x,y,y\na,1,x,y,z\n", "line 3: step 1 of a appears twice"),
        ("a.csv", HEADER + "a,1,x,y,y\nTotal,1,,,\n", "line 3: 'Total' is a row of totals"),
        ("a.csv", HEADER + ",1,x,y,y\n", "line 2: the task is empty"),
        (
            "a.csv",
            "task,step,action,native,twin,twin_done\na,1,x,y,y,maybe\n",
            "line 2: twin_done is 'maybe'",
        ),
        (
            "a.csv",
            "task;step;action;native;twin;twin_reward\na;1;x;y;y;1,000\n",
            "line 2: .* decimal or thousands",
        ),
        ("a.jsonl", json_lines(ROWS[:2]) + '{"task": 1, "st', "line 3, is not valid JSON"),
        (
            "a.jsonl",
            json_lines(ROWS[:1]) + '{"task": 1, "step": 1}\n',
            "line 2: no column 'action'",
        ),
        ("a.json", "[1]", "record 1: a row must be a JSON object"),
        ("a.xlsx", b"PK\x03\x04", "Save it as CSV"),
    ],
    ids=range(18),
)
def test_a_broken_log_is_named_with_its_line_and_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        report_of(name, content)


def expert_rows(name, tasks):
    env = gym.make(f"twingym/{name}-v0").unwrapped
    for task in env.tasks[:tasks]:
        episode = rollout(env, lambda *_: env.expert_action(), task)
        yield {"task": task, "step": 0, "native": episode.start.observation}
        for number, step in enumerate(episode.steps, 1):
            yield {"task": task, "step": number, "action": step.action, "native": step.observation,
                   "twin": step.observation, "twin_reward": step.reward}  # fmt: skip


def test_naming_the_environment_brings_its_parser_and_step_zero_is_not_scored():
    rows = [
        row | {"twin": row.get("twin", "").replace("pick up", "grab")}
        for row in expert_rows("ALFWorld", 40)
    ]
    assert report_of("bare.jsonl", json_lines(rows))["verdict"] == "inconclusive"
    report = report_of("parsed.jsonl", json_lines(rows), env="ALFWorld")
    assert report["verdict"] == "faithful" and report["steps"] == len(rows) - 40
    assert report["gates"] == {
        "step_faults": "passed",
        "invalid_accepted": "not measured",
        "outcome_disagreement": "not measured",
    }


def test_a_simulators_own_episodes_are_replayed_natively():
    rows = [
        {k: v for k, v in row.items() if k != "native"}
        for row in expert_rows("Maze", 10)
        if row["step"]
    ]
    rows[1]["action"] = "jump"  # the twin says that it worked, and goes on to win
    report = report_of("twin.jsonl", json_lines(rows), env="Maze")
    labels = [row["label"] for row in rows_of("twin.jsonl.run") if row["task"] == rows[0]["task"]]
    assert labels[:3] == ["exact", "accepted_invalid", "downstream"]
    assert [report["word2world"][name]["value"] for name in ("wm", "w2r")] == pytest.approx(
        [1, 0.9]
    )
    assert report["rates"]["phantom_wins"]["value"] == pytest.approx(0.1) and report["tasks"] == 10
    with pytest.raises(InputError, match="lacks step 2"):
        report_of("gap.jsonl", json_lines(rows[:1] + rows[2:]), env="Maze")


def test_a_blind_log_separates_the_unknowable_from_the_impossible():
    text = HEADER + "a,1,crane,b b b b b,b y b b b\na,2,could,b y b b b,g b b b b\n"
    assert report_of("informed.csv", text, env="Wordle")["labels"]["logged"] == {"wrong_value": 2}
    blind = report_of("blind.csv", text, env="Wordle", knowledge="blind")
    assert blind["labels"]["logged"] == {"contradiction": 1, "unknowable": 1}


def test_rollouts_of_one_task_are_one_sampling_unit():
    text = "task,episode,step,action,native,twin\na,1,1,x,1,2\na,2,1,x,1,1\nb,1,1,x,1,1\n"
    faults = report_of("log.csv", text)["rates"]["step_faults"]
    assert (faults["value"], faults["tasks"]) == (0.25, 2)


def test_word2worlds_replay_folder(tmp_path):
    (tmp_path / "replays").mkdir()
    (tmp_path / "replays" / "_metrics.json").write_text('{"total": 2}')
    took = "You pick up the mug 1 from the desk 1."
    for number, native in enumerate((took, "Nothing happens.")):
        turn = {
            "react": "Thought:\nI see it.\n\nAction:\ntake mug 1 from desk 1",
            "world_model_observation": f"{took}\nAVAILABLE ACTIONS: look",
            "env_observation": native,
        }
        item = {
            "conversation": [turn],
            "item_id": f"alfworld_{number}",
            "world_model_success": 1,
            "success": native == took,
        }
        (tmp_path / "replays" / f"alfworld_{number}.json").write_text(json.dumps(item, indent=4))
    result = check("ALFWorld", log="replays")
    assert [(row["action"], row["label"]) for row in rows_of(result.folder)] == [
        ("take mug 1 from desk 1", "exact"),
        ("take mug 1 from desk 1", "accepted_invalid"),
    ]
    assert [
        result.report["word2world"][name]["value"] for name in ("exact_match", "wm", "w2r")
    ] == [0.5, 1, 0.5]


@pytest.mark.parametrize("columns", ["", "twin_reward", "twin_done", "twin_reward,twin_done"])
@pytest.mark.parametrize("knowledge", ["informed", "blind"])
def test_what_a_log_does_not_record_is_not_held_against_the_twin(columns, knowledge):
    task = gym.make("twingym/Wordle-v0").reset(options={"secret": "crane"})[1]["task"]
    steps = [("react", "y y g y b", 0, False), ("crane", "g g g g g", 1, True)]
    if knowledge == "blind":  # it imagines another secret, and is consistent with that
        steps = [("crane", "b b b b b", 0, False), ("moist", "g g g g g", 1, True)]
    rows = [
        {"task": task, "step": number, "action": action, "twin": text}
        | {
            key: value
            for key, value in (("twin_reward", reward), ("twin_done", done))
            if key in columns
        }
        for number, (action, text, reward, done) in enumerate(steps, 1)
    ]
    report_of("log.jsonl", json_lines(rows), env="Wordle", knowledge=knowledge)
    expected = ["exact" if knowledge == "informed" else "unknowable"] * 2
    assert [row["label"] for row in rows_of("log.jsonl.run")] == expected


def test_giving_up_at_a_step_limit_is_not_a_wrong_ending():
    text = "task,step,action,twin,twin_reward,twin_done\n{},1,nope,invalid word,0,true\n"
    task = gym.make("twingym/Wordle-v0").unwrapped.tasks[0]
    assert report_of("log.csv", text.format(task), env="Wordle")["labels"] == {
        "closed-loop": {"exact": 1}
    }
