"""A small real model behind llama-server."""

import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from support import ROOT, SMALL_MODEL, needs


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    program = needs(shutil.which("llama-server"), "install llama.cpp")
    weights = tmp_path_factory.mktemp("llama") / "small.gguf"
    convert = [
        sys.executable,
        ROOT / "examples" / "to_gguf.py",
        SMALL_MODEL.removeprefix("hf/"),
        weights,
    ]
    subprocess.run(convert, check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
        "-np",
        "1",
        "-t",
        "1",
        "--jinja",
    ]
    flags += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]  # conda's build is slow at 16-bit floats
    server = subprocess.Popen(
        [program, "-m", weights, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        for _ in range(120):
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(0.5)
        yield f"openai/small@http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
