"""verl pins an older transformers than the other tests use, so it needs its own environment."""

import importlib.util

import pytest

from support import ROOT, SMALL_MODEL, loopback_only


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("verl"), reason='pip install ".[verl]"')
def test_the_agent_loop_in_verls_own_worker(tmp_path):
    from huggingface_hub import snapshot_download

    if not loopback_only.is_possible():
        pytest.skip("verl imports Ray, which is tested only where `unshare -n` works")
    snapshot_download(SMALL_MODEL.removeprefix("hf/"), allow_patterns="*.json")
    loopback_only.run_tests(ROOT / "tests" / "isolated" / "in_verl.py", tmp_path)
