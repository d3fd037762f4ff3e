"""Every reader of tables takes every form, and public maths files load."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import gymnasium as gym
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twingym.cli.main import main
from twingym.core import InputError
from twingym.core.files import decode
from twingym.envs.toolmath.files import read_entries
from twingym.fidelity.judging.logs import read_verdicts
from twingym.fidelity.sources.log_files import read_log
from twingym.train.teachers.references import read_references


def flat(rows):
    return [
        {
            key: json.dumps(cell) if isinstance(cell, list | dict) else cell
            for key, cell in row.items()
        }
        for row in rows
    ]


def delimited(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(flat(rows))
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def workbook(rows, copies=1):
    """With a sheet of notes before it, and a title and an empty row above the header."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for _ in range(copies):
        sheet = book.create_sheet()
        header = [key.replace("_", " ").title() for key in rows[0]]
        for cells in (["Exported today"], [], header, *(list(r.values()) for r in flat(rows))):
            sheet.append(cells)
    book.save(file)
    return file.getvalue()


def zipped(rows):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("answers.csv", delimited(rows))
    return file.getvalue()


FORMS = {
    "json": lambda rows: json.dumps(rows, indent=1).encode(),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}, indent=1).encode(),
    "columns.json": lambda rows: pandas.DataFrame(rows).to_json().encode(),
    "csv": lambda rows: f"My table\n\n{delimited(rows, ';')}".encode("utf-8-sig"),
    "tsv": lambda rows: delimited(rows, "\t").encode("utf-16"),
    "parquet": lambda rows: pandas.DataFrame(
        flat(rows) if "function" in rows[0] else rows
    ).to_parquet(),
    "xlsx": workbook,
    "jsonl.gz": lambda rows: gzip.compress(lines(rows)),
    "unpacked.jsonl.gz": lines,
    "jsonl.xz": lambda rows: lzma.compress(lines(rows)),
    "csv.bz2": lambda rows: bz2.compress(delimited(rows).encode()),
    "csv.zip": zipped,
}


def played(name):
    def read(path):
        env = gym.make(f"twingym/{name}-v0", data=str(path), split="all").unwrapped
        return [(env.reset(options={"task": t})[0], env.expert_action()) for t in env.tasks]

    return read


def secrets(path):
    return gym.make("twingym/Wordle-v0", data=str(path)).unwrapped.tasks


FUNCTION = {"name": "f", "parameters": {"properties": {"x": {"type": "integer"}}}}
READERS = {
    "log": (
        lambda path: read_log(path, {}).digest(),
        [
            {"task": n, "step": 1, "action": "é", "native": "a\nb", "twin": "c", "twin_reward": 0.5}
            for n in range(3)
        ],
    ),
    "verdicts": (
        lambda path: read_verdicts(path, {}),
        [{"task": f"t{n}", "truth": n % 2, "judge": True} for n in range(3)],
    ),
    "references": (read_references, [{"task": f"t{n}", "actions": ["a", "b"]} for n in range(3)]),
    "ToolMath": (
        played("ToolMath"),
        [{"question": f"Why {n}?", "answer": a} for n, a in enumerate(["3", "[1, 2]", "0.50"])],
    ),
    "SearchQA": (
        played("SearchQA"),
        [{"id": n, "question": f"Who {n}?", "golden_answers": ["A", "B"]} for n in range(3)],
    ),
    "ToolCall": (
        played("ToolCall"),
        [
            {"id": f"s_{n}", "question": "Go.", "function": [FUNCTION]}
            | {"ground_truth": [{"f": {"x": [n]}}]}
            for n in range(3)
        ],
    ),
    "Wordle": (secrets, [{"rank": n, "words": w} for n, w in enumerate(["crane", "slate"])]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("reader", READERS)
def test_each_form_reads_like_json_lines(reader, form):
    read, rows = READERS[reader]
    Path("plain.jsonl").write_bytes(lines(rows))
    Path(f"table.{form}").write_bytes(FORMS[form](rows))
    assert read(Path(f"table.{form}")) == read(Path("plain.jsonl"))


@pytest.mark.parametrize("form", ["parquet", "xlsx", "jsonl.gz", "jsonl.xz", "csv.bz2", "csv.zip"])
@pytest.mark.parametrize("reader", ["log", "ToolMath"])
def test_a_cut_off_file_is_refused(reader, form):
    read, rows = READERS[reader]
    Path(f"table.{form}").write_bytes(FORMS[form](rows)[:-30])
    with pytest.raises(InputError, match=r"cut off|not a whole"):
        read(Path(f"table.{form}"))


def test_what_is_there_twice_is_refused():
    read, rows = READERS["log"]
    files = {
        "a.csv": delimited([row | {"Twin Reward": 1} for row in rows]).encode(),
        "a.jsonl": lines([row | {"Twin Reward": 1} for row in rows]),
        "a.xlsx": workbook(rows, copies=2),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
        with pytest.raises(InputError, match=r"two columns|on the sheets"):
            read(Path(name))
    Path("b.csv").write_text(delimited([row | {"note": 1, "Note": 2} for row in rows]))
    assert read(Path("b.csv"))


@pytest.mark.parametrize("form", ["json", "csv", "parquet", "xlsx", "jsonl.gz"])
def test_a_table_past_its_limits_is_refused_before_it_is_held(form, monkeypatch):
    rows = [{"task": f"t{n}", "truth": 1, "judge": 1} for n in range(31)]
    path = Path(f"table.{form}")
    path.write_bytes(FORMS[form](rows))
    monkeypatch.setattr("twingym.fidelity.judging.logs.ROW_LIMIT", 31)
    assert len(read_verdicts(path, {})) == 31
    monkeypatch.setattr("twingym.fidelity.judging.logs.ROW_LIMIT", 30)
    monkeypatch.setattr("twingym.fidelity.judging.logs._outcome", None)
    with pytest.raises(InputError, match="limit of 30 rows"):
        read_verdicts(path, {})


def test_a_small_file_that_unpacks_past_the_limit_is_refused_in_little_memory(monkeypatch):
    Path("log.csv.gz").write_bytes(gzip.compress(b"task,step\n" + b"1,1\n" * 2**24, 1))
    monkeypatch.setattr("twingym.core.tables.FILE_LIMIT", 2**25)
    decode(b"warm up", "")
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 32 MB"):
        read_log(Path("log.csv.gz"), {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert decode(f"task,{text}".encode(), "") == f"task,{text}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_the_summary_names_any_encoding_but_utf8(encoding, capsys):
    rows = [f"{n},1,go,{'x' * 2000},{'x' * 2000}\n" for n in range(40)]
    text = "".join(["task,step,action,native,twin\n", *rows, "last,1,go,café,café\n"])
    Path("log.csv").write_bytes(text.encode(encoding))
    assert main(["check", "--log", "log.csv", "--out", "run"]) == 0
    assert ("is not UTF-8" in capsys.readouterr().out) == ("utf-8" not in encoding)
    assert json.loads(Path("run/steps.jsonl").read_text().splitlines()[-1])["twin"] == "café"


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("a.txt", "Words\ncrane\nslate\n", 2),
        ("a.txt", "word\ncrane\nslate\n", 2),
        ("a.csv", "guess\ncrane\nslate\n", 2),
        ("a.txt", "guess\nhouse\nslate\n", 3),
        ("a.txt", "Crane\nSlate\nHouse\n", 3),
        ("a.txt", "words\ncrane\nslate\n", None),
        ("a.csv", "Vocab\ncrane\nslate\n", None),
    ],
)
def test_a_word_lists_header_is_never_a_secret(name, text, count):
    Path(name).write_text(text)
    if count:
        assert len(secrets(name)) == count
    else:
        with pytest.raises(InputError, match="may be a header"):
            secrets(name)


def test_a_folders_other_spreadsheets_are_left_out_by_name(caplog):
    read, rows = READERS["ToolMath"]
    Path("data").mkdir()
    Path("data/test.jsonl").write_bytes(lines(rows))
    Path("data/test.csv").write_text(delimited(rows))
    Path("data/train.csv").write_text(delimited([{"question": "How?", "answer": 1}]))
    Path("data/scores.csv").write_text("model,score\na,1\n")
    assert len(read("data")) == 4
    assert "test.csv was left out" in caplog.text and "scores.csv was left out" in caplog.text


@pytest.mark.parametrize("reader", ["ToolMath", "SearchQA", "ToolCall"])
@pytest.mark.parametrize("bad", [b'{"id": "x", "question": \n', b"7\n", b'{"question": "Why?"}\n'])
@pytest.mark.parametrize("place", [0, 2])
def test_one_bad_record_is_skipped_counted_and_named(reader, bad, place, caplog):
    read, rows = READERS[reader]
    Path("table.jsonl").write_bytes(lines(rows[:place]) + bad + lines(rows[place:]))
    assert len(read("table.jsonl")) == 3
    env = gym.make(f"twingym/{reader}-v0", data="table.jsonl").unwrapped
    for told in (caplog.text, env.benchmark.provenance(None).source):
        assert "1 bad record skipped" in told and f"(line {place + 1})" in told


def test_a_file_that_is_mostly_bad_or_ends_in_mid_record_is_refused():
    read, rows = READERS["ToolMath"]
    Path("a.jsonl").write_bytes(lines([*rows, *[{"question": "Why?", "answer": ""}] * 4]))
    Path("b.jsonl").write_bytes(lines(rows)[:-5])
    for name, cause in (("a.jsonl", "4 of its 7 records are bad"), ("b.jsonl", "cut off")):
        with pytest.raises(InputError, match=cause):
            read(name)


def test_a_skipped_record_changes_no_other_tasks_id():
    rows = [{"question": f"Why {n}?", "answer": "" if n == 1 else "2"} for n in range(4)]
    Path("sums.jsonl").write_bytes(lines(rows))
    tasks = gym.make("twingym/ToolMath-v0", data="sums.jsonl").unwrapped.tasks
    assert tasks == ("sums/test/0000", "sums/test/0002", "sums/test/0003")


def test_agentgyms_own_conversations_load_and_can_be_won(data):
    path = data / "traces" / "agentgym_textcraft.json.xz"
    env = gym.make("twingym/TextCraft-v0", data=str(path), max_steps=99).unwrapped
    assert len(env.tasks) == len(json.loads(lzma.decompress(path.read_bytes())))
    for task in env.tasks:
        info = env.reset(options={"task": task})[1]
        while action := env.expert_action():
            info = env.step(action)[4]
        assert info["success"]


@pytest.mark.parametrize(
    ("separator", "cell", "gold"),
    [
        (";", "2,5", "2.5"),
        (";", "0,125", "0.125"),
        (";", "1.234,5", "1234.5"),
        (";", "1.200.000", "1200000"),
        (",", "1.200", "1.200"),
        (",", "１２．５", "12.5"),
        (",", '"2, 5"', "2, 5"),
        (",", '"2,5"', "a decimal or two numbers"),
        (";", "1.200", "a decimal or thousands"),
    ],
)
def test_a_spreadsheets_number_is_read_as_its_writer_meant_or_named(separator, cell, gold, caplog):
    rows = [("question", "answer"), ("Why?", "1"), ("Who?", "2"), ("How?", cell), ("Total", "3")]
    Path("sums.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    answers = [entry.problem.answers for entry in read_entries("sums.csv")[0]["test"].values()]
    if gold.startswith("a decimal"):
        assert len(answers) == 2 and gold in caplog.text
    else:
        assert answers == [("1",), ("2",), (gold,)]
    assert "line 5, was left out as a row of totals" in caplog.text


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("word\ncrane\nslate\nTotal\n", 2),
        ("word,\ncrane,\nslate,\ntotal,\n", 3),
        ("word,uses\ncrane,1\nslate,2\nTotal,3\n", 2),
        ("word,uses\ncrane,1\nslate,2\ntotal,3\n", 3),
    ],
)
def test_a_word_lists_row_of_totals_is_no_secret_but_the_word_total_is(text, count):
    Path("words.csv").write_text(text)
    assert len(secrets("words.csv")) == count
