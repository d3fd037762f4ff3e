"""How each family of models writes its reasoning and its tool calls."""

FAMILIES = {
    "qwen": "<think>\nTHOUGHT\n</think>\n\nANSWER<|im_end|>",
    "opened by the template": "THOUGHT\n</think>\n\nANSWER",
    "two blocks": "<think>Hm.</think>\n<think>THOUGHT</think>ANSWER",
    "after the answer": "ANSWER<think>THOUGHT</think>",
    "left open after the answer": "ANSWER<think>THOUGHT",
    "closed twice": "<think>I end with </think> soon. THOUGHT</think>ANSWER",
    "seed": "<seed:think>THOUGHT</seed:think>ANSWER<seed:eos>",
    "minimax m3": "THOUGHT</mm:think>ANSWER",
    "k2 horizon": "<ifm|think_fast>THOUGHT</ifm|think_fast>ANSWER",
    "hunyuan 4": "<think:a1>THOUGHT</think:a1>ANSWER",
    "hunyuan a13b": "<think>\nTHOUGHT\n</think>\n<answer>\nANSWER\n</answer>",
    "ernie": "THOUGHT\n</think>\n<response>\nANSWER\n</response>\n",
    "glm 4.5v": "<think>THOUGHT</think><|begin_of_box|>ANSWER<|end_of_box|>",
    "mistral": "[THINK]THOUGHT[/THINK]ANSWER",
    "gpt-oss": "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant<|channel|>final"
    "<|message|>ANSWER<|return|>",
    "gpt-oss, whole": "<|start|>assistant<|channel|>analysis<|message|>THOUGHT<|end|><|start|>"
    "assistant<|channel|>commentary<|message|>One moment.<|end|><|start|>assistant<|channel|>final "
    "<|constrain|>json<|message|>ANSWER<|end|>",
    "gpt-oss, bare": "analysisTHOUGHTassistantfinalANSWER",
    "granite": "Here is my thought process:\nTHOUGHT\nHere's my response:\nANSWER",
    "gemma 4": "<|channel>thought\nTHOUGHT<channel|>ANSWER<turn|>",
    "cohere": "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "kimi 2": "◁think▷THOUGHT◁/think▷ANSWER",
    "kimi 3": "THOUGHT<|close|>think<|sep|><|open|>response<|sep|>ANSWER<|close|>response<|sep|>"
    "<|close|>message<|sep|>",
    "plamo": "<|plamo:begin_think:plamo|>THOUGHT<|plamo:end_think:plamo|>ANSWER<|plamo:tag|>",
    "muse": " to=self<|message|>THOUGHT<|eom|><|start|>assistant to=user<|message|>ANSWER<|eot|>",
    "inkling": "<|content_thinking|>THOUGHT<|end_message|><|message_model|><|content_text|>ANSWER"
    "<|end_message|>",
    "ergo": "THOUGHT<ctrl2>ANSWER<ctrl100>",
}


def written(form, thought, answer):
    return form.replace("THOUGHT", thought).replace("ANSWER", answer)


TOOL = {
    "name": "weather.get",
    "parameters": {"properties": {"zip": {"type": "string"}, "days": {"type": "integer"}}},
}
ARGUMENTS = '{"zip": "10001", "days": 3}'
CALL = f'{{"name": "weather.get", "arguments": {ARGUMENTS}}}'
PYTHON = 'weather.get(zip="10001", days=3)'
BAR = "\uff5c"
# One call as each family writes it; what joins two; and what opens and closes them all.
SYNTAXES = {
    "hermes": (f"<tool_call>\n{CALL}\n</tool_call>", "\n", "", ""),
    "hermes, unclosed": (f"<tool_call>{CALL}", "", "Let me look. ", ""),
    "hermes, single quotes": (f"<tool_call>{CALL}</tool_call>".replace('"', "'"), "", "", ""),
    "qwen coder": (
        "<tool_call>\n<function=weather.get>\n<parameter=zip>\n10001\n</parameter>\n"
        "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
        *("\n", "", ""),
    ),
    "llama json": (CALL.replace("arguments", "parameters"), "; ", "<|python_tag|>", "<|eom_id|>"),
    "llama bare": (CALL.replace('"arguments', '"type": "function", "parameters'), "\n", "", ""),
    "llama function": (f"<function=weather.get>{ARGUMENTS}</function>", "", "", "<|eot_id|>"),
    "llama 4": (PYTHON, ", ", "<|python_start|>[", "]<|python_end|>"),
    "python": (PYTHON, ", ", "```python\n[", "]\n```"),
    "python amid prose": (PYTHON, ", ", "Here you are:\n[", "]\nAnything else?"),
    "mistral 3": (CALL, ", ", "[TOOL_CALLS] [", "]</s>"),
    "mistral 11": (f"[TOOL_CALLS]weather.get[ARGS]{ARGUMENTS}", "", "", ""),
    "mistral 11, ids": (f"[TOOL_CALLS]weather.get[CALL_ID]a1b2c3[ARGS]{ARGUMENTS}", "", "", ""),
    "mistral 13": (f"[TOOL_CALLS]weather.get{ARGUMENTS}", "", "[THINK]Hm.[/THINK]", ""),
    "gpt-oss": (
        "<|start|>assistant<|channel|>commentary to=functions.weather.get <|constrain|>json"
        f"<|message|>{ARGUMENTS}<|call|>",
        *("", "<|channel|>analysis<|message|>Hm.<|end|>", ""),
    ),
    "gpt-oss, recipient first": (
        "<|start|>assistant to=functions.weather.get<|channel|>commentary<|message|>"
        f"{ARGUMENTS}<|call|>",
        *("", "", ""),
    ),
    "gpt-oss, bare": (
        f"assistantcommentary to=functions.weather.get json{ARGUMENTS}",
        *("", "analysisHm.", ""),
    ),
    "deepseek v3": (
        f"<{BAR}tool▁call▁begin{BAR}>function<{BAR}tool▁sep{BAR}>weather.get\n```json\n"
        f"{ARGUMENTS}\n```<{BAR}tool▁call▁end{BAR}>",
        *("\n", f"<{BAR}tool▁calls▁begin{BAR}>", f"<{BAR}tool▁calls▁end{BAR}>"),
    ),
    "deepseek v3.1": (
        f"<{BAR}tool▁call▁begin{BAR}>weather.get<{BAR}tool▁sep{BAR}>{ARGUMENTS}"
        f"<{BAR}tool▁call▁end{BAR}>",
        *("", f"<{BAR}tool▁calls▁begin{BAR}>", f"<{BAR}tool▁calls▁end{BAR}>"),
    ),
    "deepseek v3.2": (
        '<@invoke name="weather.get">\n<@parameter name="zip" string="true">10001</@parameter>\n'
        '<@parameter name="days" string="false">3</@parameter>\n</@invoke>',
        *("\n", "<@function_calls>\n", "\n</@function_calls>"),
    ),
    "kimi 2": (
        f"<|tool_call_begin|>functions.weather.get:0<|tool_call_argument_begin|>{ARGUMENTS}"
        "<|tool_call_end|>",
        *("", "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ),
    "kimi 3": (
        '<|open|>call tool="weather.get" index="1"<|sep|><|open|>argument key="zip" type="string"'
        '<|sep|>10001<|close|>argument<|sep|><|open|>argument key="days" type="number"<|sep|>3'
        "<|close|>argument<|sep|><|close|>call<|sep|>",
        *("", "<|open|>tools<|sep|>", "<|close|>tools<|sep|>"),
    ),
    "glm 4": (f"weather.get\n{ARGUMENTS}", "\n", "", ""),
    "glm 4.5": (
        "<tool_call>weather.get\n<arg_key>zip</arg_key>\n<arg_value>10001</arg_value>\n"
        "<arg_key>days</arg_key>\n<arg_value>3</arg_value>\n</tool_call>",
        *("\n", "", ""),
    ),
    "xlam": (CALL, ", ", '{"tool_calls": [', "]}"),
    "xlam 2": (CALL, ", ", "Certainly.\n```json\n[", "]\n```"),
    "granite 20b": (f"<function_call> {CALL}", " ", "", ""),
    "granite 3": (CALL, ", ", "<|tool_call|>[", "]"),
    "granite 3.1": (CALL, ", ", "<tool_call>[", "]"),
}


def turn_of(syntax, count):
    call, between, before, after = SYNTAXES[syntax]
    return (before + between.join([call] * count) + after).replace("@", f"{BAR}DSML{BAR}")
