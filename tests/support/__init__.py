import json
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TWINGYM = [sys.executable, "-m", "twingym"]
SMALL_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"

# For checks that are about the three protocols alone.
NO_EXTRAS = {"probes": 0, "exploit_budget": 0}


def needs(found, remedy):
    """Skip for want of a tool, except where the whole suite is meant to run."""
    if not found:
        (pytest.fail if os.environ.get("TWINGYM_TEST_EVERYTHING") else pytest.skip)(remedy)
    return found


def example(page, word, **stand_ins):
    """The page's code block that holds `word`, with each stand-in's pair of texts swapped."""
    blocks = (ROOT / "docs" / page).read_text("utf-8").split("```")[1::2]
    code = next(block for block in blocks if word in block).partition("\n")[2]
    for old, new in stand_ins.values():
        assert old in code
        code = code.replace(old, str(new))
    return code


def rows_of(folder, protocol=None):
    rows = map(json.loads, Path(folder, "steps.jsonl").read_text().splitlines())
    return [row for row in rows if protocol in (None, row["protocol"])]


def findings_of(folder):
    """The report without what may differ between equal runs."""
    report = json.loads(Path(folder, "report.json").read_text())
    del report["usage"]
    return report
