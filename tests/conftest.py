import gc
import importlib.util
import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from support import needs
from support.server import Server

# Tests run in several processes, and torch's threads would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")

DATA = Path(os.environ.get("TWINGYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_collection_finish():
    """Every full garbage collection would otherwise walk all that torch and the tests import."""
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, tmp_path_factory):
    """No test sees the developer's data or keys, or writes into the checkout."""
    for name in ("ALFWORLD_DATA", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TWINGYM_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def downloaded(request, isolated):
    """A test that has BFCLMultiTurn among its parameters finds that benchmark's wheel."""
    if "BFCLMultiTurn" in request.node.name:
        from support.bfcl import put_wheel_in_cache

        put_wheel_in_cache()


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("set TWINGYM_TEST_DATA to the folder of public benchmark data")
    return DATA


@pytest.fixture(scope="session")
def games(data):
    return data / "alfworld" / "games.tar.xz"


@pytest.fixture(scope="session")
def official():
    needs(importlib.util.find_spec("alfworld"), 'pip install ".[official]"')


@pytest.fixture
def serve():
    """Start loopback chat servers: `serve(respond)`."""
    servers = []

    def start(respond):
        servers.append(Server(respond))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("twingym.models.endpoint.FIRST_PAUSE", 0.001)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and the commands that tests start would too."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
