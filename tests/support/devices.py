"""Parameters with which one test runs on the CPU and, under the marker `gpu`, on CUDA."""

import pytest

from support.marks import slow

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
ON_ONE = ["cpu", CUDA]
ON_TWO = [slow("cpu"), CUDA]


@pytest.fixture(autouse=True)
def chosen_device(request, monkeypatch):
    """A test without a `device` parameter is on the CPU, even where there is a GPU."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    if parameters.get("device") != "cuda":
        monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
        return
    import torch

    needed = getattr(request.module, "GPUS_NEEDED", 1)
    if torch.cuda.device_count() < needed:
        pytest.skip("needs CUDA" if needed == 1 else f"needs {needed} CUDA devices")
