"""Runs a command in a network namespace that has only loopback.

Ray asks cloud metadata addresses about its machine as it starts, so it is never started elsewhere.
"""

import fcntl
import functools
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

_UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
_SET_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP


@functools.cache
def is_possible():
    found = shutil.which("unshare")
    return bool(found) and not subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode


def is_inside():
    """Some kernels put unconfigured tunnels in every namespace, so what counts is the routes."""
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    routes += Path("/proc/self/net/ipv6_route").read_text().splitlines()
    has_no_probe = (Path.home() / "ray_bootstrap_config.yaml").exists()
    return has_no_probe and all("lo" in route.split() for route in routes)


def run(command, home, **options):
    """`home` is an empty folder. The file that is put in it turns Ray's probe off."""
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "PYTEST_")) and not name.lower().endswith("_proxy")
    }
    variables |= {
        "HOME": str(home),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "HF_HUB_OFFLINE": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    inside = [*_UNSHARE, sys.executable, "-P", __file__, *map(str, command)]
    return subprocess.run(inside, env=variables, text=True, **options)


def run_tests(path, home, *flags):
    """pytest, on a file that it does not collect by itself."""
    command = [sys.executable, "-m", "pytest", path, "-n0", "-q", "--show-capture=no", *flags]
    done = run(command, home, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=900)
    assert done.returncode == 0 and " skipped" not in done.stdout, done.stdout[-20_000:]


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
    assert is_inside()
    os.execvp(sys.argv[1], sys.argv[1:])
