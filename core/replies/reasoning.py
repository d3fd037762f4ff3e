"""Tells a model's reasoning from its answer, in the markup of each family of models."""

import re
from typing import NamedTuple

from .values import end_of_json

_NEVER = r"(?!)"


class Markup(NamedTuple):
    """How some families mark their reasoning. `opens`, `closes` and `ends` are regular expressions.

    `closes` shows that the text before it was reasoning even if nothing opened that, because many
    chat templates write the opening themselves. `ends` has other uses too, so it counts only
    after an opening. `closing` is what to write after an opening, which it may cite as `\\1`.
    """

    opens: str
    closes: str
    closing: str
    ends: str = _NEVER


_THINK = r"((?:seed:|mm:|ifm\|)?think(?:ing|_fast|_faster|:[\w-]{1,40})?|thought)"
_ASSISTANT = r"(?:<\|start\|>assistant ?)?"
_FORMAT = r"(?: ?<\|constrain\|>\w{1,20})?"

MARKUPS = {
    "DeepSeek, Qwen, GLM, MiniMax, Seed, Hunyuan, ERNIE, OLMo and most others": Markup(
        f"<{_THINK}>", f"</{_THINK}>", r"</\1>\n\n"
    ),
    "Mistral": Markup(r"\[THINK\]", r"\[/THINK\]", "[/THINK]"),
    "gpt-oss": Markup(
        rf"(?<!\w){_ASSISTANT}<\|channel\|>(?:analysis|commentary)<\|message\|>",
        rf"{_ASSISTANT}<\|channel\|>final{_FORMAT}<\|message\|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        ends=r"<\|end\|>|(?=<\|start\|>|<\|channel\|>)",
    ),
    "gpt-oss, from a server that leaves out special tokens": Markup(
        r"\Aanalysis(?=.*assistant(?:final|commentary))",
        "assistantfinal",
        "assistantfinal",
        ends="(?=assistantcommentary to=)",
    ),
    "Granite 3": Markup(
        r"\A.{0,200}?Here(?:'s| is) my thought process:(?=.*Here(?:'s| is) my response:)",
        _NEVER,
        "Here is my response:",
        ends=r"Here(?:'s| is) my response:",
    ),
    "Gemma 4": Markup(r"<\|channel>(?:thought\n)?", r"<channel\|>", "<channel|>"),
    "Cohere": Markup(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", "<|END_THINKING|>"),
    "Kimi 2": Markup("◁think▷", "◁/think▷", "◁/think▷"),
    "Kimi 3": Markup(
        r"<\|open\|> ?think ?<\|sep\|>", r"<\|close\|> ?think ?<\|sep\|>", "<|close|>think<|sep|>"
    ),
    "PLaMo": Markup(
        r"<\|plamo:begin_think:plamo\|>",
        r"<\|plamo:end_think:plamo\|>",
        "<|plamo:end_think:plamo|>",
    ),
    "Muse": Markup(
        rf"{_ASSISTANT}to=self<\|message\|>",
        rf"{_ASSISTANT}to=user<\|message\|>",
        "<|eom|><|start|>assistant to=user<|message|>",
        ends=r"<\|eom\|>",
    ),
    "Inkling": Markup(
        r"<\|content_thinking\|>",
        _NEVER,
        "<|end_message|><|message_model|><|content_text|>",
        ends=r"<\|end_message\|>|(?=<\|content_text\|>)",
    ),
    "Ergo": Markup("<ctrl1>", "<ctrl2>", "<ctrl2>"),
}

# Tokens that frame an answer or end a turn, and say nothing themselves.
_FRAMES = re.compile(
    r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>|<\|(?:open|close)\|> ?(?:response|message) ?<\|sep\|>"
    r"|<\|(?:message_model|content_text|end_message|content_model_end_sampling)\|>|<ctrl0>"
    r"|(?:<\|(?:return|end|im_end|eot|eom|eot_id|eom_id|end_of_text|endoftext|END_OF_TURN_TOKEN"
    r"|plamo:tag)\|>|<turn\|>|<(?:seed:)?eos>|<ctrl100>|<\uff5cend▁of▁sentence\uff5c>)\s*\Z"
)
_BOX = re.compile(r"<\|(?:begin|end)_of_box\|>")

_CALL = r"<tool_call>\s*(?=\{)"
_MARK = re.compile(
    "|".join(
        [f"(?P<call>{_CALL})"]
        + [f"(?P<opens{n}>{each.opens})" for n, each in enumerate(MARKUPS.values())]
        + [f"(?P<closes{n}>{each.closes})" for n, each in enumerate(MARKUPS.values())]
    ),
    re.DOTALL,
)
_ENDINGS = {
    f"opens{n}": re.compile(f"{each.closes}|{each.ends}") for n, each in enumerate(MARKUPS.values())
}
# Most replies hold none of these, and every markup needs one.
_HINTS = ("<", "THINK]", "◁", "my response:", "assistantfinal", "assistantcommentary")


class Split(NamedTuple):
    """A reply's answer, and its reasoning without the markup."""

    answer: str
    reasoning: str


def split_reasoning(text: str) -> Split:
    """Separate a reply into its answer and its reasoning.

    Reasoning may come in several blocks, anywhere. One that is never closed runs to the end.
    """
    if not any(hint in text for hint in _HINTS) or _is_json(text):
        return Split(text, "")
    answer: list[str] = []
    thoughts: list[str] = []
    start = at = 0
    while mark := _MARK.search(text, at):
        kind, at = str(mark.lastgroup), mark.end()
        if kind == "call":
            at = end_of_json(text, at) or at  # a tag in a call's arguments is only text
        elif _is_quoted(text, mark):
            continue
        elif kind.startswith("opens"):
            ending = _ENDINGS[kind].search(text, at)
            answer.append(text[start : mark.start()])
            thoughts.append(text[at : ending.start() if ending else None])
            start = at = ending.end() if ending else len(text)
        else:
            answer.append(text[start : mark.start()])
            start = at
            is_repeat = bool(thoughts) and not _has_text(text, at)  # a second tag after the answer
            if not is_repeat:
                thoughts += answer
                answer = []
    said = _FRAMES.sub("", "".join([*answer, text[start:]]))
    if not start:
        return Split(said, "")
    reasoning = "\n".join(filter(None, (_FRAMES.sub("", each).strip() for each in thoughts)))
    return Split(_unwrapped(said.lstrip(), "response"), reasoning)


def plain_answer(answer: str) -> str:
    """Remove the box and the `<answer>` tags that some families put around whatever they answer.

    `split_reasoning` leaves those, because to a search agent `<answer>` is an action.
    """
    return _unwrapped(_BOX.sub("", answer), "answer")


def boxed_answer(answer: str) -> str | None:
    """Return the text in the first of GLM's answer boxes, or None if there is no box."""
    parts = _BOX.split(answer, maxsplit=2)
    return parts[1] if len(parts) == 3 else None


def open_reasoning(prompt: str) -> tuple[str, str]:
    """Return the mark with which a prompt opens the reply's reasoning, and the one that closes it.

    Both are empty if the chat template opens none.
    """
    for markup in MARKUPS.values():
        if mark := re.search(rf"(?:{markup.opens})(?=\s*\Z)", prompt[-200:]):
            return mark[0], mark.expand(markup.closing)
    return "", ""


def _unwrapped(text: str, tag: str) -> str:
    bare = text.strip()
    if not bare.startswith(f"<{tag}>"):
        return text
    inner, _, after = bare.removeprefix(f"<{tag}>").rpartition(f"</{tag}>")
    return text if inner and after else (inner or after).strip()


def _is_json(text: str) -> bool:
    bare = text.strip()
    return bare[:1] in ("{", "[") and end_of_json(bare, 0) == len(bare)


def _is_quoted(text: str, mark: re.Match[str]) -> bool:
    before, after = text[mark.start() - 1 : mark.start()], text[mark.end() : mark.end() + 1]
    return before == after == "`"


def _has_text(text: str, at: int) -> bool:
    return bool(_FRAMES.sub("", text[at : at + 200]).strip()) or len(text) > at + 200
