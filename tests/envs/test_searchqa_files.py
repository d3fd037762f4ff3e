"""SearchQA's files, its saved index, and its client for /retrieve servers."""

import json
import pickle
import random
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest

from support.models import Scripted
from support.server import Raw
from twingym.core.errors import InputError, Stopped
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import rollout
from twingym.envs.search_index import SearchIndex
from twingym.envs.searchqa.passages import Passage, format_passages
from twingym.envs.searchqa.retrieval import open_retriever

FLASHRAG = {"id": "test_0", "question": "who built the mill", "golden_answers": ["Ada", "Quill"]}
CORPUS = [
    {"id": "0", "contents": '"Old Mill"\nAda built the mill.'},
    {"title": "Marn", "text": "Marn is a town."},
]
HOTPOT = {
    "_id": "h1",
    "question": "Who built the mill?",
    "answer": "Ada",
    "level": "easy",
    "supporting_facts": [["Old Mill", 0], ["Old Mill", 1]],
    "context": [["Marn", ["Marn is a town."]], ["Old Mill", ["It is old.", " Ada built it."]]],
}
COLUMNS = {
    "supporting_facts": {"title": ["Old Mill"], "sent_id": [1]},
    "context": {"title": ["Old Mill"], "sentences": [["It is old.", " Ada built it."]]},
}
MUSIQUE = {
    "id": "2hop__1_2",
    "question": "Where did the builder of the mill live?",
    "answer": "Marn",
    "answer_aliases": ["Marn town"],
    "paragraphs": [
        {"idx": 0, "title": "Ada", "paragraph_text": "Ada lived in Marn."},
        {"idx": 1, "title": "Old Mill", "paragraph_text": "Ada built it."},
    ],
    "question_decomposition": [
        {"question": "mill >> builder", "answer": "Ada", "paragraph_support_idx": 1},
        {"question": "Where did #1 live?", "answer": "Marn", "paragraph_support_idx": 0},
    ],
}
MILL = "<search>mill</search>"


def write(name, *records):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def make(data=None, **settings):
    env = gym.make("twingym/SearchQA-v0", data=data, **settings).unwrapped
    env.reset(seed=0)
    return env


def expert(env, task):
    return rollout(env, ScriptedPolicy("expert", env, random.Random(0)), task)


def test_flashrag_folders_name_sources_and_splits():
    for name in ("nq/train", "nq/dev", "nq/test", "hotpotqa/train", "hotpotqa/dev"):
        write(f"sets/{name}.jsonl", FLASHRAG | {"id": name.partition("/")[2] + "_0"})
    env = make("sets", corpus=write("wiki.jsonl", *CORPUS))
    assert env.tasks == ("hotpotqa/dev_0", "nq/test_0")
    assert env.benchmark.tasks("validation") == ("nq/dev_0",)
    assert env.benchmark.task_type("nq/train_0") == "nq"
    assert not env.benchmark.provenance(None).embedded
    assert env.reset(options={"task": "nq/test_0"})[0] == "who built the mill?"
    shown = '\n\n<information>Doc 1(Title: "Old Mill") Ada built the mill.</information>\n\n'
    assert env.step(MILL)[0] == shown and env.step("<answer>quill</answer>")[1] == 1


def test_search_r1s_parquet_is_read():
    import pyarrow
    import pyarrow.parquet

    row = {
        "data_source": "popqa",
        "prompt": [{"role": "user", "content": "Use <answer> tags. Question: who built it?\n"}],
        "reward_model": {"style": "rule", "ground_truth": {"target": ["Ada"]}},
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row, row]), "train.parquet")
    env = make("train.parquet", split="train")
    assert env.tasks == ("popqa/train_0", "popqa/train_1")
    assert env.reset()[0] == "who built it?" and env.step("<answer>Ada</answer>")[1] == 1


@pytest.mark.parametrize(
    ("record", "task", "queries"),
    [
        (HOTPOT, "hotpotqa/h1", ["Old Mill"]),
        (HOTPOT | COLUMNS, "hotpotqa/h1", ["Old Mill"]),
        (HOTPOT | {"level": None, "evidences": []}, "2wikimultihopqa/h1", ["Old Mill"]),
        (MUSIQUE, "musique/2hop__1_2", ["mill builder Old Mill", "Where did Ada live? Ada"]),
    ],
)
def test_questions_bring_their_passages_and_a_plan(record, task, queries):
    episode = expert(make(write("questions.json", [record])), task)
    assert episode.success and episode.actions[:-1] == tuple(
        f"<search> {q} </search>" for q in queries
    )
    assert "Ada built it." in episode.steps[0].observation


def test_a_questions_own_passages_never_join_a_named_corpus():
    wiki = write("wiki.jsonl", CORPUS[1])
    assert "Ada" not in make(write("a.json", [HOTPOT]), corpus=wiki).step(MILL)[0]
    write("both/hotpotqa/dev.jsonl", FLASHRAG | {"metadata": COLUMNS})
    write("both/wiki.jsonl", CORPUS[1])
    env = make("both")
    assert "Ada built it." in env.describe_start(True).hidden and "Ada" not in env.step(MILL)[0]


def test_an_official_archive_scores_its_dev_file():
    withheld = {key: MUSIQUE[key] for key in ("id", "question", "paragraphs")}
    with zipfile.ZipFile("musique.zip", "w") as archive:
        archive.writestr("data/musique_ans_v1.0_dev.jsonl", json.dumps(MUSIQUE))
        archive.writestr("data/musique_ans_v1.0_test.jsonl", json.dumps(withheld))
        archive.writestr("data/musique_full_v1.0_dev.jsonl", json.dumps({"answerable": False}))
    env = make("musique.zip")
    provenance = env.benchmark.provenance(None)
    assert provenance.split == "test" and "test.jsonl left out" in provenance.source
    assert expert(env, "musique/2hop__1_2").success


def test_a_reused_id_loses_no_question():
    env = make(write("nq.jsonl", FLASHRAG, FLASHRAG | {"question": "who else"}, FLASHRAG))
    assert env.tasks == ("nq/test_0", "nq/test_0#2")
    assert "1 exact repeats" in env.benchmark.provenance(None).source


def test_the_hash_follows_the_content_and_not_its_encoding():
    def content(data, *corpus):
        return make(data, corpus=write("wiki.jsonl", *corpus)).benchmark.provenance(None).hash

    plain = write("a/nq.jsonl", FLASHRAG)
    Path("nq.jsonl").write_bytes(b"\xef\xbb\xbf" + plain.read_bytes().replace(b"\n", b"\r\n"))
    assert content(plain, *CORPUS) == content("nq.jsonl", *CORPUS) != content(plain, CORPUS[0])


def test_questions_alone_serve_a_twin_and_fail_a_native_search():
    path = write("nq.jsonl", FLASHRAG)
    assert make(path, simulator=Scripted(lambda _: "Doc 1: Ada")).step(MILL)[0] == "Doc 1: Ada"
    with pytest.raises(InputError, match=r"nq\.jsonl holds questions but no passages.*retriever="):
        make(path).step(MILL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (json.dumps(FLASHRAG)[:-9], "line 1"),
        ('{"name": "x"}', "record 1 .* has no `question`"),
        (json.dumps(CORPUS[0]), "no questions"),
        ('{"question": "who"}', "has no answers"),
        (json.dumps(FLASHRAG) + '\n{"question": "who"}' * 2, r"record 2 \(line 2\) has no answer"),
        (json.dumps(FLASHRAG | {"golden_answers": [{}]}), "as an answer"),
        (json.dumps(HOTPOT | {"context": [["Marn"]]}), "in `context`"),
        (json.dumps(MUSIQUE | {"answerable": False}), "unanswerable"),
    ],
)
def test_a_wrong_file_is_named_with_the_place_and_the_format(text, cause):
    Path("bad.json").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.json.*{cause}.*Expected questions"):
        make("bad.json")


def test_a_saved_index_is_reused_until_the_corpus_changes(monkeypatch):
    path = write("wiki.jsonl", *CORPUS, CORPUS[0])
    found = [Passage("Old Mill", "Ada built the mill.")]
    assert open_retriever(path, "index").search("mills", 3) == found
    with monkeypatch.context() as patch:
        patch.setattr(SearchIndex, "build", None)
        assert pickle.loads(pickle.dumps(open_retriever(path, "index"))).search("mill", 3) == found
    assert open_retriever(write(path, CORPUS[1]), "index").search("mill", 3) == []


HITS = [{"document": CORPUS[0], "score": 0.8}, {"contents": "Marn\nA town.\nOn a river."}]
FOUND = Raw(200, json.dumps({"result": [HITS]}))


@pytest.fixture
def retrieve(serve, monkeypatch):
    monkeypatch.setattr("twingym.envs.searchqa.retrieval.FIRST_PAUSE", 0.001)

    def start(respond):
        server = serve(respond)
        return server, server.url.removesuffix("/v1")

    return start


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("field", "value"), [("queries", ["mill?"]), ("query", "mill?")])
def test_either_request_shape_is_spoken(retrieve, field, value, strict):
    wanted = {field: value, "topk": 3, "return_scores": True}

    def respond(body):
        suits = body == wanted if strict else wanted.items() <= body.items()
        return FOUND if suits else Raw(422, "{}")

    server, url = retrieve(respond)
    retriever = open_retriever(url)
    lines = 'Doc 1(Title: "Old Mill") Ada built the mill.\nDoc 2(Title: Marn) A town.\nOn a river.'
    assert format_passages(retriever.search("mill\ud800", 3)) == lines
    server.requests.clear()
    assert len(retriever.search("mill?", 3)) == 2 and len(server.requests) == 1


def test_an_outage_is_retried_and_never_becomes_a_result(retrieve):
    replies = [None, Raw(503, "busy"), FOUND]
    server, url = retrieve(lambda _: replies.pop(0) if replies else Raw(500, "down"))
    env = make(write("nq.jsonl", FLASHRAG), retriever=url.replace("//", "//user:hunter2@"))
    assert "Ada built the mill." in env.step(MILL)[0]
    before = env.snapshot()
    with pytest.raises(Stopped, match="failed 6 times") as stop:
        env.step("<search>Marn</search>")
    assert env.snapshot() == before and len(server.requests) == 9
    assert "hunter2" not in str(stop.value)


@pytest.mark.parametrize(
    "reply",
    [Raw(404, "no"), Raw(200, "<html>"), Raw(200, "{}"), Raw(200, '{"result": [[{"id": 1}]]}')],
)
def test_a_server_of_another_kind_is_bad_input(retrieve, reply):
    with pytest.raises(InputError, match="The retriever at http"):
        open_retriever(retrieve(lambda _: reply)[1]).search("mill", 3)


@pytest.mark.slow
def test_the_expert_finds_the_evidence_of_real_questions(data):
    env = make(data / "searchqa")
    found = {"hotpotqa": [], "musique": [], "2wikimultihopqa": []}
    for task in env.tasks:
        episode, question = expert(env, task), env.benchmark.question(task)
        assert episode.success, task
        if question.evidence:
            seen = "".join(step.observation for step in episode.steps)
            found[question.source].append(all(e.text[:60] in seen for e in question.evidence))
    assert len(env.tasks) == 3417 and [len(each) for each in found.values()] == [100, 100, 20]
    assert all(sum(each) >= 0.88 * len(each) for each in found.values())


def test_a_folder_gives_no_split_if_a_file_in_it_names_another():
    for name in ("nq_train", "nq_test", "bamboogle"):
        write(f"training_data/{name}.jsonl", FLASHRAG | {"id": name})
    assert make("training_data", split="train").tasks == ("nq/nq_train",)


def test_questions_that_search_only_the_passages_of_others_are_counted():
    write("sets/nq.jsonl", FLASHRAG)
    corpus = write("sets/corpus.jsonl", *CORPUS)
    assert make("sets").benchmark.provenance(None).source.endswith("2 passages")
    write("sets/hotpot.jsonl", HOTPOT)
    assert "1 questions came with none" in make("sets").benchmark.provenance(None).source
    assert make("sets", corpus=corpus).benchmark.provenance(None).source.endswith("2 passages")
    with pytest.raises(InputError, match=r"no file or folder .*absent\. Expected passages"):
        make("sets", corpus="absent")
