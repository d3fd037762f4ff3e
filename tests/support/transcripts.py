"""One conversation, written in every format of transcript."""

import json

RULES, OPENING, LATER = "Be brief.", "Where is order A1?", "Cancel B2 too."
SECRET = "the-hidden-solution"  # it is in each format's reasoning, or its reference solution
TOOL = {"name": "get_order", "description": "Finds one.", "parameters": {"type": "object"}}
CALLS = [
    ("get_order", {"order_id": "A1"}, '{"order_id": "A1", "status": "sent"}'),
    ("get_order", {"order_id": "B2"}, '{"order_id": "B2", "status": "open"}'),
    ("cancel_order", {"order_id": "B2"}, "Error: too late"),
]
EXPECTED = [({"name": name, "arguments": given}, result) for name, given, result in CALLS]
IDS = ["x", "y", "x"]  # the last call uses the first one's id again


def conversation(calling, answering):
    """The first two calls are parallel, and their results come in the other order."""
    return [
        {"role": "system", "content": RULES},
        {"role": "user", "content": OPENING},
        {"role": "assistant", "content": f"<think>{SECRET}</think>Looking."}
        | {"tool_calls": [calling(0), calling(1)]},
        answering(1),
        answering(0),
        {"role": "user", "content": LATER},
        {"role": "assistant", "content": None, "reasoning_content": SECRET}
        | {"tool_calls": [calling(2)]},
        answering(2),
    ]


def _flat(n):
    return {"id": IDS[n], "name": CALLS[n][0], "arguments": json.dumps(CALLS[n][1])}


def _result(n):
    return {"role": "tool", "tool_call_id": IDS[n], "content": CALLS[n][2]}


def chat():
    messages = conversation(lambda n: {"id": IDS[n], "function": _flat(n)}, _result)
    return {"messages": messages, "tools": [{"type": "function", "function": TOOL}]}


def anthropic():
    def use(n):
        return {"type": "tool_use", "id": IDS[n], "name": CALLS[n][0], "input": CALLS[n][1]}

    def result(n):
        content = [{"type": "text", "text": CALLS[n][2]}]
        return {"type": "tool_result", "tool_use_id": IDS[n], "content": content}

    messages = [
        {"role": "user", "content": OPENING},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": SECRET}, use(0), use(1)],
        },
        {"role": "user", "content": [result(1), result(0), {"type": "text", "text": LATER}]},
        {"role": "assistant", "content": [use(2)]},
        {"role": "user", "content": [result(2)]},
    ]
    tool = {"name": "get_order", "description": "Finds one.", "input_schema": {"type": "object"}}
    return {"system": RULES, "messages": messages, "tools": [tool]}


def responses():
    def call(n):
        return _flat(n) | {"type": "function_call", "id": f"fc_{n}", "call_id": IDS[n]}

    def output(n):
        return {"type": "function_call_output", "call_id": IDS[n], "output": CALLS[n][2]}

    items = [{"type": "reasoning", "summary": [SECRET]}, call(0), call(1), output(1), output(0)]
    items += [{"role": "user", "content": LATER}, call(2), output(2)]
    request = {"instructions": RULES, "input": OPENING, "tools": [TOOL]}
    return {"responses_create_params": request, "response": {"output": items}, "reward": 1}


def sharegpt():
    turns = [
        ("human", OPENING),
        ("function_call", f"<think>{SECRET}</think>" + json.dumps([c for c, _ in EXPECTED[:2]])),
        ("observation", json.dumps([result for _, result in EXPECTED[:2]])),
        ("human", LATER),
        ("function_call", json.dumps(EXPECTED[2][0])),
        ("observation", EXPECTED[2][1]),
    ]
    said = [{"from": speaker, "value": text} for speaker, text in turns]
    return {"conversations": said, "system": RULES, "tools": json.dumps([TOOL])}


def tau():
    info = {"task": {"actions": [{"name": SECRET}]}}
    return {"task_id": 7, "trial": 0, "reward": 1.0, "info": info, "traj": chat()["messages"]}


def tau2():
    messages = conversation(
        lambda n: _flat(n) | {"arguments": CALLS[n][1], "requestor": "assistant"},
        lambda n: {"role": "tool", "id": IDS[n], "content": CALLS[n][2], "error": n == 2},
    )
    run = {"task_id": "7", "reward_info": {"reward": 1.0, "info": SECRET}, "messages": messages[1:]}
    info = {"environment_info": {"policy": RULES, "tool_defs": None}}
    return {"info": info, "tasks": [{"evaluation_criteria": SECRET}], "simulations": [run]}


def inspect_sample():
    def result(n):
        failure = {"content": "", "error": {"message": CALLS[n][2]}} if n == 2 else {}
        return _result(n) | {"id": f"message {n}"} | failure

    messages = conversation(
        lambda n: {"id": IDS[n], "function": CALLS[n][0], "arguments": CALLS[n][1]}, result
    )
    events = [{"event": "model", "tools": [TOOL | {"description": "attachment://d"}]}]
    sample = {"id": 7, "epoch": 1, "target": SECRET, "messages": messages, "events": events}
    return sample | {"scores": {"match": {"value": "C"}}, "attachments": {"d": "Finds one."}}


def inspect():
    return {"eval": {}, "plan": {}, "samples": [inspect_sample()]}


def atif():
    def step(*numbers):
        calls = [
            {"tool_call_id": IDS[n], "function_name": CALLS[n][0], "arguments": CALLS[n][1]}
            for n in numbers
        ]
        results = [{"source_call_id": IDS[n], "content": CALLS[n][2]} for n in numbers[::-1]]
        said = {"source": "agent", "message": "", "reasoning_content": SECRET}
        return said | {"tool_calls": calls, "observation": {"results": results}}

    steps = [{"source": "system", "message": RULES}, {"source": "user", "message": OPENING}]
    steps += [step(0) | {"is_copied_context": True}, step(0, 1)]
    steps += [{"source": "user", "message": LATER}, step(2)]
    agent = {"tool_definitions": [{"function": TOOL}]}
    return {"schema_version": "ATIF-v1.7", "session_id": "7", "agent": agent, "steps": steps}


def verifiers():
    messages = conversation(_flat, _result)
    nodes = [{"parent": n - 1 if n else None, "message": m} for n, m in enumerate(messages)]
    nodes.append({"parent": 5, "message": {"role": "assistant", "content": "A retried turn."}})
    rewards = {"right": {"score": 1.0, "weight": 0.5}, "brief": {"score": 0.25, "weight": 2}}
    task = {"key": "7", "data": {"answer": SECRET}}
    return {"task": task, "traces": [{"nodes": nodes, "tools": [TOOL], "rewards": rewards}]}


def older_verifiers():
    messages = conversation(lambda n: json.dumps(_flat(n)), _result)
    row = {"example_id": 7, "task": "orders", "answer": SECRET, "reward": 1.0, "tool_defs": [TOOL]}
    return row | {"prompt": messages[:2], "completion": messages[2:]}


def verl():
    calls = [f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call, _ in EXPECTED]
    results = [f"<tool_response>\n{result}\n</tool_response>" for _, result in EXPECTED]
    lines = [f"<think>{SECRET}</think>", *calls[:2], "user", *results[:2], "assistant", calls[2]]
    output = "\n".join([*lines, "user", results[2], "assistant", "Sorry."])
    prompt = f"system\n{RULES}\nuser\n{OPENING}\nassistant\n"
    return {"input": prompt, "output": output, "gts": SECRET, "score": 1.0, "step": 3}


def spans():
    """In no order of time, as exporters write them."""
    prompt = [
        {"role": role, "parts": [{"type": "text", "content": text}]}
        for role, text in (("system", RULES), ("user", OPENING))
    ]
    model = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": SECRET}
    every = [model | {"gen_ai.tool.definitions": json.dumps([TOOL])}, {"http.method": "GET"}]
    for name, given, result in CALLS:
        call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        call |= {"gen_ai.tool.call.arguments": json.dumps(given), "gen_ai.tool.call.result": result}
        every.append(call)
    made = [{"trace_id": "t", "start_time": 9 + n, "attributes": a} for n, a in enumerate(every)]
    return made[::-1]


def otlp():
    def typed(span):
        listed = [{"key": k, "value": {"stringValue": v}} for k, v in span["attributes"].items()]
        return {"traceId": "t", "startTimeUnixNano": str(span["start_time"]), "attributes": listed}

    return {"resourceSpans": [{"scopeSpans": [{"spans": list(map(typed, spans()))}]}]}


def jaeger():
    def tagged(span):
        tags = [{"key": key, "value": value} for key, value in span["attributes"].items()]
        return {"traceID": "t", "startTime": span["start_time"], "tags": tags}

    return {"data": [{"traceID": "t", "spans": list(map(tagged, spans()))}]}


def bare_messages():
    return chat()["messages"]


FORMATS = [chat, bare_messages, anthropic, responses, sharegpt, tau, tau2, inspect, atif]
FORMATS += [verifiers, older_verifiers, verl, spans, otlp, jaeger]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def shop(tasks, trials=1):
    """Rollouts that read an order, change it, and then fail to cancel it. Even tasks are won."""
    for task in range(tasks):
        order = {"order_id": f"W{task}00", "status": "sent", "city": f"Town{task}", "total": task}
        named = {"order_id": order["order_id"]}
        steps = [
            ("get_order", named, json.dumps(order)),
            ("set_city", named | {"city": "Oslo"}, json.dumps(order | {"city": "Oslo"})),
            ("cancel_order", named, "Error: a sent order cannot be cancelled"),
        ]
        messages = [
            {"role": "system", "content": RULES},
            {"role": "user", "content": f"I am {task}"},
        ]
        for name, given, result in steps:
            call = {"id": "c", "function": {"name": name, "arguments": json.dumps(given)}}
            messages.append({"role": "assistant", "reasoning": SECRET, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": "c", "content": result})
            messages.append({"role": "user", "content": f"Seen {name}."})
        messages.append({"role": "assistant", "content": "Farewell." if task % 2 else "All done."})
        run = {"task_id": task, "reward": 1 - task % 2, "info": {"task": SECRET}, "traj": messages}
        yield from (run | {"trial": trial} for trial in range(trials))
