"""Scores a saved episode's replies again, changing nothing but the teacher's text."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from statistics import fmean
from typing import TYPE_CHECKING

from ....core.errors import InputError
from ....core.journal import Journal
from ....core.records import JsonObject, Start, Step
from ....envs.teaching import is_listed
from ....models.protocol import Message
from ...data.rows import AGENT
from ...rollouts.authors import as_reply
from ...teachers.context import Context, with_context
from ...teachers.paths import PARTS, Part, Paths, Turn
from ...teachers.skills import SkillBook

if TYPE_CHECKING:
    from ...policy.scoring import Scorer
    from ...policy.weights import Weights


NO_REFERENCE, TOO_LONG = "no_reference", "too_long"
_BLOCKS: dict[str, tuple[Part, ...]] = {
    "path": ("path",),
    "path_summary": ("path", "summary"),
    "path_candidate": ("path", "candidate"),
    "whole": PARTS,
}


class Rescorer:
    """Scores saved episodes. `config` and `prompts` are the training run's."""

    def __init__(
        self,
        config: JsonObject,
        prompts: Journal,
        paths: Mapping[str, Paths],
        skills: SkillBook,
        weights: "Weights",
        scorer: "Scorer",
    ) -> None:
        self._agent, self._temperature = config["agent"]["agent"], config["settings"]["temperature"]
        self._prompts = prompts
        self._offsets = {record["id"]: offset for offset, record in prompts.with_offsets()}
        self._paths, self._skills = paths, skills
        self._chat, self._window, self._scorer = weights.chat, weights.window, scorer

    def episode(self, saved: JsonObject) -> JsonObject:
        start = Start(saved["task"], saved["opening"], tuple(saved["admissible"]))
        steps = [
            Step(**step | {"admissible": tuple(step["admissible"])}) for step in saved["steps"]
        ]
        paths, turns = self._paths[saved["benchmark"]], []
        skills = self._skills.context(saved["benchmark"], start.task)
        for row in (row for row in saved["rows"] if row["role"] == AGENT):
            turn = paths.locate(start.task, start, steps[: row["turn"]])
            if turn is None:
                turns.append({"turn": row["turn"], "skipped": NO_REFERENCE})
                continue
            contexts = {"none": Context("")} | ({"skills": skills} if skills else {})
            contexts |= {name: paths.block(turn, parts) for name, parts in _BLOCKS.items()}
            scored = self._turn(row, turn, steps[row["turn"]].action, contexts)
            turns.append({"turn": row["turn"]} | scored)
        return {key: saved[key] for key in ("update", "benchmark", "task")} | {"turns": turns}

    def _turn(
        self, row: JsonObject, turn: Turn, action: str, contexts: dict[str, Context]
    ) -> JsonObject:
        chat, response = self._chat, tuple(row["response"])
        if [*map(chat.piece, response)] != row["pieces"]:
            raise InputError("That checkpoint has another tokenizer. Name one of this run's own.")
        candidates = turn.continuation.candidates if turn.continuation else ()
        replies = [response, *(chat.response(as_reply(self._agent, a)) for a in candidates)]
        messages = self._messages(row["prompt"])
        prompts = {name: chat.prompt(with_context(messages, c)) for name, c in contexts.items()}
        if max(map(len, prompts.values())) + max(map(len, replies)) > self._window:
            return {"skipped": TOO_LONG}
        pairs = list(dict.fromkeys((p, reply) for p in prompts.values() for reply in replies))
        rows = self._scorer.log_probs(pairs, self._temperature).tolist()
        scored = dict(zip(pairs, rows, strict=True))
        log_probs = {
            name: self._means(row, replies, [scored[prompt, reply] for reply in replies])
            for name, prompt in prompts.items()
        }
        agrees = is_listed(action, candidates) if candidates else None
        return {"matched": bool(turn.continuation), "agrees": agrees, "log_probs": log_probs}

    def _means(
        self, row: JsonObject, replies: Sequence[tuple[int, ...]], scores: Sequence[list[float]]
    ) -> dict[str, float]:
        """For each token of the sampled action, of the whole reply, and of the candidates."""
        sampled = list(zip(scores[0], replies[0], row["kinds"], strict=False))
        candidates = zip(scores[1:], replies[1:], strict=True)
        tokens = {
            "action": [score for score, _, kind in sampled if kind == "a"],
            "reply": [score for score, token, _ in sampled if token not in self._chat.special],
            "candidate": [each for own, ids in candidates for each in own[self._action_in(ids)]],
        }
        return {name: fmean(values) for name, values in tokens.items() if values}

    def _action_in(self, reply: tuple[int, ...]) -> slice:
        """Of a candidate's reply. One token may hold both the label and the action's start."""
        chat = self._chat
        label = chat.decode(chat.response(as_reply(self._agent, ""))[:-1])
        in_label = (label.startswith(chat.decode(reply[:end])) for end in range(1, len(reply)))
        return slice(len([*takewhile(bool, in_label)]), len(reply) - 1)

    def _messages(self, node: str | None) -> tuple[Message, ...]:
        messages = []
        while node:
            if node not in self._offsets:
                raise InputError(f"{self._prompts.path} lacks a saved turn's prompt. Train again.")
            record = self._prompts.read(self._offsets[node])
            messages.append(Message(record["role"], record["content"]))
            node = record["after"]
        return tuple(reversed(messages))
