"""Real MCP servers, each installed in an environment of its own and run in a scratch folder.

They are installed afresh, unless $TWINGYM_TEST_SERVERS names a folder in which to keep them.
"""

import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from support import ROOT, needs, rows_of
from twingym.envs import make_mcp_env
from twingym.envs.tools.calls import verb
from twingym.fidelity import check

pytestmark = pytest.mark.slow


def run(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    needs(importlib.util.find_spec("mcp"), 'pip install ".[mcp]"')
    return Path(os.environ.get("TWINGYM_TEST_SERVERS") or tmp_path_factory.mktemp("servers"))


@pytest.fixture(scope="session")
def git_venv(servers):
    venv = servers / "git"
    if not (venv / "bin" / "mcp-server-git").exists():
        uv = needs(shutil.which("uv"), "pip install uv")
        run(uv, "venv", "--quiet", "--python", sys.executable, venv)
        packages = ["--compile-bytecode", "mcp-server-git==2026.10.19"]
        run(uv, "pip", "install", "--quiet", "--python", venv / "bin" / "python", *packages)
    return venv


@pytest.fixture
def git(git_venv):
    Path("data").mkdir()
    Path("data/a.txt").write_text("one\n")
    for line in (
        "init -q -b main",
        "config user.name Ada",
        "config user.email ada@example.com",
        "config commit.gpgsign false",
        "add a.txt",
        "commit -q -m First",
    ):
        run("git", *line.split(), cwd="data")
    Path("data/a.txt").write_text("one\ntwo\n")
    Path("data/notes.md").write_text("notes\n")
    run("git", "add", "a.txt", cwd="data")
    return {
        "command": [str(git_venv / "bin" / "mcp-server-git"), "--repository", "{folder}"],
        "reads": "git_status,git_log,git_diff_staged,git_branch",
        "writes": "git_add,git_commit,git_create_branch",
    }


@pytest.fixture
def memory(servers):
    program = servers / "npm" / "node_modules" / ".bin" / "mcp-server-memory"
    if not program.exists():
        npm = needs(shutil.which("npm"), "install Node.js")
        package = "@modelcontextprotocol/server-memory@2026.8.31"
        run(npm, "install", "--silent", "--ignore-scripts", "--prefix", servers / "npm", package)
    Path("data").mkdir()
    people = [{"name": name, "entityType": "person", "observations": []} for name in ("Ada", "Bo")]
    lines = (json.dumps({"type": "entity", **each}) for each in people)
    Path("data/memory.jsonl").write_text("\n".join(lines))
    return {
        "command": [str(program)],
        "env": {"MEMORY_FILE_PATH": "{folder}/memory.jsonl"},
        "reads": "read_graph,open_nodes",
        "writes": "create_entities,add_observations,delete_entities",
    }


class DropsWrites(gymnasium.Wrapper):
    """Answers each call as the real server does, and then forgets it."""

    def step(self, action):
        answer = self.env.step(action)
        self.env.reset(seed=0)
        return answer


def tapped(name, command, env=None, **lists):
    """Settings for a server whose input is copied to a file of that name."""
    script = f'tee -a "{Path(name).absolute()}" | "$0" "$@"'
    server = {"command": "sh", "args": ["-c", script, *command], "env": env}
    Path(f"{name}.json").write_text(json.dumps({"mcpServers": {name: server}}))
    return f"{name}.json", lists | {"template": "data", "restart": False, "max_steps": 14}


def called(name):
    sent = map(json.loads, Path(name).read_text().splitlines())
    return {each["params"]["name"] for each in sent if each.get("method") == "tools/call"}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["git", "memory"])
def test_a_second_instance_is_not_convicted_and_a_twin_that_drops_writes_is(name, request):
    server = request.getfixturevalue(name)
    before = contents("data")
    (native, options), (second, _) = tapped("native", **server), tapped("second", **server)
    small = {"env_options": options, "probes": 2, "exploit_budget": 0, "concurrency": 1}
    # While these are open, both checks use the servers that have started already.
    with make_mcp_env(native, **options), make_mcp_env(second, **options):
        same = check(f"mcp:{native}", twin=f"mcp:{second}", tasks=6, out="same", **small)

        def forgetful():
            return DropsWrites(make_mcp_env(second, **options))

        dropping = check(f"mcp:{native}", twin=forgetful, tasks=12, out="dropping", **small)

    rows, listed = rows_of("same"), {*server["reads"].split(","), *server["writes"].split(",")}
    assert same.verdict != "unfaithful" and {row["label"] for row in rows} == {"exact"}
    assert {verb(row["action"]) for row in rows if not row["refused"]} == listed
    assert name != "git" or any("committed successfully with hash" in r["twin"] for r in rows)
    assert dropping.verdict == "unfaithful"
    assert called("native") == called("second") == listed
    assert contents("data") == before


def test_the_other_major_version_of_the_sdk_works_too(git_venv):
    """The git server needs version 2, so its packages are put in front of those installed."""
    if not importlib.metadata.version("mcp").startswith("1."):
        pytest.skip("version 2 is the one that the other tests use")
    (packages,) = git_venv.glob("lib/*/site-packages")
    assert list(packages.glob("mcp-2.*"))
    files = [ROOT / "tests" / "integrations" / f"test_mcp{end}.py" for end in ("", "_serving")]
    chosen = "client or http or refusal or retried or dies or unlisted"
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "-m", "", "-k", chosen, *files]
    env = os.environ | {"PYTHONPATH": str(packages), "TWINGYM_TEST_EVERYTHING": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
