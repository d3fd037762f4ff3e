"""Hosted servers' refusals and odd replies, in wordings that the code has no table for too."""

import json
import re
import socket
import threading
import time

import gymnasium as gym
import pytest

from support import NO_EXTRAS, findings_of
from support.models import maze_server
from support.server import Raw, completion, error
from twingym.agents import evaluate, run_episode
from twingym.core import InputError, ModelFailure, Stopped
from twingym.fidelity import check
from twingym.models import Message, ModelConfig
from twingym.models.cache import ResponseCache
from twingym.models.caller import Caller

pytestmark = pytest.mark.usefixtures("quick_retries")

HELLO = (Message("user", "hello"),)


def caller(server, cache=None, **settings):
    return Caller(ModelConfig(server.model, **settings), "simulator", cache)


def raw(body, status=200):
    return Raw(status, json.dumps(body))


def with_usage(text, **usage):
    return raw(json.loads(completion(text).body) | {"usage": usage})


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Unsupported value: 'FIELD' does not support that with this model."),
        error(400, "`FIELD` is deprecated for this model."),
        raw({"detail": [{"loc": ["body", "FIELD"], "msg": "Extra inputs not permitted"}]}, 422),
        error(400, "Allowed: model, messages, temperature, seed, max_tokens; but not just now."),
        error(400, "Request contains an invalid argument."),
        raw({"error": {"code": 400, "message": "请求参数错误"}}),
    ],
)
@pytest.mark.parametrize(("field", "kept"), [("temperature", "seed"), ("seed", "temperature")])
def test_a_rejected_temperature_or_seed_is_dropped_once(serve, refusal, field, kept):
    refusal = refusal._replace(body=refusal.body.replace("FIELD", field))
    server = serve(lambda body: refusal if field in body else "hi")
    role = caller(server, temperature=0.7)
    assert role.call(HELLO, 1).reply.text == "hi" and role.dropped == {field}
    server.requests.clear()
    role.call(HELLO, 2)
    (body,) = server.requests
    assert kept in body and field not in body


def test_calls_without_their_temperature_count_as_sampled(serve, tmp_path):
    refusal = error(400, "Only the default temperature is supported.")
    server = serve(lambda body: refusal if "temperature" in body else f"sample {body['seed']}")
    for _ in range(2):
        role = caller(server, ResponseCache(tmp_path))
        assert not role.is_sampled
        assert {role.call(HELLO, seed).reply.text for seed in (1, 2)} == {"sample 1", "sample 2"}
        assert role.is_sampled
    assert sum("temperature" not in body for body in server.requests) == 2


def test_a_dropped_field_is_reported_and_a_resumed_run_repeats_no_call(serve):
    def respond(body):
        return error(400, "no temperature") if "temperature" in body else maze_server()(body)

    whole, parts = serve(respond), serve(respond)
    settings = {"tasks": 2, "concurrency": 1, "env_options": {"max_steps": 4}} | NO_EXTRAS
    report = check("Maze", simulator=whole.model, out="whole", **settings).report
    assert report["usage"]["dropped"] == {"simulator": ["temperature"]}
    assert any("rejected temperature" in note for note in report["notes"])
    assert not check("Maze", simulator=parts.model, out="parts", call_budget=9, **settings).complete
    check("Maze", simulator=parts.model, out="parts", **settings)
    assert parts.requests == whole.requests and findings_of("parts") == findings_of("whole")


def test_a_field_of_the_users_own_is_never_dropped(serve):
    server = serve(lambda body: error(400, "unknown field top_k") if "top_k" in body else "hi")
    with pytest.raises(InputError, match="top_k"):
        caller(server, extra={"top_k": 3}).call(HELLO, 0)


@pytest.mark.parametrize("words", ["max_tokens is no longer supported.", "Bad request."])
def test_the_reply_limit_goes_under_the_name_that_the_server_takes(serve, words):
    server = serve(lambda body: error(400, words) if "max_tokens" in body else "hi")
    assert caller(server).call(HELLO, 0).reply.text == "hi"
    assert server.requests[-1]["max_completion_tokens"] == 1024


@pytest.mark.parametrize(
    "too_low",
    [
        completion("", "length"),
        completion(None, "MAX_TOKENS"),
        with_usage("", prompt_tokens=9, completion_tokens=0, total_tokens=1033),
        error(400, "Could not finish because max_tokens or model output limit was reached."),
        error(400, "`max_tokens` must be greater than `thinking.budget_tokens`."),
        error(400, "The model needs more room to think."),
    ],
)
def test_a_raised_reply_limit_is_remembered(serve, too_low):
    server = serve(lambda body: "hi" if body.get("max_tokens", 9999) > 2000 else too_low)
    role = caller(server)
    assert role.call(HELLO, 0).reply.text == "hi"
    server.requests.clear()
    role.call((Message("user", "again"),), 0)
    assert [body["max_tokens"] for body in server.requests] == [4096]


def test_a_remembered_limit_gives_way_to_a_long_prompt(serve):
    def respond(body):
        prompt = body["messages"][0]["content"]
        if len(prompt) + body["max_tokens"] > 5000:
            return error(400, "This model's maximum context length is 5000 tokens.")
        return completion("", "length") if prompt == "hello" and body["max_tokens"] < 2000 else "hi"

    role = caller(serve(respond))
    role.call(HELLO, 0)
    assert role.call((Message("user", "x" * 2000),), 0).reply.text == "hi"


def test_a_run_that_raised_its_limit_resumes_without_repeating_a_call(serve):
    def respond(body):
        is_hard = len(body["messages"]) > 4 and body["max_tokens"] < 2000
        return completion("", "length") if is_hard else "Action: move up"

    whole, parts = serve(respond), serve(respond)
    settings = {"tasks": 2, "concurrency": 1, "env_options": {"max_steps": 4}}
    evaluate("Maze", model=whole.model, out="whole", **settings)
    for budget in (2, 4, 6, None):
        evaluate("Maze", model=parts.model, out="parts", call_budget=budget, **settings)
    sent = [json.dumps(body) for body in parts.requests]
    assert len(sent) == len(set(sent)) and findings_of("parts") == findings_of("whole")


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 5, "total_tokens": 1000},
        {"completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 895}},
        {"completion_tokens": 900, "completion_tokens_details": {"reasoning_tokens": 895}},
    ],
)
def test_thinking_tokens_are_counted_once(serve, usage):
    server = serve(lambda _: with_usage("hi", prompt_tokens=100, **usage))
    assert caller(server).call(HELLO, 0).reply.completion_tokens == 900


def choice(**fields):
    return raw({"choices": [{"message": {"content": "You op"}, "finish_reason": "stop"} | fields]})


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (completion("You op", "insufficient_system_resource"), "outage"),
        (completion("You op", "network_error"), "outage"),
        (completion("You op", "something_new"), "outage"),
        (choice(native_finish_reason="MALFORMED_FUNCTION_CALL"), "outage"),
        (choice(error={"code": 502, "message": "The provider went away."}), "outage"),
        (raw({"error": {"message": "Overloaded"}}), "outage"),
        (completion("You op", "sensitive"), "filtered"),
        (completion("You op", "RECITATION"), "filtered"),
        (raw({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "filtered"),
        (raw({"choices": [], "promptFeedback": {"blockReason": "OTHER"}}), "filtered"),
        (raw({"error": {"code": 403, "message": "Your input was flagged."}}), "filtered"),
        (completion("You op", "model_context_window_exceeded"), "context_overflow"),
        (raw({"error": {"code": "400", "message": "Context length is 8192."}}), "context_overflow"),
    ],
)
def test_a_reply_that_is_not_whole_is_a_failure(serve, reply, kind):
    with pytest.raises(ModelFailure) as caught:
        caller(serve(lambda _: reply)).call(HELLO, 0)
    assert caught.value.kind == kind


@pytest.mark.parametrize("finish", [None, "STOP", "eos", "end_turn", "stop_sequence", "COMPLETE"])
def test_each_word_for_a_whole_reply_is_taken(serve, finish):
    assert caller(serve(lambda _: completion("hi", finish))).call(HELLO, 0).reply.text == "hi"


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        (error(400, "Content Exists Risk"), "filtered"),
        (error(403, "This model requires moderation, which said no."), "filtered"),
        (error(451, "不安全"), "filtered"),
        (
            raw({"detail": [{"msg": "No.", "input": "credit balance, temperature"}]}, 422),
            "filtered",
        ),
        (error(400, "Range of input length should be [1, 30720]"), "context_overflow"),
        (error(422, "The conversation does not fit."), "context_overflow"),
    ],
)
def test_one_refused_prompt_costs_one_call_whatever_the_wording(serve, refusal, kind):
    role = caller(serve(lambda body: refusal if "hello" in str(body) else "hi"))
    with pytest.raises(ModelFailure) as caught:
        role.call(HELLO, 0)
    assert caught.value.kind == kind and not role.dropped
    assert role.call((Message("user", "another"),), 0).reply.text == "hi"


def test_a_refusal_of_every_such_prompt_is_the_users_to_put_right(serve):
    refusal = error(400, "System role not supported")
    server = serve(lambda body: refusal if body["messages"][0]["role"] == "system" else "hi")
    with pytest.raises(InputError, match="System role"):
        caller(server).call((Message("system", "Be brief."), *HELLO), 0)
    with pytest.raises(InputError, match="needs a key"):
        caller(serve(lambda _: error(403, "Forbidden"))).call(HELLO, 0)


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "Your credit balance is too low to access the API."),
        error(400, "You have reached your specified API usage limits."),
        error(403, "Your team has used all available credits."),
        error(429, "Insufficient balance or no resource package. Please recharge."),
        raw({"error": {"code": 402, "message": "No."}}),
    ],
)
def test_spent_credit_stops_the_run_resumably(serve, reply):
    with pytest.raises(Stopped, match="out of credit"):
        caller(serve(lambda _: reply)).call(HELLO, 0)


def test_a_rate_limit_that_speaks_of_billing_is_waited_out(serve):
    replies = [error(429, "You exceeded your quota; check your plan and billing details."), "hi"]
    assert caller(serve(lambda _: replies.pop(0))).call(HELLO, 0).reply.text == "hi"


def size(messages, tokens_per_word):
    return sum(int(len(each["content"].split()) * tokens_per_word) + 4 for each in messages)


def episode(steps, opening_words):
    """Each prompt of an episode, in order."""
    messages = [Message("system", "rule " * 300), Message("user", "state " * opening_words)]
    for step in range(steps):
        yield tuple(messages)
        messages += [Message("assistant", f"reply{step} " * 30), Message("user", "go on " * 5)]


@pytest.mark.parametrize("tokens_per_word", [0.7, 1, 1.4])
@pytest.mark.parametrize("opening_words", [40, 400, 3000])
@pytest.mark.parametrize("cuts", ["messages", "tokens", "nothing"])
def test_just_the_shortened_prompts_fail(serve, cuts, opening_words, tokens_per_word):
    window = 1024

    def respond(body):
        system, *rest = body["messages"]
        while (
            cuts == "messages" and len(rest) > 1 and size([system, *rest], tokens_per_word) > window
        ):
            del rest[0]
        read = size([system, *rest], tokens_per_word)
        read = read if cuts == "nothing" else min(read, window)
        return with_usage("hi", prompt_tokens=read, completion_tokens=1)

    server = serve(respond)
    role = caller(server)
    for messages in episode(28, opening_words):
        spare = window - size([each._asdict() for each in messages], tokens_per_word)
        if cuts != "nothing" and spare < 0:
            with pytest.raises(ModelFailure, match=r"context_overflow.*shortened"):
                role.call(messages, 0)
        else:
            assert role.call(messages, 0).reply.text == "hi"
    assert cuts != "nothing" or len(server.requests) <= 29


def test_a_server_with_a_constant_count_is_not_accused(serve):
    server = serve(lambda _: with_usage("hi", prompt_tokens=500, completion_tokens=1))
    role = caller(server)
    assert {role.call(messages, 0).reply.text for messages in episode(9, 900)} == {"hi"}
    assert len(server.requests) <= 9 + 3


def test_interim_replies_do_not_keep_an_attempt_alive():
    def stall(connection):
        with connection:
            if connection.recv(65536).startswith(b"GET"):
                connection.sendall(b"HTTP/1.1 404 No\r\nConnection: close\r\n\r\n")
                return
            try:
                for _ in range(2000):
                    connection.sendall(b"HTTP/1.1 102 Processing\r\n\r\n")
                    time.sleep(0.01)
            except OSError:
                hung_up.release()

    def listen():
        for _ in range(5):
            threading.Thread(target=stall, args=(listener.accept()[0],), daemon=True).start()

    hung_up = threading.Semaphore(0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        model = f"openai/x@http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with pytest.raises(ModelFailure, match="timeout"):
            Caller(ModelConfig(model, timeout=0.1), "agent").call(HELLO, 0)
    assert all(hung_up.acquire(timeout=10) for _ in range(4))


def adding_server(serve, rejects=""):
    """It adds fields of its own to each message and each call, and answers at the third turn."""
    given = []

    def respond(body):
        earlier = [each for each in body["messages"] if each["role"] == "assistant"]
        if rejects and any(rejects in each for each in earlier):
            return error(400, "The request has a property that is unsupported.")
        turn = len(earlier)
        function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
        calls = [
            {"id": f"id{turn}{n}", "type": "function", "function": function, "sig": [turn, n]}
            for n in range(2)
        ]
        fields = {"reasoning_content": f"hm {turn}", "details": [{"data": turn}], "refusal": None}
        given.append({"tool_calls": calls} | fields)
        return r"\boxed{14}" if turn == 2 else completion(None, "tool_calls", **given[-1])

    return serve(respond), given


def test_what_a_server_adds_goes_back_to_it_also_after_resuming(serve):
    server, given = adding_server(serve)
    for budget in (1, 2, None):
        settings = {"tool_format": "api", "tasks": 1, "call_budget": budget, "out": "run"}
        evaluate("ToolMath", agent="tools", model=server.model, **settings)
    messages = server.requests[-1]["messages"]
    said = [each for each in messages if each["role"] == "assistant"]
    for sent, fields in zip(said, given[:2], strict=True):
        del fields["refusal"]
        assert sent == {"role": "assistant", "content": ""} | fields
    answered = [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    assert answered == ["id00", "id01", "id10", "id11"] and len(server.requests) == 3


def test_a_field_that_a_server_will_not_take_back_is_left_out(serve):
    server, _ = adding_server(serve, rejects="reasoning_content")
    env, task = gym.make("twingym/ToolMath-v0"), "generated/test-0000"
    assert run_episode(
        env, "tools", model=server.model, tool_format="api", task=task
    ).episode.success
    assert all(
        "details" in each for each in server.requests[-1]["messages"] if "tool_calls" in each
    )


def test_a_react_agent_returns_the_servers_fields_too(serve):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Action: move down"}]}]
    reply = completion([*parts, {"type": "text", "text": "Action: move up"}], signature="s")
    server = serve(lambda _: reply)
    played = run_episode(gym.make("twingym/Maze-v0", max_steps=2), "react", model=server.model)
    sent = server.requests[1]["messages"][2]
    assert played.episode.actions == ("move up",) * 2
    assert sent["signature"] == "s" and sent["content"][0] == parts[0]
    assert re.fullmatch("Action: move up", sent["content"][1]["text"])
