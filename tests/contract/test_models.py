"""What every back end that runs without a GPU promises, through the `Model` protocol alone."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, SMALL_MODEL
from support.llama import served  # noqa: F401
from support.server import Raw, Server, error
from twingym.core import ModelFailure
from twingym.models import Message, Model, ModelConfig, Reply, Request
from twingym.models.backends import open_model
from twingym.models.caller import Caller

TINY_TWIN = ROOT / "envs" / "maze" / "twin"
STORY = "Tell a long story."


def chat_api(model):
    """Return a server's `respond`, which puts a real model behind the chat API."""

    def respond(body):
        messages = tuple(Message(each["role"], each["content"]) for each in body["messages"])
        try:
            reply = model.generate(
                Request(messages, body["temperature"], body["max_tokens"], body.get("seed"))
            )
        except ModelFailure:
            return error(400, "This is past the model's maximum context length.")
        usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        choice = {"message": {"content": reply.text}, "finish_reason": reply.finish}
        return Raw(200, json.dumps({"choices": [choice], "usage": usage}))

    return respond


@pytest.fixture(scope="module")
def tiny_twin():
    return TINY_TWIN


@pytest.fixture(scope="module")
def endpoint():
    server = Server(chat_api(open_model(ModelConfig(TINY_TWIN))))
    yield server.model
    server.stop()


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("transformers")
    return SMALL_MODEL


@pytest.fixture(
    scope="module",
    params=[
        "tiny_twin",
        "endpoint",
        "transformers",
        pytest.param("served", marks=pytest.mark.thorough, id="llama_server"),
    ],
)
def config(request):
    return ModelConfig(request.getfixturevalue(request.param), max_tokens=4)


@pytest.fixture(scope="module")
def model(config):
    return open_model(config)


def ask(model, text=STORY, max_tokens=4, **settings):
    return model.generate(Request((Message("user", text),), max_tokens=max_tokens, **settings))


def test_a_model_has_the_name_that_it_was_opened_by(model, config):
    assert isinstance(model, Model) and model.name == config.name


def test_a_reply_keeps_to_its_limit_and_counts_its_tokens(model):
    reply, longer = ask(model, max_tokens=1), ask(model, f"{STORY} {STORY}", max_tokens=1)
    assert isinstance(reply, Reply) and reply.text
    assert (reply.finish, reply.completion_tokens) == ("length", 1)
    assert 0 < reply.prompt_tokens < longer.prompt_tokens


def test_calls_from_several_threads_get_what_they_would_get_alone(model):
    prompts = [STORY, "Count to ten.", "Name three colours.", STORY]
    with ThreadPoolExecutor(len(prompts)) as pool:
        together = list(pool.map(lambda text: ask(model, text), prompts))
    assert together == [ask(model, text) for text in prompts]


def test_a_seed_decides_the_sample(model):
    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(
            lambda seed: ask(model, temperature=3.0, seed=seed).text, (1, 1, 2)
        )
    assert first == again != other


def test_text_that_utf8_cannot_encode_is_still_answered(model):
    assert ask(model, "a\ud800b", max_tokens=1) == ask(model, "a?b", max_tokens=1)


def test_overflow_is_a_failure_and_never_a_shorter_prompt(model):
    with pytest.raises(ModelFailure) as caught:
        ask(model, "word " * 9000)
    assert caught.value.kind == "context_overflow"


def test_a_caller_reaches_the_same_model_after_pickling(config):
    caller = Caller(config, "simulator")
    copy = pickle.loads(pickle.dumps(caller))
    call = ((Message("user", STORY),), 0, lambda _: True)
    assert copy.describe() == caller.describe() and copy.call(*call) == caller.call(*call)
