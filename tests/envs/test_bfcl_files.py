"""Where BFCLMultiTurn finds its code and tasks, and what it refuses to run."""

import functools
import json
import shutil
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gymnasium as gym
import pytest

from support.bfcl import call, open_env, play, put_wheel_in_cache, wheel
from twingym.agents import run_episode
from twingym.cli.main import main
from twingym.core import InputError
from twingym.envs import downloads
from twingym.envs.bfcl import wheel as release

ID = "twingym/BFCLMultiTurn-v0"
MATH = release.SOURCE.format("math_api")
PLANTED = b"\nopen('ran', 'w')\n"

OWN = {
    "id": "notes",
    "question": [[{"role": "user", "content": "Make a folder named plans."}]],
    "initial_config": {
        "GorillaFileSystem": {"root": {"home": {"type": "directory", "contents": {}}}}
    },
    "involved_classes": ["GorillaFileSystem"],
    "ground_truth": [["mkdir('plans')"]],
}


@pytest.fixture
def not_installed(monkeypatch):
    monkeypatch.setattr(release, "_installed", lambda: None)


def own_tasks(*records):
    put_wheel_in_cache()
    Path("own.jsonl").write_text("\n".join(map(json.dumps, records)))
    return gym.make(ID, data="own.jsonl")


def test_without_the_wheel_it_is_listed_and_playing_says_what_to_run(not_installed, capsys):
    assert main(["list", "bfclmultiturn"]) == 0 and not release.is_present()
    assert len(capsys.readouterr().out.split()) == 320
    with pytest.raises(InputError, match="twingym data BFCLMultiTurn"):
        gym.make(ID).reset()
    for command in ("check --simulator=native", "eval --agent=expert", "play"):
        assert main([*command.split(), "BFCLMultiTurn"]) == 2
        assert "twingym data BFCLMultiTurn" in " ".join(capsys.readouterr().err.split())


def test_after_twingym_data_it_plays_with_no_setting(not_installed):
    Path("mirror/bfclmultiturn/wheel").mkdir(parents=True)
    shutil.copy(wheel(), "mirror/bfclmultiturn/wheel")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path("mirror").absolute())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirror = f"--mirror=http://127.0.0.1:{server.server_port}"
        assert main(["data", "bfclmultiturn", mirror]) == 0
        server.shutdown()
    (listed,) = downloads.data_sets("BFCLMultiTurn")
    assert listed.status() == "present" and listed.files[0].sha256 == release.WHEEL_HASH
    hashes = set()
    for data in (None, listed.data, listed.folder):
        env = gym.make(ID, data=data)
        assert run_episode(env, "expert", seed=1).episode.success
        hashes.add(env.unwrapped.benchmark.provenance(None))
    assert len(hashes) == 1


def test_code_in_a_wheel_with_another_hash_never_runs(not_installed):
    with zipfile.ZipFile(wheel()) as real, zipfile.ZipFile(release.WHEEL, "w") as changed:
        for name in real.namelist():
            if "multi_turn" in name or name == release.PROMPTS:
                changed.writestr(name, real.read(name) + PLANTED * (name == MATH))
    for data in (release.WHEEL, "."):
        with pytest.raises(InputError, match="hash differs"):
            gym.make(ID, data=data)
    shutil.unpack_archive(release.WHEEL, "unpacked", "zip")
    with pytest.raises(InputError, match="twingym data"):
        gym.make(ID, data="unpacked")  # it holds tasks, but the code must come from elsewhere
    assert not Path("ran").exists()


def test_an_installed_copy_serves_only_if_its_files_are_the_releases(monkeypatch):
    shutil.unpack_archive(wheel(), "site", "zip")
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert release.release_files() == release.release_files(wheel())
    Path("site", MATH).write_bytes(Path("site", MATH).read_bytes() + PLANTED)
    with pytest.raises(InputError, match="twingym data"):
        release.release_files()


@pytest.mark.slow
def test_the_official_files_without_the_code_give_the_same_tasks(data):
    put_wheel_in_cache()
    read = gym.make(ID, data=data / "tools" / "bfcl_multi_turn.tar.xz").unwrapped.benchmark
    pinned = open_env().benchmark
    assert all(read.tasks(split) == pinned.tasks(split) for split in ("train", "test", "all"))
    for task in read.tasks("all"):
        assert read.start(task).state.task == pinned.start(task).state.task


def test_ones_own_task_is_played_even_if_its_reference_meets_an_error():
    twice = OWN | {"id": "twice", "ground_truth": [["mkdir('plans')", "mkdir(dir_name='plans')"]]}
    env = own_tasks(OWN, twice).unwrapped
    assert env.tasks == ("notes", "twice")
    assert play(env, "notes", call("mkdir", dir_name="plans"), "Made.")[-1][1] == 1
    play(env, "twice", call("ls"))
    assert [env.step(env.expert_action())[1] for _ in range(3)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ground_truth": [["mkdir(open('ran', 'w').name)"]]}, "not a literal"),
        ({"ground_truth": [["open('ran', 'w')"]]}, "no such tool"),
        ({"ground_truth": [["mkdir('a').keys()"]]}, "not a call"),
        ({"ground_truth": [["mkdir('a', 'b')"]]}, "do not fit"),
        ({"ground_truth": [["mkdir(**{'dir_name': 'a'})"]]}, "do not fit"),
        ({"ground_truth": [["ls()"], ["ls()"]]}, "answers 2 turns"),
        ({"ground_truth": [[]]}, "1 to 200 calls"),
        ({"ground_truth": None}, "no answer"),
        ({"involved_classes": ["WebSearchAPI"]}, "involved_classes"),
        ({"initial_config": {"GorillaFileSystem": {"root": 3}}}, "fails to load"),
        ({"initial_config": {"GorillaFileSystem": {"x": "x" * 300_000}}}, "over 200000"),
        ({"missed_function": {"4": ["ls"]}}, "missed_function"),
        ({"question": [[]]}, "no request"),
        ({"question": ["Hello"]}, "a list for each turn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named_with_its_cause(change, cause):
    with pytest.raises(InputError, match=rf"own\.jsonl, record 1.*{cause}"):
        own_tasks(OWN | change)
    assert not Path("ran").exists()
