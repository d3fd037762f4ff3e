"""Checks of a learner that are the same on a CPU and on GPUs, in one process and in several."""

import contextlib
import os
import random
import runpy
import signal
import tempfile
import time
from pathlib import Path

import torch
import transformers

from support import ROOT
from twingym.core import Stopped
from twingym.models.protocol import TokenRequest
from twingym.train import Method, train
from twingym.train.data.batch import blank_tokens
from twingym.train.distributed import watch
from twingym.train.distributed.team import Team
from twingym.train.loop.build import obeying, open_learner
from twingym.train.loop.resolving import resolve
from twingym.train.policy.source import find_source
from twingym.train.policy.tensor_files import read_shards

MODEL = "small"  # in rank 0's folder alone
RATE = 1e-3
CLIP = 0.05  # far below the gradient's norm, so that clipping always acts
TOLERANCE = {"float32": 1e-4, "bfloat16": 0.1}  # of the whole of a result, relative to its size
RUN = {
    "model": MODEL,
    "out": "run",
    "tasks_per_update": 1,
    "group_size": 3,
    "tasks": 1,
    "validation_tasks": 0,
    "reply_tokens": 6,
    "learning_rate": RATE,
    "entropy_weight": 1.0,  # a model with random weights wins nothing, and so has no other signal
    "precision": "float32",
    "env_options": {"max_steps": 1},
}


def uneven_episodes():
    """Episodes of 1 to 5 turns that share their opening, with replies of 1 to 12 tokens."""
    rng = random.Random(0)

    def words(least, most):
        return tuple(rng.randrange(1, 257) for _ in range(rng.randint(least, most)))

    pairs, rules = [], words(10, 10)
    for turns in (5, 1, 3, 1):
        prompt = rules + words(3, 40)
        for _ in range(turns):
            pairs.append((prompt, words(1, 12)))
            prompt += pairs[-1][1] + words(2, 6)
    return pairs


def tokens_for(pairs):
    tokens = blank_tokens([response for _, response in pairs], ())
    noise = torch.Generator().manual_seed(0)
    tokens.advantages = torch.randn(len(pairs), 1, generator=noise) * tokens.mask
    tokens.reference = -5 * tokens.mask
    tokens.extra["entropy_weight"] = torch.rand(tokens.mask.shape, generator=noise) * tokens.mask
    return tokens


class Smooth(Method):
    """With no clipped ratio, at whose corner rounding would decide the gradient."""

    def losses(self, tokens, student, entropy):
        return {
            "policy": -tokens.advantages * student,
            "reference": 0.01 * (student - tokens.reference) ** 2,
            "entropy": -tokens.extra["entropy_weight"] * entropy,
        }


def choose(**settings):
    fixed = {"method": Smooth, "max_gradient_norm": CLIP, "micro_batch_tokens": 100}
    return resolve({"env": "Maze", "model": MODEL, **fixed, **settings})


def learner_for(team=None, **settings):
    chosen, method, _ = choose(**settings)
    return open_learner(chosen, find_source(chosen.model), method, team)


def error(found, expected):
    """Between tensors, or between dictionaries of them."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert all(found[name].shape == expected[name].shape for name in expected)
        found, expected = (
            torch.cat([each[name].flatten().cpu() for name in expected])
            for each in (found, expected)
        )
    assert expected.norm() > 0
    return float((found - expected).norm() / expected.norm())


def plain_log_probs(model, pairs):
    """One row at a time through transformers' own forward pass. Gives the entropies too."""
    rows = []
    for prompt, response in pairs:
        logits = model(torch.tensor([prompt + response])).logits[0, len(prompt) - 1 : -1]
        table = logits.log_softmax(-1)
        rows.append((table[range(len(response)), list(response)], -(table.exp() * table).sum(-1)))
    return [torch.nn.utils.rnn.pad_sequence(list(each), True) for each in zip(*rows, strict=True)]


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def stepped_gradient(learner, pairs, folder):
    """After a first step, Adam's first moment is a tenth of the clipped gradient."""
    learner.reset_optimiser()
    stepped = learner.step(pairs, tokens_for(pairs), RATE)
    learner.save(folder)
    scale = 10 * max(1, stepped.metrics["gradient_norm"] / CLIP)
    moments = dict(read_shards(folder / "optimiser"))
    return stepped, {
        label.removesuffix("/exp_avg"): scale * value
        for label, value in moments.items()
        if label.endswith("/exp_avg")
    }


def check_against_plain_transformers(precision, **settings):
    """The reference is in float32 on the CPU, whatever the learner's device."""
    learner, pairs, model = (
        learner_for(precision=precision, **settings),
        uneven_episodes(),
        load(MODEL),
    )
    tokens, tolerance = tokens_for(pairs), TOLERANCE[precision]
    student, entropy = plain_log_probs(model, pairs)
    losses = choose().method.losses(tokens, student, entropy)
    ((sum(losses.values()) * tokens.mask).sum() / tokens.mask.sum()).backward()
    learner.keep_initial()
    stepped, gradient = stepped_gradient(learner, pairs, Path("checkpoint"))
    assert stepped.metrics["gradient_norm"] > 2 * CLIP
    assert error(stepped.student, student.detach()) < tolerance / 10
    if not settings.get("lora_rank"):
        assert error(gradient, {k: v.grad for k, v in model.named_parameters()}) < tolerance
    for _ in range(3):
        learner.step(pairs, tokens, 3 * RATE)
    assert error(learner.score(pairs, initial=True), student.detach()) < tolerance / 10
    learner.export(Path("exported"))
    exported = plain_log_probs(load("exported"), pairs)[0].detach()
    assert (
        error(learner.score(pairs), exported) < tolerance / 10 < error(exported, student.detach())
    )
    samples = learner.sample_all(requests_for(pairs))
    replies = [(prompt, each.tokens) for (prompt, _), each in zip(pairs, samples, strict=True)]
    assert error(log_probs_of(samples), learner.score(replies)) < tolerance / 10
    return learner


def requests_for(pairs):
    return [TokenRequest(prompt, 2 + n % 5, 1.0, n) for n, (prompt, _) in enumerate(pairs)]


def log_probs_of(samples):
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(each.log_probs) for each in samples], True)


def compare_with_one_process(cases):
    """On every rank. Rank 0 gives, for each case, how far each result is from one process's."""
    found = []
    for settings in cases:
        with contextlib.closing(Team()) as team:
            if team.rank:
                team.serve(obeying(team, *choose(**settings)[:2]))
                continue
            try:
                with tempfile.TemporaryDirectory() as folder:
                    several, one = learner_for(team, **settings), learner_for(**settings)
                    found.append(dict(_differences(several, one, Path(folder))))
            finally:
                team.finish(None)
    return found


def _differences(several, one, folder):
    pairs = uneven_episodes()
    for each in (several, one):
        each.keep_initial()
    held = (getattr(each, "to_local", each.detach)() for each in several.weights.model.parameters())
    share = sum(map(torch.numel, held)) / sum(map(torch.numel, one.weights.model.parameters()))
    yield "rank 0's share of the weights", share
    initial = one.score(pairs)
    # Under LoRA, half of the matrices have no gradient until the second step.
    for name, rows in (("first", pairs), ("uneven", pairs), ("one row", pairs[3:4])):
        own, gradient = stepped_gradient(several, rows, folder / "several" / name)
        expected, true_gradient = stepped_gradient(one, rows, folder / "one" / name)
        yield f"{name}: gradient", error(gradient, true_gradient)
        yield f"{name}: student", error(own.student, expected.student)
        numbers = (
            {k: torch.tensor(v) for k, v in each.metrics.items()} for each in (own, expected)
        )
        yield f"{name}: metrics", error(*numbers)
        one.restore(folder / "several" / name)
        assert error(dict(several.full_weights()), dict(one.full_weights())) == 0
    next(several.full_weights())  # a reader that stops early must strand nobody
    moved = one.score(pairs) - initial
    for rows in (pairs, pairs[:1]):
        samples = several.sample_all(requests_for(rows))
        replies = [(prompt, each.tokens) for (prompt, _), each in zip(rows, samples, strict=True)]
        yield f"{len(rows)} samples", error(log_probs_of(samples), one.score(replies))
    reference = several.score(pairs, initial=True)
    yield "reference", error(reference, initial)
    if one.weights.device.is_exact:  # so small a move is lost in bfloat16's rounding
        yield "move", error(several.score(pairs) - reference, moved)

    # From one process's checkpoint, the next step depends on the moments and their count.
    several.restore(folder / "one" / "uneven")
    one.restore(folder / "one" / "uneven")
    before = {name: each.clone() for name, each in one.full_weights()}
    changes = []
    for each in (several, one):
        each.step(pairs, tokens_for(pairs), RATE)
        changes.append({name: value - before[name] for name, value in each.full_weights()})
    yield "resumed step", error(*changes)
    several.export(folder / "exported")
    exported = plain_log_probs(load(folder / "exported"), pairs)[0].detach()
    yield "export", error(exported, one.score(pairs))
    several.restore(None)
    yield "initial weights", error(several.score(pairs), initial)


class Faulty(Method):
    """Brings about $FAULT in the third update, on the rank $FAULTY_RANK."""

    def advantages(self, batch):
        batch.tokens.extra["update"] = batch.update * batch.tokens.mask
        return super().advantages(batch)

    def collect(self, course, update):
        if update == 3 and os.environ.get("FAULT") == "ctrl-c":
            for path in Path().glob("pid-*"):  # as a launcher passes it on
                if int(path.read_text()) != os.getpid():
                    os.kill(int(path.read_text()), signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return super().collect(course, update)

    def losses(self, tokens, student, entropy):
        losses = super().losses(tokens, student, entropy)
        if tokens.extra["update"].max() < 3 or os.environ["RANK"] != os.environ["FAULTY_RANK"]:
            return losses
        match os.environ["FAULT"]:
            case "memory" | "stuck":
                raise torch.OutOfMemoryError("CUDA out of memory.")
            case "bug":
                raise KeyError("a slip")
            case "death":
                os.kill(os.getpid(), signal.SIGKILL)
        return losses | {"broken": student * torch.nan}


def train_with_fault(root, settings):
    Path(root, f"pid-{os.environ['RANK']}").write_text(str(os.getpid()))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ["FAULT"] == "stuck":
        watch.GRACE = 3.0
    try:
        return train("Maze", **RUN | {"method": Faulty, "updates": 3} | settings)
    except Stopped:
        if os.environ["FAULT"] == "stuck":  # as with NCCL, which a peer's failure does not wake
            _outlive(int(Path(root, "pid-0").read_text()))
        raise


def _outlive(pid):
    with contextlib.suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            time.sleep(0.1)


def train_on_each_rank(*settings):
    return train("Maze", **RUN | settings[int(os.environ["RANK"])])


def run_benchmark(*arguments):
    runpy.run_path(ROOT / "benchmarks" / "gpu_throughput.py")["main"](list(arguments))
