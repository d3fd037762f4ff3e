import subprocess
import sys

import pytest

from support import ROOT
from support.training import records


@pytest.mark.slow
def test_the_whole_journey_runs_in_small():
    script = [sys.executable, ROOT / "examples" / "journey.py", "run", "--quick"]
    native, bundled, *headlines = subprocess.check_output(script, text=True).splitlines()
    assert native.removeprefix("native") == bundled.removeprefix("bundled")
    assert len(headlines) == 4 and "The twin was fitted on" in headlines[1]
    assert {each["role"] for each in records("run/agent", "calls")} == {"simulator"}
    assert len(records("run/eval", "episodes")) == 2
