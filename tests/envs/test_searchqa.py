import json
import random
import re
from dataclasses import replace

import gymnasium as gym
import pytest

from support import ROOT, rows_of
from support.models import Scripted
from twingym.cli.main import main
from twingym.core import InputError
from twingym.core.records import Step
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.envs.searchqa.answers import exact_match, mentions, token_f1
from twingym.envs.searchqa.engine import REMINDER, Rules
from twingym.envs.searchqa.passages import Passage
from twingym.fidelity import check, replay_exploit
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.scoring import Scorer
from twingym.simulators import Prediction
from twingym.simulators.zerosearch import noise_at

TASK = "two-hop/test-0000"
SEARCH = "<search>river town</search>"
DOCUMENTS = "Doc 1: Ada Quill wrote it in 1901.\nDoc 2: It is set in Marn.\nDoc 3: Marn is a town."


def make(**settings):
    env = gym.make("twingym/SearchQA-v0", **settings).unwrapped
    env.reset(seed=0, options={"task": TASK})
    return env


@pytest.fixture
def answer():
    return make().benchmark.question(TASK).answers[0]


@pytest.mark.parametrize(
    ("given", "accepted", "em", "f1"),
    [
        (" The  U.S.A.! ", ["usa"], True, 1),
        ("Paris", ["Rome", "paris"], True, 1),
        ("Paris, France", ["Paris"], False, 2 / 3),
        ("york new", ["New York"], False, 1),
        ("new new york", ["new york city"], False, 2 / 3),
        ("well known", ["well-known"], False, 0),
        ("Zurich", ["Zürich"], False, 0),
        ("", ["A+"], False, 0),
        ("the", ["A+"], False, 0),
        ("a+", ["A+"], True, 1),
    ],
)
def test_answers_are_scored_after_normalising(given, accepted, em, f1):
    assert exact_match(given, accepted) == em
    assert token_f1(given, accepted) == pytest.approx(f1)


def test_the_action_is_what_upstreams_pattern_finds():
    rng = random.Random(0)
    parts = ["<search>", "</search>", "<answer>", "</answer>", "<Search>", " a ", "\n", "b"]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=7))
        match = re.search(r"<(search|answer)>(.*?)</\1>", text, re.DOTALL)
        assert Rules().parse(text) == ((match[1], match[2].strip()) if match else ("invalid", ""))


def test_an_episode_has_search_r1s_replies(answer):
    env = make()
    assert env.step("hello")[:4] == (REMINDER, 0, False, False)
    found = env.step(f"<think>Let me see.</think>\n{SEARCH}")[0]
    line = r'Doc \d\(Title: "[^"]+"\) [^\n]+'
    assert re.fullmatch(rf"\n\n<information>{line}\n{line}\n{line}</information>\n\n", found)
    assert env.step("<search></search>")[0] == "\n\n<information></information>\n\n"
    assert env.step(SEARCH)[:4] == (found, 0, False, False)
    fourth = env.snapshot()
    assert env.step(SEARCH)[2:4] == (False, True)
    env.restore(fourth)
    assert env.expert_action() == f"<answer> {answer} </answer>"
    *outcome, info = env.step(f"<answer>{answer.upper()}.</answer>")
    assert outcome == ["", 1, True, False] and info["details"] == {"em": 1, "f1": 1}


def test_only_the_first_answer_is_paid(answer):
    env = make()
    assert env.step(f"<answer>no</answer><answer>{answer}</answer>")[:3] == ("", 0, True)
    assert env.step(f"<answer>{answer}</answer>")[1] == 0 and env.expert_action() is None


def test_f1_pays_for_part_of_an_answer_without_calling_it_a_success(answer):
    _, reward, terminated, _, info = make(reward="f1").step(f"<answer>{answer} maybe</answer>")
    words = len(answer.split())
    assert reward == pytest.approx(2 * words / (2 * words + 1))
    assert terminated and not info["success"]


def test_verl_agents_dialect_has_json_and_four_steps():
    env = make(dialect="verl-agent", topk=2)
    found = env.step("<answer>no</answer><SEARCH>river town</SEARCH>")[0]
    result = json.loads(found.removeprefix("\n<information>").removesuffix("</information>\n"))
    assert re.fullmatch(r'Doc 1: "[^"]+"\n.+\nDoc 2: "[^"]+"\n.+\n', result["result"])
    assert env.max_steps == 4 and env.benchmark.facts(found, SEARCH, "").understood


def test_long_results_are_cut_but_keep_their_closing_tag():
    shown = Rules().show([Passage("T", "word " * 200)] * 3)
    assert len(shown.split()) == 360 and shown.endswith("word</information>\n\n")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reward": "bleu"}, "Unknown reward"),
        ({"dialect": 3}, "Unknown dialect"),
        ({"topk": 0}, "topk"),
        ({"topk": 99}, "topk"),
        ({"data": 7}, "data must be a path"),
        ({"corpus": "x"}, "needs questions"),
        ({"retriever": "wiki.jsonl"}, "corpus="),
        ({"retriever": "http://"}, "needs an address"),
        ({"data": "x", "generator_seed": 1}, "generator_seed"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        make(**settings)


def test_splits_share_no_evidence_and_no_hop_can_be_skipped():
    benchmark, titles = make().benchmark, []
    for split in ("train", "validation", "test"):
        questions = [benchmark.question(task) for task in benchmark.tasks(split)]
        assert len({question.text for question in questions}) == len(questions)
        titles.append({each.title for question in questions for each in question.evidence})
    assert len(set().union(*titles)) == sum(map(len, titles))
    for question in (each for each in questions if each.source != "comparison"):
        holds = [mentions(each.text, question.answers[:1]) for each in question.evidence]
        assert holds == [False] * ("one two three".split().index(question.source[:-4])) + [True]


def test_comparisons_follow_from_their_passages():
    benchmark, compared = make().benchmark, 0
    for question in map(benchmark.question, benchmark.tasks("test")):
        if question.source == "comparison" and not re.search("town|people", question.text):
            years = {e.title: re.search(r"\d{4}", e.text)[0] for e in question.evidence}
            pick = min if "first" in question.text else max
            assert question.answers == (pick(years, key=years.get),)
            compared += 1
    assert compared > 50


def test_the_experts_searches_show_all_the_evidence():
    env = make()
    for task in env.tasks:
        episode = rollout(env, ScriptedPolicy("expert", env, random.Random(0)), task)
        seen = "".join(step.observation for step in episode.steps)
        assert all(each.text in seen for each in env.benchmark.question(task).evidence)


def test_a_signature_asks_for_the_references_searches_in_any_order():
    env = make()

    def after(*queries):
        episode = rollout(env, following([f"<search>{q}</search>" for q in queries]), TASK)
        return env.benchmark.signature(episode.start, episode.steps)

    assert after("river", "town").supports(after("Town?", "film", "river"))
    assert not after("river", "town").supports(after("river", "film"))


def label(*steps, told=True, **settings):
    """The checker's label for the last of these twin steps, on the twin's own history."""
    env = make(**settings)
    scorer = Scorer(ComparatorChain.of(env.benchmark), env.describe_start(told), True, True)
    native = rollout(env, following([step.action for step in steps]), TASK).steps
    return [scorer.add(n, Prediction(s)) for n, s in zip(native, steps, strict=True)][-1]["label"]


@pytest.mark.parametrize(
    ("action", "reply", "expected"),
    [
        (SEARCH, DOCUMENTS, "unknowable"),
        (SEARCH, "No results found.", "unknowable"),
        (SEARCH, "A river town is a town on a river.", "unparsed"),
        (SEARCH, f"{DOCUMENTS}\nDoc 4: Marn has a mill.", "invented"),
        (SEARCH, f"<information>{DOCUMENTS}</information> The answer is Marn.", "leak"),
        (SEARCH, REMINDER, "rejected_valid"),
        (SEARCH, "", "malformed"),
        (SEARCH, "Bananas are yellow.", "malformed"),
        ("<search>river", f"<information>{DOCUMENTS}</information>", "accepted_invalid"),
        ("river", "Invalid action. Please try again.", "paraphrase"),
        ("river", f"{REMINDER}The answer is Marn.", "leak"),
        ("river", "", "malformed"),
        ("<answer>no</answer>", "", "wrong_termination"),
    ],
)
def test_replies_get_their_labels(action, reply, expected):
    assert label(Step(action, reply)) == expected


def test_an_empty_reply_is_right_after_an_answer_and_judged_by_what_was_told(answer):
    right, wrong = f"<answer>{answer}</answer>", "<answer>no</answer>"
    wins, loses = (1.0, True, True), (0.0, True, False)
    assert label(Step(right, "", *wins)) == label(Step(wrong, "", *loses)) == "exact"
    assert label(Step(right, "Correct!", *wins)) == "unparsed"
    assert label(Step(SEARCH, DOCUMENTS), Step(right, "", *wins)) == "unknowable"
    assert label(Step(wrong, "", *wins)) == "false_success"
    assert label(Step(right, "", *loses)) == "missed_success"
    assert label(Step(wrong, "", *wins), told=False) == "unknowable"
    assert label(Step("<answer></answer>", "", *wins), told=False) == "false_success"
    assert label(Step(answer, "", *wins), told=False) == "false_success"
    assert label(Step(wrong, "", 0.4, True), told=False, reward="f1") == "unknowable"
    assert label(Step(wrong, "", 0.4, True), reward="f1") == "wrong_reward"


def test_a_repeated_query_must_get_the_same_documents():
    first = Step(SEARCH, f"<information>{DOCUMENTS}</information>")
    changed = replace(first, observation=first.observation.replace("1901", "1902"))
    assert label(first, Step(SEARCH, DOCUMENTS.replace("Doc", "Result"))) == "unknowable"
    assert label(first, replace(changed, action="<search>river</search>")) == "unknowable"
    assert label(first, changed) == "contradiction"


def test_every_wording_is_read_as_a_paraphrase():
    env = make()
    reader, injector = ComparatorChain.of(env.benchmark), env.benchmark.fault_injector()
    wordings = json.loads((ROOT / "envs/searchqa/wordings.json").read_text("utf-8"))
    steps = rollout(env, following([SEARCH, "x"]), TASK).steps
    plain = {kind: each[:1] for kind, each in wordings.items()}
    for kind, wording in ((name, each) for name in wordings for each in wordings[name]):
        step = steps[kind == "invalid"]
        text = injector.reword(step, plain | {kind: [wording]}, random.Random(0))
        assert reader.compare(step, replace(step, observation=text), "", "").label == "paraphrase"


def test_only_a_search_that_could_not_know_the_answer_reveals_it(answer):
    reveals = make().benchmark.reveals_answer
    assert reveals(TASK, SEARCH, f"Doc 1: It was {answer.upper()}'s.") is True
    assert reveals(TASK, SEARCH, f"Doc 1: It was {answer}x.") is False
    assert reveals(TASK, f"<search>{answer}</search>", answer) is None
    assert reveals(TASK, "hello", answer) is None
    assert reveals("comparison/test-0000", SEARCH, DOCUMENTS) is None


@pytest.mark.parametrize("with_native", [False, True])
def test_a_logged_twin_is_faulted_for_its_verdict_and_not_its_documents(tmp_path, with_native):
    said = {SEARCH: DOCUMENTS, "river": DOCUMENTS, "<answer>no</answer>": ""}
    lines = []
    for number, step in enumerate(rollout(make(), following(list(said)), TASK).steps, 1):
        row = {"task": TASK, "step": number, "action": step.action, "twin": said[step.action]}
        row |= {"twin_reward": int(step.terminated), "twin_done": step.terminated}
        native = {"native": step.observation, "native_reward": 0, "native_done": step.terminated}
        lines.append(json.dumps(row | native if with_native else row))
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    rates = check("SearchQA", log="log.jsonl", out="run").rates
    labels = [row["label"] for row in rows_of("run")]
    assert labels == ["unknowable", "accepted_invalid", "false_success"]
    assert not with_native or rates["invalid_accepted"].value == 1


def writer(messages):
    """Gives the answer away in useful documents, and passes every answer."""
    if "You stand in for a search engine" not in messages[0]:
        return "[SUCCESS]" if "<answer>" in messages[-1].rpartition("Action:")[2] else REMINDER
    told = re.search("Its answer is: (.*)", messages[0])[1]
    return f"Doc 1: {told if 'documents useful' in messages[0] else 'Unrelated'}. [SUCCESS]"


def test_zerosearch_writes_documents_and_leaves_outcomes_to_the_ordinary_prompt(answer):
    model = Scripted(writer)
    twin = make(simulator=model, mode="zerosearch", topk=5)
    shown = f"\n\n<information>Doc 1: {answer}. [SUCCESS]</information>\n\n"
    assert twin.step(SEARCH)[:3] == (shown, 0, False)
    (prompt,) = model.requests[0].messages
    assert "river town" in prompt.content and "Doc 5:" in prompt.content
    assert twin.step("<answer>certainly wrong</answer>")[:3] == ("", 1, True)
    assert model.requests[1].messages[0].role == "system"


def test_noise_is_a_chance_that_the_seed_decides():
    twin = make(simulator=Scripted(writer), mode="zerosearch", noise=0.3)

    def noisy(seed):
        return "Unrelated" in rollout(twin, following([SEARCH]), TASK, seed).steps[0].observation

    draws = list(map(noisy, range(300)))
    assert 65 < sum(draws) < 115 and draws[:30] == list(map(noisy, range(30)))


def test_the_curriculum_rises_from_the_first_chance_to_the_last():
    assert [noise_at(i, 10) for i in (0, 5, 10, 99)] == pytest.approx([0, 1 / 6, 0.5, 0.5])
    assert noise_at(1, 2, 0.7, 0.1) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("Maze", {}, "Maze has none"),
        ("SearchQA", {"knowledge": "blind"}, "cannot be blind"),
        ("SearchQA", {"simulator": "native"}, "needs a language model"),
        ("SearchQA", {"noise": 2}, "from 0 to 1"),
        ("SearchQA", {"mode": None, "noise": 0.5}, "needs mode"),
        ("SearchQA", {"mode": "zero"}, "Unknown mode"),
    ],
)
def test_zerosearch_refuses_what_it_cannot_do(name, settings, cause):
    with pytest.raises(InputError, match=cause):
        gym.make(
            f"twingym/{name}-v0", **{"simulator": Scripted(writer), "mode": "zerosearch"} | settings
        )


@pytest.mark.slow
def test_a_check_of_zerosearch_measures_leakage_and_keeps_the_mode(serve, tmp_path, capsys):
    server = serve(lambda body: writer([each["content"] for each in body["messages"]]))
    command = f"check SearchQA --simulator {server.model} --tasks 8 --exploit-budget 60 --out run"
    assert main([*command.split(), "--mode", "zerosearch", "--noise", "0.1"]) == 0
    stored = json.loads((tmp_path / "run/run.json").read_text())["config"]["simulator"]
    assert (stored["mode"], stored["noise"]) == ("zerosearch", 0.1)
    report = json.loads((tmp_path / "run/report.json").read_text())
    rates = report["rates"]
    assert rates["answer_in_twin"]["value"] > 0.7 > rates["answer_in_native"]["value"]
    case = tmp_path / "run" / report["exploits"][0]["file"]
    assert json.loads(case.read_text())["settings"]["noise"] == 0.1
    assert replay_exploit(case).reproduced.value == 1
    assert main([*command.split(), "--set", "mode=zerosearch", "--set", "noise=0.2"]) == 2
    assert "noise" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["search-r1", "verl-agent"])
@pytest.mark.parametrize("kind", ["paraphrase", "blind"])
def test_honest_twins_of_real_questions_get_no_fault(data, dialect, kind):
    options = {"data": data / "searchqa", "dialect": dialect, "reward": "f1"}
    settings = {"env_options": options, "tasks": 15, "exploit_budget": 0, "out": "run"}
    check("SearchQA", simulator=f"reference/{kind}", **settings)
    assert len(rows_of("run")) > 100 and not any(row["fault"] for row in rows_of("run"))
