"""Weights pushed to a vLLM server on a GPU, by each route."""

import contextlib
import importlib.util
import os
from pathlib import Path

import pytest

from support.served import (
    disturb,
    largest_gap,
    push,
    requests_for,
    sample_all,
    save_small_llama,
    verify,
)
from twingym.models import ModelConfig

pytestmark = pytest.mark.gpu

CLOSE = 0.3  # nats, for any one token in bfloat16


@pytest.mark.parametrize("route", ["adapter", "files", "nccl"])
def test_the_server_follows_the_trainers_weights(route):
    has_package = importlib.util.find_spec("vllm")
    if not has_package and (route == "nccl" or not os.environ.get("TWINGYM_VLLM_PYTHON")):
        pytest.skip("pip install vllm")
    import torch

    from twingym.train.policy.served import ServedSampler
    from twingym.train.policy.weights import Weights

    index = int(route == "nccl")  # the trainer is on the first GPU
    if torch.cuda.device_count() <= index:
        pytest.skip(f"needs {index + 1} CUDA devices")
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")[index]
    weights = Weights.load(save_small_llama("small"), lora_rank=8 * (route == "adapter"))
    config = ModelConfig("vllm/small", gpus=gpu, context_length=1024, memory_share=0.2)
    requests = requests_for(weights, "Hello. " * 50, [0, 1, 0.7, 1.5] * 4, 60)
    with contextlib.closing(ServedSampler(config, weights, Path("run"))) as sampler:
        for version in range(3):
            push(sampler, weights, version)
            verify(sampler, weights)
            assert sampler._transfer.uses_nccl == (route == "nccl")
            samples = sample_all(sampler, requests)
            assert largest_gap(weights, requests, samples) < CLOSE
            disturb(weights, 0.03, version)
            assert largest_gap(weights, requests, samples) > CLOSE
