"""The in-process back end, against transformers' own generation."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SMALL_MODEL
from twingym.core import InputError
from twingym.models import Message, ModelConfig, Request
from twingym.models.backends import open_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SHAPE = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
ATTENTION = SHAPE | {"intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}


def greedy(model, prompt, limit):
    tokens = list(prompt)
    with torch.inference_mode():
        for _ in range(limit):
            tokens.append(
                int(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax())
            )
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    ("config", "batches"),
    [
        (lambda: transformers.LlamaConfig(**ATTENTION), True),
        (lambda: transformers.MistralConfig(**ATTENTION, sliding_window=8), True),
        (lambda: transformers.GPT2Config(**SHAPE, n_head=4, bos_token_id=0, eos_token_id=0), True),
        (lambda: transformers.MambaConfig(**SHAPE), False),
    ],
    ids=["llama", "sliding window", "absolute positions", "recurrent"],
)
def test_rows_that_join_and_leave_get_what_they_would_get_alone(monkeypatch, config, batches):
    from twingym.models.batching import Batcher, Job

    monkeypatch.setattr("twingym.models.attention._SLACK", 4)  # so that the cache must grow
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config()).double().eval()
    batcher, shared = Batcher(model, end_tokens=set()), list(range(1, 12))
    cases = [(shared + [20 + n] * (3 * n % 17 + 1), 3 + 5 * n % 14) for n in range(10)]

    def generate(case):
        time.sleep(0.002 * (len(case[0]) % 3))
        return batcher.generate(Job(*case, 0.0, 1.0, 0, lambda _: False))[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(generate, cases)) == [greedy(model, *case) for case in cases]
    assert (batcher.largest_batch > 1, batcher.reused_tokens >= 9 * len(shared)) == (
        batches,
        batches,
    )


@pytest.fixture(scope="module")
def small():
    return open_model(ModelConfig(SMALL_MODEL))


def ask(model, text, **settings):
    return model.generate(Request((Message("user", text),), **settings))


def test_a_real_model_answers_and_is_shared(small):
    reply = ask(small, "What is the capital of France?", max_tokens=30)
    assert "Paris" in reply.text and reply.finish == "stop" and "<|" not in reply.text
    assert reply.prompt_tokens > 20 and 3 < reply.completion_tokens < 30
    assert open_model(ModelConfig(SMALL_MODEL, temperature=1)) is small


def test_a_reply_ends_once_it_is_enough(small):
    assert (
        ask(small, "Tell a long story.", is_enough=lambda text: len(text) > 5).completion_tokens
        == 16
    )


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        open_model(ModelConfig(tmp_path))
