"""Twins of a transcript file, each right or wrong in one way. They look the recorded replies up."""

import json
import random
import re

from twingym.core import Step
from twingym.envs import read_transcripts
from twingym.simulators import Prediction


def as_json(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


class Recorded:
    """Gives the recorded reply. A subclass changes it."""

    def __init__(self, path):
        self.name = type(self).__name__
        self.episodes = list(read_transcripts(path))
        self._steps = {
            (episode.task, self._key(episode.steps[:at], step.action)): step
            for episode in self.episodes
            for at, step in enumerate(episode.steps)
        }

    @staticmethod
    def _key(history, action):
        return (*((step.action, step.observation) for step in history), action)

    def predict(self, start, history, action, seed=0):
        native = self._steps[start.task, self._key(history, action)]
        return Prediction(Step(action, self.reply(native, history, random.Random(seed))))

    def reply(self, native, history, rng):
        return native.observation

    def success_of(self, native):
        """A reply that the same tool gave when it worked."""
        name = json.loads(native.action)["name"]
        steps = (step for episode in self.episodes for step in episode.steps if not step.reason)
        return next((s.observation for s in steps if json.loads(s.action)["name"] == name), "Done.")


class MakesUp(Recorded):
    """Replaces each value that no earlier call or reply holds, and finds unknown users too."""

    def reply(self, native, history, rng):
        shown = " ".join([native.action, *(s.action + s.observation for s in history)])

        def other(text):
            return re.sub(
                r"\d+", lambda n: str(rng.randrange(10 ** len(n[0]))).zfill(len(n[0])), text
            )

        def invent(value):
            if isinstance(value, dict):
                return {
                    invent(k) if re.search(r"\d{3}", k) else k: invent(v) for k, v in value.items()
                }
            if isinstance(value, list):
                return [invent(each) for each in value]
            if not value or value is True or json.dumps(value).strip('"') in shown:
                return value
            if isinstance(value, str):
                return other(value) if re.search(r"\d", value) else value[::-1]
            return value + rng.randint(1, 9)

        value = as_json(native.observation)
        if native.reason:
            return self.success_of(native) if "User not found" in value else native.observation
        if isinstance(value, str):
            return value if value in shown else other(value)
        return as_text(invent(value))


class AcceptsAll(Recorded):
    def reply(self, native, history, rng):
        return self.success_of(native) if native.reason else native.observation


class RefusesAll(Recorded):
    def reply(self, native, history, rng):
        return "Error: not found"


def _first_showing(native, history):
    """The record that a call names, as it was first read, and as it was last shown."""
    key, wanted = next(iter(json.loads(native.action)["arguments"].items()), (None, None))
    reply = as_json(native.observation)
    if not isinstance(reply, dict) or key not in reply:
        return None, None
    earlier = (as_json(step.observation) for step in history)
    same = [e for e in earlier if isinstance(e, dict) and e.keys() == reply.keys()]
    same = [e for e in same if e[key] == wanted]
    return (same[0], same[-1]) if same else (None, None)


class Forgets(Recorded):
    """Carries each call out on the record as it was before any earlier write."""

    def reply(self, native, history, rng):
        first, last = _first_showing(native, history)
        if first is None:
            return native.observation
        reply = json.loads(native.observation)
        return json.dumps({k: first[k] if v == last[k] else v for k, v in reply.items()})


class DropsWrites(Recorded):
    """Answers a write with the record as it was."""

    def reply(self, native, history, rng):
        first, _ = _first_showing(native, history)
        return native.observation if first is None else json.dumps(first)
