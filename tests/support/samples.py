"""Good input for each parser in parsers.py. A dictionary is a folder of files."""

import json


def _lines(*records):
    return "\n".join(map(json.dumps, records))


_CALL = '<tool_call>{"name": "add", "arguments": {"a": 2, "b": [3, {"c": "x"}]}}</tool_call>'

AGENT_REPLIES = [
    "Thought: It is near.\nAction: go to desk 1\nObservation: a mug",
    "<think>hmm</think>\n**Action 2:** `take mug 1`.",
    "I will look. <action>look</action>",
    '```json\n{"thought": "so", "action": "open box"}\n```',
    f"Action: {_CALL}\n<tool_response>5</tool_response>",
]
PLANS = [
    "Plan 1:\n1. look\n2. take it\n  1. gently\nPlan 2:\n- wait\nThe best is plan 2.",
    '```json\n{"plans": [[{"step": 1, "action": "look"}], ["a", "b"]]}\n```\nI choose plan 1',
    '["Step 2: go", "3) stop"]',
]
TWIN_REPLIES = [
    "Observation: You win.\n[REWARD 0.5]\n[SUCCESS]\n[ADMISSIBLE] look; wait",
    "```\nYou lose. [FAILURE]\n```",
    '{"observation": {"n": [1, 2]}, "reward": 1, "done": true, "admissible": ["a"]}',
]
VERDICTS = [
    "It reached the goal.\n**Verdict:** yes",
    "Final score: 2 out of 2.",
    '{"reason": "fine", "score": {"score": 1}, "verdict": "no"}',
    "Correctness: 4\nExecutability: 5/5\nStandardization: 3",
]
TOOL_CALLS = [f"So.\n{_CALL}\n{_CALL}", '<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}']
_MESSAGE = {
    "content": [{"text": "<think>a</think>b"}],
    "reasoning": "c",
    "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}],
}
COMPLETIONS = [
    json.dumps(
        {
            "choices": [{"message": _MESSAGE, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 3, "completion_tokens": 2},
        }
    ),
    '{"error": {"message": "The model x does not exist. Maximum context length; content filter"}}',
    "Fri, 01 Jan 2100 00:00:00 GMT",
    "17.5",
]

_COMMANDS = "Crafting commands:\ncraft 3 paper using 3 sugar cane\n\n"
TEXTCRAFT = [
    {
        "a.json": _lines(
            {
                "type": "crafting_shapeless",
                "ingredients": ["clay", ["poppy", {"item": "rose"}]],
                "result": {"id": "minecraft:red_tile"},
                "group": "tiles",
            }
        ),
        "b.json": _lines(
            {
                "type": "minecraft:crafting_shaped",
                "pattern": ["##", "r "],
                "key": {"#": {"tag": "minecraft:tiles"}, "r": {"item": "minecraft:red_tile"}},
                "result": {"item": "minecraft:roof", "count": 2},
            }
        ),
    },
    {"a.json": _lines({"env_0": {"problem": "craft paper.", "commands": _COMMANDS}})},
    {"a.jsonl": _lines({"observations": [f"{_COMMANDS}Goal: craft paper."], "actions": []})},
]

_SHIRT = {
    "asin": "B00000SHRT",
    "name": "Acme Linen Shirt",
    "query": "shirts",
    "pricing": "$10.00 - $19.50",
    "product_category": "All › Shirts",
    "full_description": "Cool to wear.",
    "small_description": ["Machine wash"],
    "customization_options": {"Color": [{"value": "Navy Blue", "image": None}]},
}
_WISH = {"instruction": "Find me shirts", "instruction_attributes": ["slim fit"]}
WEBSHOP = [
    {
        "items_shuffle.json": json.dumps([_SHIRT, _SHIRT | {"asin": "B0000SHRT2"}]),
        "items_ins_v2.json": _lines({"B00000SHRT": {"attributes": ["slim fit"], **_WISH}}),
        "items_human_ins.json": _lines({"B00000SHRT": [_WISH | {"instruction_options": ["blue"]}]}),
    }
]

_QUESTION = {"question": "Who built the mill?", "answer": "Ada"}
_HOP = {"question": "mill >> builder", "answer": "Ada", "paragraph_support_idx": 0}
SEARCHQA = [
    {
        "data/test.jsonl": _lines(
            {"id": "a", "question": "who built it", "golden_answers": ["Ada"]}
        ),
        "corpus.jsonl": _lines(
            {"id": "0", "contents": '"Old Mill"\nAda built it.'}, {"title": "A", "text": "A town."}
        ),
    },
    *(
        {"data/test.jsonl": _lines(_QUESTION | evidence)}
        for evidence in (
            {"supporting_facts": [["Mill", 0]], "context": [["Mill", ["Ada built it."]]]},
            {
                "supporting_facts": {"title": ["Mill"], "sent_id": [0]},
                "context": {"title": ["Mill"], "sentences": [["Ada built it."]]},
            },
            {
                "answer_aliases": ["Ms A"],
                "paragraphs": [{"idx": 0, "title": "Mill", "paragraph_text": "Ada built it."}],
                "question_decomposition": [_HOP],
            },
        )
    ),
]
TOOLMATH = [
    {"test.jsonl": _lines(record)}
    for record in (
        {"question": "Cost?", "answer": "600*2 = <<600*2=1200>>1200\n#### 1,200"},
        {"id": 4, "problem": "Far?", "answer": 27.0},
        {
            "question": "Half?",
            "reward_model": {"ground_truth": ["\\boxed{2}"]},
            "extra_info": {"tool_calls_used": ["divide"]},
        },
    )
]
_FIELDS = {
    "station": {"type": "string"},
    "band": {"type": "array", "items": {"type": "float"}},
    "mode": {"type": "dict", "properties": {"loud": {"type": "boolean"}}},
}
_PLAY = {
    "name": "radio.play",
    "description": "Play a station.",
    "parameters": {"type": "dict", "properties": _FIELDS, "required": ["station"]},
}
_ALLOWED = {"station": ["FM"], "band": ["", [1.0]], "mode": [{"loud": [True]}]}
TOOLCALL = [
    {
        "BFCL_v4_simple_python.json": _lines(
            {
                "id": "simple_python_0",
                "question": [[{"role": "user", "content": "Play FM."}]],
                "function": [_PLAY],
            }
        ),
        "possible_answer/BFCL_v4_simple_python.json": _lines(
            {"id": "simple_python_0", "ground_truth": [{"radio.play": _ALLOWED}]}
        ),
    }
]


def _tau(database, name, arguments):
    criteria = {"actions": [{"name": name, "arguments": arguments}], "communicate_info": ["12.5"]}
    scenario = {"persona": None, "instructions": {"reason_for_call": "You are ann_lee_1. Cancel."}}
    task = {"id": "7", "user_scenario": scenario, "evaluation_criteria": criteria}
    return {
        "db.json": json.dumps(database),
        "tasks.json": json.dumps([task]),
        "split_tasks.json": '{"test": ["7"]}',
        "policy.md": "Be kind.\nBe brief.",
    }


_HOME = dict.fromkeys(["address1", "address2", "city", "state", "country", "zip"], "1")
_ANN = {"first_name": "Ann", "last_name": "Lee"}
_USER = {"user_id": "ann_lee_1", "name": _ANN, "address": _HOME, "email": "ann@example.com"}
_MUG = {"item_id": "11", "options": {"color": "red"}, "price": 12.5}
_PRODUCT = {"name": "Mug", "product_id": "1"}
_GIFT = {"source": "gift_card", "id": "g1"}
_ORDER = {
    "order_id": "#W1",
    "user_id": "ann_lee_1",
    "address": _HOME,
    "items": [_PRODUCT | _MUG],
    "status": "pending",
    "fulfillments": [],
    "payment_history": [{"transaction_type": "payment", "amount": 12.5, "payment_method_id": "g1"}],
}
_SHOP = {
    "products": {"1": _PRODUCT | {"variants": {"11": _MUG | {"available": True}}}},
    "users": {
        "ann_lee_1": _USER | {"payment_methods": {"g1": _GIFT | {"balance": 5}}, "orders": ["#W1"]}
    },
    "orders": {"#W1": _ORDER},
}
TAU_RETAIL = [
    _tau(_SHOP, "cancel_pending_order", {"order_id": "#W1", "reason": "no longer needed"})
]
_ROUTE = {"origin": "BOS", "destination": "SEA"}
_TIMES = {"scheduled_departure_time_est": "06:00:00", "scheduled_arrival_time_est": "09:00:00"}
_ON_SALE = {"status": "available", "available_seats": {"economy": 2}, "prices": {"economy": 90}}
_FLYER = {"dob": "1990-01-01", "saved_passengers": [], "membership": "gold", "reservations": ["R1"]}
_TRIP = _ROUTE | {
    "reservation_id": "R1",
    "user_id": "ann_lee_1",
    "flight_type": "one_way",
    "cabin": "economy",
    "flights": [_ROUTE | {"flight_number": "H1", "date": "2024-05-20", "price": 80}],
    "passengers": [_ANN | {"dob": "1990-01-01"}],
    "payment_history": [{"payment_id": "g1", "amount": 80}],
    "created_at": "2024-05-01T10:00:00",
    "total_baggages": 0,
    "nonfree_baggages": 0,
    "insurance": "no",
}
_AIRLINE = {
    "flights": {"H1": _ROUTE | _TIMES | {"flight_number": "H1", "dates": {"2024-05-20": _ON_SALE}}},
    "users": {"ann_lee_1": _USER | _FLYER | {"payment_methods": {"g1": _GIFT | {"amount": 500}}}},
    "reservations": {"R1": _TRIP},
}
TAU_AIRLINE = [_tau(_AIRLINE, "cancel_reservation", {"reservation_id": "R1"})]
WORDLE = [{"answers.txt": "crane\nhouse\nslate\nmouse\n"}]

_STEP = {"task": "a", "step": 1, "action": "go", "native": '{"n": 1}', "twin": '{"n": 2}'}
_ENDING = {"step": 2, "native_reward": 1, "twin_reward": 0.5, "native_done": True, "twin_done": 0}
LOGS = [
    {"log.jsonl": _lines(_STEP, _STEP | _ENDING)},
    {"log.json": json.dumps({"columns": list(_STEP), "data": [list(_STEP.values())]})},
    {"log.csv": 'task,step,action,native,twin,twin_reward\na,1,go,"x, y",z,1\na,2,up,p,p,0\n'},
]
VERDICT_LOGS = [
    {"log.csv": "task;truth;judge;agent\n1;1;yes;a\n2;;0;b\n"},
    {"log.jsonl": _lines({"task": 1.0, "truth": True, "judge": "no"})},
]
SKILLS = [
    {"skills.toml": '[[skill]]\ntitle = "Look"\nprinciple = "Open it."\ntypes = ["he*"]'},
    {"skills.json": '[{"Title": "Look", "Principle": "Open it.", "types": "heat"}]'},
]
PLAN_FILES = [{"plan.txt": "1. look\nStep 2: go"}, {"plan.json": '{"*": ["look"], "a": ["go"]}'}]
CONFIGURATIONS = [
    {
        "check.toml": 'env = "Maze"\ntasks = 3\nthreshold = "5%"\ndry-run = true\n'
        'simulator = ["openai/a"]\nsimulator_extra = {top_k = 3}\n[set]\nmax_steps = 4'
    }
]
