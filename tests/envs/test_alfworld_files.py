import io
import json
import tarfile
import zipfile

import gymnasium as gym
import pytest

from twingym.core import InputError

ID = "twingym/ALFWorld-v0"
TASK = "pick_and_place_simple-A-None-B-1/trial_1"
MEMBER = f"json_2.1.1/valid_unseen/{TASK}/game.tw-pddl"


@pytest.fixture(scope="module")
def game(games):
    with tarfile.open(games) as archive:
        return json.load(archive.extractfile(next(m for m in archive if m.isfile())))


def save(folder, content, member=MEMBER):
    path = folder / member
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, raw in members.items():
                archive.writestr(name, raw)
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, raw in members.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(raw)
                archive.addfile(entry, io.BytesIO(raw))
    return path


def opening(data, **settings):
    env = gym.make(ID, data=data, **settings)
    assert env.unwrapped.tasks == (TASK,)
    return env.reset()


def test_a_game_reads_alike_from_anywhere(tmp_path, game, monkeypatch):
    file = save(tmp_path / "folder", game)
    members = {MEMBER: file.read_bytes(), f"__MACOSX/{MEMBER}": b"junk"}
    archives = [pack(tmp_path / name, members) for name in ("a.zip", "a.tar", "a.tar.gz")]
    expected = opening(tmp_path / "folder")
    assert all(opening(source) == expected for source in (*archives, file, *file.parents[:3]))
    monkeypatch.setenv("ALFWORLD_DATA", str(archives[0]))
    assert opening(None) == expected
    assert len(gym.make(ID, data="generated").unwrapped.tasks) == 300


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_game_saved_on_windows_reads_alike(tmp_path, game, encoding):
    texts = {key: value.replace("\n", "\r\n") for key, value in game.items() if key != "solvable"}
    save(tmp_path / "clean", game)
    save(tmp_path / "saved", json.dumps(texts, indent=2).replace("\n", "\r\n").encode(encoding))
    assert opening(tmp_path / "saved") == opening(tmp_path / "clean")


def test_games_that_upstream_skips_are_skipped(tmp_path, game):
    save(tmp_path, game)
    save(tmp_path, game | {"solvable": False}, MEMBER.replace("trial_1", "trial_2"))
    for kind in ("with_movable_recep", "simple-AppleSliced"):
        save(tmp_path, game, MEMBER.replace("simple", kind))
    assert gym.make(ID, data=tmp_path).unwrapped.tasks == (TASK,)


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("grammar", "You close the", "You slam the"),
        ("grammar", "You close the", "You  close the"),
        ("grammar", "put {o} in/on {r}", "move {o} to {r}"),
        ("grammar", "Your task is to: ", "Your task is to: #intro# "),
        ("pddl_domain", "(not (holdsAny ?a))  ; agent", "; agent"),
        ("pddl_problem", "(:init", "(:init (holdsAny agent1)"),
        ("pddl_problem", "(:init", "(:init (not (holdsAny agent1))"),
        ("pddl_problem", "(exists", "(forall"),
    ],
)
def test_unknown_rules_are_refused_with_a_pointer(tmp_path, game, key, old, new):
    assert old in game[key]
    save(tmp_path, game | {key: game[key].replace(old, new)})
    with pytest.raises(InputError, match=r'trial_1.*engine="official"'):
        opening(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"grammar": "x', "not valid JSON"),
        (b"[]", "no text under 'pddl_domain'"),
        (b"\x00\x01\x02\x00\x00\x00\xff", "not a text file"),
        (b"[" * 100_000, "nested more than 100 levels"),
        (b" " * 5_000_000, "limit of 4 MB"),
    ],
    ids=range(5),
)
def test_a_broken_game_is_named(tmp_path, content, cause):
    save(tmp_path, content)
    with pytest.raises(InputError, match=rf"game\.tw-pddl.*{cause}"):
        opening(tmp_path)


@pytest.mark.parametrize("archive", ["a.zip", "a.tar"])
@pytest.mark.parametrize("member", ["../out/game.tw-pddl", "/out/x", "a\\..\\..\\x", "C:/x"])
def test_no_member_may_leave_the_archive(tmp_path, archive, member):
    with pytest.raises(InputError, match="points outside"):
        opening(pack(tmp_path / archive, {MEMBER: b"{}", member: b"{}"}))
    assert [path.name for path in tmp_path.iterdir()] == [archive]


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        entry = tarfile.TarInfo(MEMBER)
        entry.type, entry.linkname = tarfile.SYMTYPE, "elsewhere"
        archive.addfile(entry)
    with pytest.raises(InputError, match="is a link"):
        opening(tmp_path / "a.tar")


@pytest.mark.parametrize(("archive", "length"), [("a.zip", 90), ("a.tar.gz", 90), ("a.tar", 1024)])
def test_a_cut_off_archive_is_not_taken_for_a_smaller_one(tmp_path, archive, length):
    path = pack(tmp_path / archive, {MEMBER: b"{}", MEMBER.replace("_1/", "_2/"): b"{}"})
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole zip or tar"):
        opening(path)


def test_missing_empty_and_ambiguous_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        opening(tmp_path / "nope")
    with pytest.raises(InputError, match="holds no"):
        opening(tmp_path)
    save(tmp_path / "old", b"{}")
    save(tmp_path / "new", b"[]")
    with pytest.raises(InputError, match="Two different games"):
        opening(tmp_path)
