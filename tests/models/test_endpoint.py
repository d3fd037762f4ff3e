import socket
import time

import pytest

from support.server import Raw, completion, error
from twingym.core import InputError, ModelFailure, Stopped
from twingym.models import Message, ModelConfig
from twingym.models.backends import open_endpoint
from twingym.models.cache import ResponseCache
from twingym.models.caller import Caller

pytestmark = pytest.mark.usefixtures("quick_retries")

HELLO = (Message("user", "hello"),)


def ask(model, seed=0, cache=None, **settings):
    return Caller(ModelConfig(model, **settings), "simulator", cache).call(HELLO, seed).reply


def in_turn(*replies):
    waiting = list(replies)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def test_settings_and_the_roles_key_reach_the_server(serve, monkeypatch):
    server = serve(lambda _: "hi")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MY_KEY", "secret")
    reply = ask(
        "openai/org/name",
        7,
        temperature=0.5,
        max_tokens=9,
        key_variable="MY_KEY",
        extra={"top_k": 3},
    )
    assert (reply.text, reply.prompt_tokens, reply.completion_tokens) == ("hi", 100, 10)
    messages = [{"role": "user", "content": "hello"}]
    fields = {"model": "org/name", "temperature": 0.5, "max_tokens": 9, "seed": 7, "top_k": 3}
    assert server.requests == [fields | {"messages": messages}] and server.keys == ["Bearer secret"]


@pytest.mark.parametrize(
    "reply",
    [
        completion("answer", reasoning="hmm"),
        completion("answer", reasoning_content="hmm"),
        completion("<think>hmm</think>\nanswer"),
        completion("hmm\n</think>answer"),
    ],
)
def test_reasoning_is_kept_apart(serve, reply):
    answer = ask(serve(lambda _: reply).model)
    assert (answer.text, answer.reasoning) == ("answer", "hmm")


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "slow down"),
        error(500, "oops"),
        None,
        Raw(200, '{"choices": [{"mess'),
        Raw(200, '{"choices": []}'),
        Raw(200, "<html>gateway</html>"),
        completion(None),
        completion("par", "abort"),
    ],
)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_a_failure(serve, fault):
    assert ask(serve(in_turn(fault, fault, "hi")).model).text == "hi"
    server = serve(lambda _: fault)
    with pytest.raises(ModelFailure, match="outage"):
        ask(server.model)
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    "fault", [completion(None, "content_filter"), error(400, "against our content policy")]
)
def test_a_content_filter_gets_four_attempts(serve, fault):
    assert ask(serve(in_turn(fault, fault, fault, "hi")).model).text == "hi"
    server = serve(lambda _: fault)
    with pytest.raises(ModelFailure, match="filtered"):
        ask(server.model)
    assert len(server.requests) == 4


def test_other_faults_do_not_use_up_a_timeouts_attempts(serve):
    waiting = [lambda: error(500, "oops")] * 5 + [lambda: time.sleep(0.7)]
    server = serve(lambda _: waiting.pop(0)() if waiting else "hi")
    assert ask(server.model, timeout=0.5).text == "hi"


def test_a_reply_that_trickles_or_floods_is_cut_short(serve, monkeypatch):
    def endless(part, pause):
        while True:
            yield part
            time.sleep(pause)

    with pytest.raises(ModelFailure, match="timeout"):
        ask(serve(lambda _: Raw(200, endless(" ", 0.005))).model, timeout=0.1)
    monkeypatch.setattr("twingym.models.transport.REPLY_LIMIT", 2**20)
    with pytest.raises(ModelFailure, match="over 1 MB"):
        ask(serve(lambda _: Raw(200, endless(" " * 2**18, 0))).model)


def test_a_negative_token_count_pays_nothing_into_the_budget(serve):
    reply = Raw(200, completion("hi").body.replace("100", "-100"))
    assert ask(serve(lambda _: reply).model).prompt_tokens == 0


def test_a_short_key_is_hidden_in_errors_but_changes_no_reply(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "t")
    assert ask(serve(lambda _: "a t b").model).text == "a t b"
    with pytest.raises(ModelFailure, match=r"context_overflow.* key <key>"):
        ask(serve(lambda _: error(400, "Past the context length for key t")).model)


def test_retry_after_is_honoured_unless_it_is_very_long(serve, monkeypatch):
    pauses = []
    monkeypatch.setattr("twingym.models.endpoint.time.sleep", pauses.append)
    ask(serve(in_turn(error(429, "wait", ("Retry-After", "17")), "hi")).model)
    assert max(pauses) == 17
    with pytest.raises(Stopped, match="pause"):
        ask(
            serve(
                lambda _: error(429, "wait", ("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"))
            ).model
        )


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (
            error(401, "Incorrect key sk-SECRET"),
            InputError,
            r"rejected the key in \$OPENAI_API_KEY",
        ),
        (error(404, "no such thing"), InputError, "does not serve the model 'scripted'"),
        (error(429, "insufficient_quota"), Stopped, "out of credit"),
        (error(400, "This model's maximum context length is 9"), ModelFailure, "context_overflow"),
        (
            error(400, "request exceeds the available context size"),
            ModelFailure,
            "context_overflow",
        ),
    ],
)
def test_a_final_error_names_its_cause_after_one_request(serve, monkeypatch, reply, kind, cause):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET")
    server = serve(lambda _: reply)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(kind, match=cause) as caught:
        ask(server.model)
    assert len(server.requests) == 1 and "SECRET" not in str(caught.value)


@pytest.mark.parametrize("listening", [False, True])
def test_a_dead_endpoint_is_found_before_any_call_waits_on_it(monkeypatch, listening):
    monkeypatch.setattr("twingym.models.endpoint.GREETING_TIMEOUT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        with pytest.raises(InputError, match=r"Cannot reach http://127\.0\.0\.1"):
            ask(f"openai/x@http://user:pw@127.0.0.1:{silent.getsockname()[1]}/v1")


def test_a_hung_call_is_a_timeout(serve):
    with pytest.raises(ModelFailure, match="timeout"):
        ask(serve(lambda _: time.sleep(0.3)).model, timeout=0.05)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("openai/gpt-5.5", r"needs a key. Set \$OPENAI_API_KEY"),
        ("gpt-5.5", "Name it as openai/NAME"),
        ("openai/x@localhost:8000", "should look like"),
        ("vllm/x", "vllm serve"),
    ],
)
def test_a_wrong_name_is_refused_before_any_request(model, cause):
    with pytest.raises(InputError, match=cause):
        ask(model)


def test_a_server_that_wants_the_newer_limit_field_gets_it(serve):
    complaint = error(400, "Unsupported parameter. Use 'max_completion_tokens' instead.")
    server = serve(lambda body: complaint if "max_tokens" in body else "hi")
    assert ask(server.model).text == "hi" and server.requests[1]["max_completion_tokens"] == 1024


def test_a_cut_off_reply_gets_more_room_unless_the_user_set_the_limit(serve):
    server = serve(
        lambda body: "done" if body["max_tokens"] > 2000 else completion("<think>so", "length")
    )
    assert ask(server.model).text == "done"
    with pytest.raises(ModelFailure, match="cut_off"):
        ask(server.model, max_tokens=10)
    assert [body["max_tokens"] for body in server.requests] == [1024, 4096, 10]


def test_the_cache_keeps_samples_and_servers_apart(serve, tmp_path):
    first, second = serve(lambda body: f"seed {body.get('seed')}"), serve(lambda _: "other")
    cache = ResponseCache(tmp_path)
    for _ in range(2):
        greedy = {ask(first.model, seed, cache).text for seed in (1, 2)}
        sampled = {ask(first.model, seed, cache, temperature=1).text for seed in (1, 2)}
        assert (greedy, sampled) == ({"seed None"}, {"seed 1", "seed 2"})
    assert len(first.requests) == 3 and ask(second.model, 1, cache).text == "other"


def test_an_addresss_login_and_query_reach_its_server_and_no_cookie_goes_back(serve):
    server = serve(lambda _: completion("hi")._replace(headers=(("Set-Cookie", "replica=1"),)))
    address = server.url.replace("://", "://user:pw@") + "?api-version=1"
    caller = Caller(ModelConfig(f"openai/x@{address}", temperature=1), "simulator")
    assert [caller.call(HELLO, seed).reply.text for seed in (1, 2)] == ["hi", "hi"]
    assert server.keys == ["Basic dXNlcjpwdw=="] * 2 and "Cookie" not in server.headers[1]
    assert server.paths == ["/v1/chat/completions?api-version=1"] * 2
    open_endpoint(caller.config).send("/info?form=json", {})
    assert server.paths[-1] == "/info?api-version=1&form=json"


def test_custom_headers_go_to_the_provider_alone(serve, monkeypatch):
    provider, other = serve(lambda _: "hi"), serve(lambda _: "hi")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\nauthorization: Token t")
    assert ask(provider.model).text == ask(other.model).text == "hi"
    assert (provider.headers[0]["X-Team"], provider.keys) == ("a:b", ["Token t"])
    assert (other.headers[0]["X-Team"], other.keys) == (None, ["Bearer none"])
