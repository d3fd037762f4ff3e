"""Reading transcripts: every format, the traps of each, and broken files."""

import copy
import gzip
import json
import random
import subprocess
import sys
import zipfile

import pytest

from support import transcripts as samples
from support.transcripts import EXPECTED, FORMATS, LATER, OPENING, RULES, SECRET, write_lines
from twingym.core import InputError
from twingym.envs import read_transcripts
from twingym.envs.transcripts.effects import changes_state
from twingym.envs.transcripts.reading import is_transcript


def read(tmp_path, *records):
    return list(read_transcripts(write_lines(tmp_path / "log.jsonl", records)))


def pairs(episode):
    return [(json.loads(step.action), step.observation) for step in episode.steps]


def calling(*ids):
    calls = [{"id": each, "function": {"name": f"f{each}", "arguments": ""}} for each in ids]
    return {"role": "assistant", "tool_calls": calls}


def answering(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


@pytest.mark.parametrize("saved", ["indented", "lines", "packed"])
@pytest.mark.parametrize("write", FORMATS)
def test_every_format_reads_as_the_same_episode(write, saved, tmp_path):
    text = json.dumps(write(), indent=2 if saved == "indented" else None)
    path = tmp_path / ("log.jsonl" if saved == "lines" else "log.json")
    path.write_bytes(gzip.compress(text.encode()) if saved == "packed" else text.encode())
    (episode,) = read_transcripts(path)
    assert is_transcript(path)
    assert pairs(episode) == EXPECTED
    assert [(bool(s.reason), s.changed) for s in episode.steps] == [(0, 0), (0, 0), (1, 0)]
    assert (episode.opening, episode.rules) == (OPENING, RULES)
    assert SECRET not in repr(episode)
    assert episode.tools[:1] in ((), (samples.TOOL,))
    if episode.format not in ("OpenTelemetry", "verl"):
        assert [turn[::2] for turn in episode.turns if turn.speaker == "user"] == [(2, LATER)]
    if episode.format in ("tau-bench", "tau2-bench", "Inspect", "verifiers"):
        assert (episode.task, episode.reward) == ("7", 1)


def test_agentgyms_human_is_the_environment(tmp_path):
    turns = [("human", None, "Rules."), ("gpt", False, "OK."), ("human", None, "A room.")]
    turns += [("gpt", True, "Thought:\nHm.\n\nAction:\nlook"), ("human", None, "A key.")]
    turns += [("gpt", True, "Action: take key")]
    said = [dict(zip(("from", "loss", "value"), turn, strict=True)) for turn in turns]
    (episode,) = read(tmp_path, {"item_id": "game_1", "conversations": said})
    assert (episode.task, episode.rules, episode.opening) == ("game_1", "Rules.", "A room.")
    assert [(step.action, step.observation) for step in episode.steps] == [("look", "A key.")]
    assert episode.unanswered == 1


@pytest.mark.parametrize(
    ("messages", "expected", "left"),
    [
        ([calling("a", "a"), answering("a", "1"), answering("a", "2")], ["1", "2"], (0, 0)),
        ([calling(None, None), answering(None, "1"), answering(None, "")], ["1", ""], (0, 0)),
        (
            [calling("a"), calling("b"), answering("b", "2"), answering("a", "1")],
            ["1", "2"],
            (0, 0),
        ),
        ([calling("a", "b"), answering("a", "1"), calling("b"), answering("b", "2")], "12", (1, 0)),
        ([answering("gone", "0"), calling("a"), answering("other", "1")], [], (1, 2)),
    ],
)
def test_results_are_paired_with_their_calls(messages, expected, left, tmp_path):
    (episode,) = read(tmp_path, {"messages": messages})
    assert [step.observation for step in episode.steps] == list(expected)
    assert (episode.unanswered, episode.unasked) == left


def test_an_unanswered_call_does_not_take_a_later_turns_result(tmp_path):
    later = {"role": "assistant", "tool_calls": [{"id": "a", "name": "second", "arguments": "{"}]}
    (episode,) = read(tmp_path, {"messages": [calling("a"), later, answering("a", "1")]})
    assert pairs(episode) == [({"name": "second", "arguments": "{"}, "1")]


def test_images_are_named_and_a_tools_own_list_stays_json(tmp_path):
    image = [{"type": "text", "text": "See:"}, {"type": "image", "source": {"data": "AAAA"}}]
    listing = [{"type": "file", "name": "a.txt"}]
    messages = [calling("a", "b"), answering("a", image), answering("b", listing)]
    (episode,) = read(tmp_path, {"messages": messages})
    assert [step.observation for step in episode.steps] == ["See:\n[image]", json.dumps(listing)]


def test_the_formats_own_flag_marks_a_refusal(tmp_path):
    record = samples.anthropic()
    record["messages"][2]["content"][0]["is_error"] = True
    assert [bool(step.reason) for step in read(tmp_path, record)[0].steps] == [False, True, True]


def test_only_the_longest_request_of_a_conversation_is_kept(tmp_path):
    whole = samples.chat()["messages"]
    other = [whole[0], {"role": "user", "content": "Hello."}, *whole[2:]]
    requests = [whole[:2], other[:5], whole, whole[:6], other[:2], whole[:5]]
    episodes = read(tmp_path, *({"request": {"messages": each}} for each in requests))
    assert [(each.opening, len(each.steps)) for each in episodes] == [("Hello.", 2), (OPENING, 3)]


def test_without_an_id_the_opening_names_the_task(tmp_path):
    records = [samples.chat(), samples.anthropic(), samples.chat()]
    records[2]["messages"][1]["content"] += " " * 60 + "And C3?"
    first, second, third = (episode.task for episode in read(tmp_path, *records))
    assert first == second != third


def test_terminus_acts_in_its_message_without_its_reasoning(tmp_path):
    message = json.dumps({"analysis": SECRET, "plan": SECRET, "commands": [{"keystrokes": "ls"}]})
    step = {"source": "agent", "message": message, "observation": {"results": [{"content": "a"}]}}
    (episode,) = read(tmp_path, samples.atif() | {"steps": [step]})
    assert pairs(episode) == [({"commands": [{"keystrokes": "ls"}]}, "a")]


def test_spans_without_content_name_the_setting(tmp_path):
    spans = samples.spans()
    for span in spans:
        span["attributes"].pop("gen_ai.tool.call.result", None)
    with pytest.raises(InputError, match="OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"):
        read(tmp_path, *spans)


def test_interleaved_traces_are_separate_episodes(tmp_path):
    both = [span | {"trace_id": trace} for span in samples.spans() for trace in "ab"]
    assert [pairs(episode) for episode in read(tmp_path, *both)] == [EXPECTED] * 2


def test_a_folder_is_read_without_its_other_files(tmp_path):
    (tmp_path / "trial" / "agent").mkdir(parents=True)
    (tmp_path / "trial" / "agent" / "trajectory.json").write_text(json.dumps(samples.atif()))
    (tmp_path / "trial" / "config.json").write_text('{"seed": 1}')
    with zipfile.ZipFile(tmp_path / "run.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        archive.writestr("samples/7_epoch_1.json", json.dumps(samples.inspect_sample()))
    assert [(e.format, pairs(e)) for e in read_transcripts(tmp_path)] == [
        ("Inspect", EXPECTED),
        ("ATIF", EXPECTED),
    ]


def test_a_first_line_of_megabytes_is_one_episode(tmp_path):
    long = [{"role": "user", "content": "x" * 2_000_000}]
    assert [len(e.steps) for e in read(tmp_path, long, samples.bare_messages())] == [0, 3]


@pytest.mark.slow
def test_parquet_is_read(tmp_path):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame([samples.sharegpt()]).to_parquet(tmp_path / "train.parquet")
    assert [pairs(episode) for episode in read_transcripts(tmp_path / "train.parquet")] == [
        EXPECTED
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [{"role": "user"', "not valid JSON"),
        ('{"messages": 3}', "`messages` must be a list"),
        ('{"messages": ["hello"]}', "item 1 of `messages` must be an object"),
        ('{"messages": [{"role": "robot"}]}', "message 1 has the role 'robot'"),
        ('{"messages": [{"role": "assistant", "tool_calls": [{"id": 1}]}]}', "has no name"),
        ('{"traj": [], "reward": "good"}', "`reward` must be a number"),
        ('{"colour": "red"}', "no known format.*'colour'"),
        ("17", "must be a JSON object"),
    ],
)
@pytest.mark.parametrize("before", [0, 2])
def test_a_broken_line_is_named_with_its_cause(line, cause, before, tmp_path):
    good = json.dumps(samples.chat())
    (tmp_path / "log.jsonl").write_text("\n".join([*[good] * before, line, good]))
    with pytest.raises(InputError, match=f"line {before + 1}.*{cause}"):
        list(read_transcripts(tmp_path / "log.jsonl"))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "no episodes"), (b"a,b\n1,2\n", "not JSON"), (b"PK\3\4", "whole")]
)
def test_other_files_are_refused(content, cause, tmp_path):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(read_transcripts(tmp_path / "log"))
    assert not is_transcript(tmp_path / "log")


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@pytest.mark.parametrize("write", FORMATS)
def test_a_damaged_record_is_read_or_refused(write, tmp_path, rounds=40):
    rng, odd = random.Random(write.__name__), [None, 3, True, "x", "{", [], [1], {}, {"a": [{}]}]
    for _ in range(rounds):
        record = copy.deepcopy(write())
        holder, key = rng.choice(list(_places(record)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(odd)
        try:
            episodes = read(tmp_path, record)
        except InputError:
            continue
        texts = [t for each in episodes for s in each.steps for t in (s.action, s.observation)]
        assert all(isinstance(text, str) for text in texts)


@pytest.mark.parametrize(
    ("name", "writes"),
    [
        ("get_order_details", False),
        ("cancel_pending_order", True),
        ("calendar.createEvent", True),
        ("git_status", False),
        ("get_or_create_user", True),
        ("list_post_comments", False),
        ("bash", None),
    ],
)
def test_a_tools_name_tells_whether_it_writes(name, writes):
    assert changes_state(name) is writes
    assert changes_state(name, {"annotations": {"readOnlyHint": True}}) is False


@pytest.mark.slow
def test_a_native_environment_starts_without_the_readers():
    code = "import sys, twingym.envs; assert not any('transcripts' in m for m in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


# Episodes and tool results, as the files' sources count them.
PUBLIC = {
    "tau1_airline_gpt-4o.json.xz": (200, 1164),
    "tau2_retail_gpt-4.1.json.xz": (40, 299),
    "tau2_airline_gpt-4.1.json.xz": (20, 148),
    "tau2_telecom_gpt-4.1.json.xz": (40, 689),
    "chat_requests.jsonl.xz": (20, 21),
    "responses_requests.jsonl.xz": (18, 19),
    "anthropic_requests.jsonl.xz": (20, 31),
    "responses_workplace.jsonl.xz": (5, 8),
    "responses_counter.jsonl.xz": (5, 15),
    "responses_simulated_tools.jsonl.xz": (5, 14),
    "sharegpt_glaive.json.xz": (300, 211),
    "agentgym_textcraft.json.xz": (60, 173),
    "inspect_browser.json.xz": (1, 4),
    "inspect_retail.eval": (6, 51),
    "otel_genai_openai_agents.json.xz": (1, 5),
    "otel_openinference.json.xz": (1, 4),
    "otel_jaeger.json.xz": (1, 1),
    "otel_otlp_tempo.json.xz": (1, 1),
    "atif_openhands.json.xz": (1, 1),
    "atif_terminus.json.xz": (1, 4),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_have_their_counts(name, data):
    episodes = list(read_transcripts(data / "traces" / name))
    assert (len(episodes), sum(len(e.steps) + e.unasked for e in episodes)) == PUBLIC[name]
    has_orphan = name.startswith(("responses_requests", "atif_terminus"))
    assert sum(episode.unasked for episode in episodes) == has_orphan
    if name.startswith("tau1"):
        assert len({episode.task for episode in episodes}) == 50
        assert sum(episode.reward == 1 for episode in episodes) == 84
        # A dictionary by call id would give some of these another call's result.
        thoughts = [s for each in episodes for s in each.steps if '"name": "think"' in s.action]
        assert [step.observation for step in thoughts] == [""] * 92
