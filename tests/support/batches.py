"""Hand-made batches, and the loop's arithmetic, for testing a method without a model."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import torch

from twingym.agents.playing import Played
from twingym.agents.turns import Turn
from twingym.core.records import Episode, Start, Step
from twingym.core.validation import validated
from twingym.train.data.batch import Batch
from twingym.train.data.rows import AGENT, NATIVE, Rollout, Row
from twingym.train.teachers.context import Context

_GOLDEN = json.loads(Path(__file__).with_name("methods_golden.json").read_text())
CASES = {case["id"]: (case["input"], case["expected"]) for case in _GOLDEN["cases"]}

SKILLS = Context("Look before you leap.", "opening")
CONTEXT = SimpleNamespace(skills=SimpleNamespace(context=lambda benchmark, task: SKILLS))


def assert_close(actual, expected, **tolerance):
    actual, expected = (torch.as_tensor(each).double() for each in (actual, expected))
    torch.testing.assert_close(actual, expected, **(tolerance or _GOLDEN["tolerance"]))


def make(kind, settings=None, **options):
    """A method whose loss has no KL or entropy term, unless `settings` asks for one."""
    plain = {"seed": 0, "clip": 0.2, "kl_weight": 0, "entropy_weight": 0, "invalid_penalty": 0.1}
    plain["simulator"] = None
    return kind(SimpleNamespace(**plain | (settings or {})), validated(kind.Options, options))


def episode(group, rewards, valid=None, anchors=None, lengths=None):
    """One row for each reward, of `lengths` tokens, written after seeing `anchors`."""
    count = len(rewards)
    anchors = anchors or [f"room {turn}" for turn in range(count)]
    steps = tuple(Step("act", seen) for seen in [*anchors[1:], "end"])
    turns = tuple(Turn("act", well_formed=each) for each in valid or [True] * count)
    played = Played(Episode(Start(str(group), anchors[0]), steps), turns)
    rows = [
        Row(AGENT, turn, (), (1,), (2,) * length, "act")
        for turn, length in enumerate(lengths or [1] * count)
    ]
    return Rollout("Maze", str(group), group, NATIVE, 0, played, rows, rewards, any(rewards))


def batch_of(episodes, update=30, updates=150, **tensors):
    """`tensors` replace fields of its tokens. With a `teacher`, all rows are routed by default."""
    batch = Batch.of(episodes, (), update, updates)
    tokens = batch.tokens
    if "teacher" in tensors:
        tokens.route = tokens.mask.clone()
    for name, values in tensors.items():
        setattr(tokens, name, torch.as_tensor(values, dtype=torch.float32) * tokens.mask)
    return batch


def batch_like(mask, scores=None, groups=None, anchors=None, **tensors):
    """One episode of one turn for each row of `mask`."""
    count = len(mask)
    rows = zip(
        mask, scores or [0] * count, groups or [0] * count, anchors or "a" * count, strict=True
    )
    episodes = [episode(g, [score], None, [seen], [sum(row)]) for row, score, g, seen in rows]
    return batch_of(episodes, **tensors)


def random_batch(seed, longest=9, groups=3, size=6):
    """Groups whose episodes differ in reward, and a student near the rollout weights."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    episodes = []
    for group in range(groups):
        for number in range(size):
            turns = range(draw.randint(1, 3))
            rewards = [0.0 for _ in turns[1:]] + [float(number < 2 + group)]
            valid = [draw.random() < 0.8 for _ in turns]
            anchors = [draw.choice("abc") for _ in turns]
            lengths = [draw.randint(1, longest) for _ in turns]
            episodes.append(episode(group, rewards, valid, anchors, lengths))
    shape = batch_of(episodes).tokens.mask.shape
    old, reference, teacher, drift = -2 * torch.rand(4, *shape, generator=generator)
    batch = batch_of(episodes, old=old, reference=reference, teacher=teacher)
    return batch, (old + 0.2 * drift + 0.2).clamp(max=0) * batch.tokens.mask


def loss_and_gradient(method, tokens, student, name=None):
    """Of one named loss or of their sum, masked and divided by the number of tokens."""
    student = torch.as_tensor(student, dtype=torch.float32).clone().requires_grad_()
    losses = method.losses(tokens, student, -student * student.exp())  # stands in for the entropy
    total = losses[name] if name else sum(losses.values())
    loss = (total * tokens.mask).sum() / tokens.mask.sum()
    return loss.detach(), torch.autograd.grad(loss, student)[0]


def gradient(method, batch, student):
    """An update's gradient. Rows to which the method gives no context lose their teacher."""
    tokens = batch.tokens
    routed = torch.tensor([each is not None for each in method.contexts(CONTEXT, batch)])
    tokens.route = tokens.route * routed[:, None]
    tokens.teacher = tokens.teacher * tokens.route
    tokens.advantages = method.advantages(batch)
    return loss_and_gradient(method, tokens, student)[1]
