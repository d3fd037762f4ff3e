"""What twingym relies on in vLLM, against three real servers that it starts.

See docs/how-to/vllm.md.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import SMALL_MODEL
from support.served import (
    disturb,
    largest_gap,
    living,
    push,
    requests_for,
    sample_all,
    save_small_llama,
    verify,
)
from support.training import records, small_run
from twingym.agents import evaluate
from twingym.core import InputError, ModelFailure
from twingym.models import Message, ModelConfig
from twingym.models.caller import Caller
from twingym.models.protocol import TokenRequest

pytestmark = [
    pytest.mark.vllm,
    pytest.mark.skipif(not os.environ.get("TWINGYM_TEST_VLLM"), reason="set TWINGYM_TEST_VLLM=1"),
]

NAME = f"vllm/{SMALL_MODEL.removeprefix('hf/')}"
QUESTION = "What is the capital of France? Answer in one word."
CLOSE = 0.01  # nats, for any one token in float32; a stale update is ten times as far, or more


def settings(model, context_length=1024, **options):
    options |= {"enforce_eager": True, "max_num_seqs": 16}
    small = {"context_length": context_length, "memory_share": 0.2}
    return {"model": model, **small, "server_options": options}


def open_sampler(config, model, lora_rank, folder=Path("run")):
    from twingym.train.policy.served import ServedSampler
    from twingym.train.policy.weights import Weights

    weights = Weights.load(model, "float32", lora_rank=lora_rank)
    return ServedSampler(ModelConfig(**config), weights, folder), weights


def attach(name, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", server.key)
    return {"model": f"{name}@{server.start()}"}


def check_training(label, updates, **given):
    result = small_run(precision="float32", updates=updates, temperature=0.8, **given)
    metrics = records("run")
    gaps = [each["sampler_gap"] for each in metrics]
    print(f"\nsampler_gap, {label}: {', '.join(f'{gap:.1e}' for gap in gaps)}")
    assert result.complete and len(gaps) == updates and max(gaps) < 1e-4
    assert all(each["gradient_norm"] > 0 and not each["dropped"] for each in metrics)
    assert not Path("run/sampler").exists()


class TestAnAdapterOfSmolLM2:
    @pytest.fixture(scope="class")
    @classmethod
    def policy(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("run")
        sampler, weights = open_sampler(settings(NAME), SMALL_MODEL, 4, folder)
        with contextlib.closing(sampler):
            push(sampler, weights)
            group = sampler._server._process._guard.pid
            assert len(living(group)) > 2
            yield sampler, weights
        assert not living(group) and not list(folder.iterdir())

    @pytest.fixture
    def attached(self, policy, monkeypatch):
        return attach(NAME, policy[0]._server, monkeypatch)

    def test_token_ids_come_back_with_their_end_token(self, policy):
        import torch

        sampler, weights = policy
        (request,) = requests_for(weights, QUESTION, [0], 40)
        sample = sampler.sample(request)
        prompt = torch.tensor([request.prompt], device=weights.device.where)
        own = weights.model.generate(prompt, do_sample=False, max_new_tokens=40)
        assert request.prompt + sample.tokens == tuple(own[0].tolist())
        assert sample.ended and sample.tokens[-1] in weights.end_tokens
        assert "Paris" in weights.chat.decode(sample.tokens)

    def test_log_probabilities_are_those_of_transformers_at_each_temperature(self, policy):
        sampler, weights = policy
        requests = requests_for(weights, "Tell me a story.", [0, 1, 0.5, 1.5], 12)
        samples = sample_all(sampler, requests)
        print(f"\nSmolLM2's largest gap: {(gap := largest_gap(weights, requests, samples)):.1e}")
        assert gap < CLOSE and len({each.tokens for each in samples}) > 1
        assert largest_gap(weights, [requests[3]._replace(temperature=1)], samples[3:]) > 10 * CLOSE
        assert sampler.sample(requests[3]).tokens == samples[3].tokens

    def test_an_update_changes_the_output_even_on_a_cached_prompt(self, policy):
        sampler, weights = policy
        requests = requests_for(weights, "Tell me a story. " * 30, [0], 8)
        before = sample_all(sampler, requests)
        disturb(weights, 0.04)
        with pytest.raises(InputError, match="has other weights"):
            verify(sampler, weights)
        push(sampler, weights)
        verify(sampler, weights)
        after = sample_all(sampler, requests)
        stale, fresh = (largest_gap(weights, requests, each) for each in (before, after))
        print(f"\nAfter an update: {stale:.1e} before the push, {fresh:.1e} after it")
        assert after[0].tokens != before[0].tokens and fresh < CLOSE < stale / 10

    def test_a_chat_role_gets_the_model_without_the_adapter(self, attached):
        judge = Caller(ModelConfig(**attached, max_tokens=40), "judge")
        reply = judge.call((Message("user", QUESTION),), 0).reply
        assert "Paris" in reply.text and reply.prompt_tokens > 10

    def test_it_is_refused_for_all_weights_and_for_another_model(self, attached):
        for model, fix in [
            (SMALL_MODEL, "VLLM_SERVER_DEV_MODE=1"),
            (save_small_llama("other"), "another vocabulary"),
        ]:
            with pytest.raises(InputError, match=fix):
                push(*open_sampler(attached, model, 0))

    def test_a_short_training_run(self, attached):
        check_training(
            "SmolLM2 with LoRA",
            2,
            model=SMALL_MODEL,
            sampler=attached,
            lora_rank=4,
            learning_rate=1e-3,
            kl_weight=0,
            tasks_per_update=1,
            group_size=2,
            tasks=1,
            reply_tokens=8,
            env_options={"max_steps": 1},
        )


class TestAServerOfASmallLlama:
    """It has vLLM's defaults, and so the model's own top-k, top-p and penalty."""

    @pytest.fixture(scope="class")
    @classmethod
    def config(cls, tmp_path_factory):
        from support import nccl_on_cpu

        folder = tmp_path_factory.mktemp("llama")
        shutil.copy(nccl_on_cpu.__file__, folder)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_SERVER_DEV_MODE", "1")
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
            yield settings(
                f"vllm/{save_small_llama(folder / 'small')}",
                4096,  # its tokens are bytes
                dtype="float32",
                generation_config="auto",
                enable_chunked_prefill=False,
                weight_transfer_config={"backend": "nccl"},
                worker_extension_cls="nccl_on_cpu.Worker",
            )

    @pytest.fixture(scope="class")
    @classmethod
    def judge(cls, config):
        return Caller(ModelConfig(**config, max_tokens=8), "judge")

    @pytest.fixture
    def sampler_of(self, config, judge, monkeypatch):
        attached = attach(config["model"], judge._opened.model._endpoint.server, monkeypatch)
        return lambda rank: open_sampler(attached, config["model"].removeprefix("vllm/"), rank)

    def test_two_chat_roles_share_it(self, config, judge, capsys):
        with pytest.raises(ModelFailure, match="context_overflow"):
            judge.call((Message("user", "word " * 2000),), 0)
        agent = config | {"max_tokens": 8}
        result = evaluate("Maze", model=agent, tasks=1, env_options={"max_steps": 1}, out="run")
        assert result.report["usage"]["completion_tokens"] > 0
        assert capsys.readouterr().err.count("Starting vLLM") == 1

    def test_it_is_refused_for_an_adapter_and_for_another_temperature(self, sampler_of):
        with pytest.raises(InputError, match="VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"):
            push(*sampler_of(4))
        sampler, weights = sampler_of(0)
        push(sampler, weights)
        with pytest.raises(InputError, match="before the temperature"):
            sampler.sample(TokenRequest((50,), 1, 0.7, 0))
        with pytest.raises(ModelFailure, match="context_overflow"):
            sampler.sample(TokenRequest((50,) * 4094, 40, 0, 0))

    @pytest.fixture
    def without_nccl(self, judge, monkeypatch):
        """Lends this process the server's vLLM, for its sender."""
        import torch

        from support import nccl_on_cpu

        if torch.cuda.is_available():
            pytest.skip("test_vllm_gpu.py has the real NCCL")
        python = os.environ.get("TWINGYM_VLLM_PYTHON", sys.executable)
        where = "import sysconfig; print(sysconfig.get_path('purelib'))"
        packages = subprocess.check_output([python, "-c", where], text=True).strip()
        monkeypatch.setattr(sys, "path", [*sys.path, packages])
        nccl_on_cpu.install(monkeypatch.setattr)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
        module = "twingym.train.policy.served_weights"
        monkeypatch.setattr(f"{module}.can_use_nccl", lambda _: True)
        monkeypatch.setattr(f"{module}.sender_version", lambda: sys.modules["vllm"].__version__)
        judge._opened.model._endpoint.ask("/collective_rpc", {"method": "use_nccl_on_cpu"})

    @pytest.mark.parametrize("route", ["files", "api"])
    def test_all_weights_arrive_and_its_own_sampling_settings_do_not_apply(
        self, sampler_of, judge, route, request
    ):
        if route == "api":
            request.getfixturevalue("without_nccl")
        judge._opened.model._endpoint.ask("/pause")  # as a run that was killed in a push leaves it
        sampler, weights = sampler_of(0)
        requests, gaps = requests_for(weights, "Hello. " * 50, [0, 1, 1, 1], 30), []
        with contextlib.closing(sampler):
            for version in range(3):
                push(sampler, weights, version)
                verify(sampler, weights)
                assert sampler._transfer.uses_nccl == (route == "api")
                samples = sample_all(sampler, requests)
                gaps.append(largest_gap(weights, requests, samples))
                assert largest_rank(weights, requests[1], samples[1]) > 3
                disturb(weights, 0.03, version)
                assert largest_gap(weights, requests, samples) > 10 * CLOSE
        print(f"\nThe largest gap after three pushes, by {route}: {max(gaps):.1e}")
        assert max(gaps) < CLOSE


def largest_rank(weights, request, sample):
    """How many tokens were likelier than a sampled one, at most. A top-k would bound it."""
    import torch

    ids = torch.tensor([request.prompt + sample.tokens], device=weights.device.where)
    logits = weights.model(ids).logits[0, len(request.prompt) - 1 : -1]
    return int((logits > logits.gather(1, ids[0, len(request.prompt) :, None])).sum(1).max())


def test_a_short_training_run_of_all_weights():
    sampler = settings("vllm/tiny", 4096)
    check_training("tiny", 3, model="tiny", warm_start=40, sampler=sampler, learning_rate=3e-3)
