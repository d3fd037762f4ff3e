"""The numeric cases, through the classes that the trainer runs."""

import pytest
import torch

from support.batches import (
    CASES,
    assert_close,
    batch_like,
    batch_of,
    episode,
    loss_and_gradient,
    make,
)
from twingym.train.data import losses
from twingym.train.data.advantages import numbered
from twingym.train.methods import adrs_formulas, pcsd
from twingym.train.methods.adrs import Adrs
from twingym.train.methods.gigpo import Gigpo
from twingym.train.methods.grpo import Grpo
from twingym.train.methods.grpo_opsd import GrpoOpsd
from twingym.train.methods.opsd import Opsd
from twingym.train.methods.rlsd import Rlsd
from twingym.train.methods.sdar import Sdar
from twingym.train.methods.skill_sd import SkillSd


def tensors(given, *names):
    return (torch.tensor(given[name], dtype=torch.float32) for name in names)


def assert_loss(method, tokens, given, expected, name=None):
    loss, gradient = loss_and_gradient(method, tokens, given["student"], name)
    assert_close(loss, expected["loss"])
    assert_close(gradient, expected["grad_student"])


@pytest.mark.parametrize("statistics", ["turn", "episode"])
@pytest.mark.parametrize("case", ["basic", "mean_only", "zero_variance", "singleton"])
def test_grpo(case, statistics):
    given, expected = CASES[f"grpo_{case}"]
    batch = batch_like([[1]] * len(given["group"]), given["rewards"], given["group"])
    method = make(Grpo, divide_by_std=given["divide_by_std"], statistics=statistics)
    assert_close(method.advantages(batch)[:, 0], expected["advantages"])


def test_grpo_over_turn_rows():
    given, expected = CASES["grpo_turn_rows"]
    batch = batch_of([episode(**each) for each in given["episodes"]])
    method = make(Grpo, {"invalid_penalty": given["invalid_penalty"]})
    assert_close(method.scores(batch), expected["row_scores"])
    assert_close(method.advantages(batch)[:, 0], expected["advantages"])


@pytest.mark.parametrize("case", ["gigpo_mean_std", "gigpo_mean_only"])
def test_gigpo(case):
    given, expected = CASES[case]
    batch = batch_of([episode(**each) for each in given["episodes"]])
    settings = {"invalid_penalty": given["invalid_penalty"]}
    options = {name: given[name] for name in ("gamma", "divide_by_std")}
    method = make(Gigpo, settings, step_weight=given["omega"], **options)
    whole = method.advantages(batch)[:, 0]
    by_episode = make(Gigpo, settings, step_weight=0, **options).advantages(batch)[:, 0]
    assert_close(method.returns(batch), expected["step_returns"])
    assert_close(by_episode, expected["episode_advantages"])
    assert_close(whole - by_episode, expected["step_advantages"])
    assert_close(whole, expected["advantages"])


def test_clipped_policy_loss():
    given, expected = CASES["ppo_clip"]
    tokens = batch_like(given["mask"], old=given["old"], advantages=given["advantages"]).tokens
    own = losses.clipped_policy(*tensors(given, "student", "old", "advantages"))
    assert_close(own, expected["per_token"])
    assert_loss(make(Grpo), tokens, given, expected)


def test_reference_kl():
    given, expected = CASES["k3_reference_kl"]
    tokens = batch_like(given["mask"], reference=given["reference"]).tokens
    loss, _ = loss_and_gradient(make(Grpo, {"kl_weight": 1}), tokens, given["student"], "kl")
    own = losses.reference_kl(*tensors(given, "student", "reference"))
    assert_close(own, expected["per_token"])
    assert_close(loss, expected["loss"])


@pytest.mark.parametrize("case", ["k3_distill", "k3_clamps"])
def test_k3(case):
    given, expected = CASES[case]
    tokens = batch_like(given["mask"], teacher=given["teacher"], old=given["old"]).tokens
    assert_close(losses.k3(*tensors(given, "student", "teacher")), expected["k3"])
    assert_loss(make(SkillSd, weight=1), tokens, given, expected, "distillation")
    tokens.advantages = tokens.mask
    assert_loss(make(Opsd), tokens, given, expected)


@pytest.mark.parametrize(
    ("case", "kind", "options"),
    [
        ("sdar_gate", Sdar, {}),
        ("sdar_gate", Opsd, {"form": "sdar"}),
        ("sdar_beta_zero", Sdar, {"beta": 0}),
        ("sdar_beta_zero", GrpoOpsd, {}),
    ],
)
def test_gap_loss(case, kind, options):
    given, expected = CASES[case]
    method = make(kind, weight=1, **options)
    tokens = batch_like(given["mask"], teacher=given["teacher"]).tokens
    assert_close(method.token_weights(tokens, *tensors(given, "student")), expected["weights"])
    assert_loss(method, tokens, given, expected)


def test_rlsd():
    given, expected = CASES["rlsd"]
    batch = batch_like(given["mask"], teacher=given["teacher"], old=given["old"])
    before = torch.tensor(given["advantage"])[:, None] * batch.tokens.mask
    assert_close(before + make(Rlsd, fade=False).shaping(batch, before), expected["advantages"])


def test_pcsd():
    given, expected = CASES["pcsd_weights"]
    student, teacher, mask = tensors(given, "student", "teacher", "mask")
    gap, method = teacher - student, make(pcsd.Pcsd, weight=1)
    ahead = pcsd.windows(gap, mask, given["n_max"], given["decay"])
    share = pcsd.long_share(ahead.variance, given["var_low"], given["var_high"])
    trend = pcsd.damping(ahead.slope, gap, mask, given["trend_gamma"])
    tokens = batch_like(given["mask"], teacher=teacher).tokens
    assert_close(ahead.variance, expected["variance"])
    assert_close(ahead.slope, expected["slope"])
    assert_close(share, expected["mix"])
    assert_close(torch.lerp(gap, ahead.decayed, share), expected["smoothed_gap"])
    assert_close(trend * mask, expected["trend"])
    assert_close(method.token_weights(tokens, student), expected["weights"])
    assert_loss(method, tokens, given, expected)


@pytest.mark.parametrize(
    "case", ["released", "gate_off", "global_norm", "adaptive_clip", "gate_after"]
)
def test_adrs(case):
    given, expected = CASES[f"adrs_{case}"]
    batch = batch_like(given["mask"], given["row_scores"], given["group"], teacher=given["teacher"])
    names = ("eta", "adaptive_clip", "gate", "gate_position")
    method = make(Adrs, normalisation=given["score_norm"], **{name: given[name] for name in names})
    base, advantages = make(Grpo).advantages(batch), method.advantages(batch)
    assert_close(base[:, 0], expected["base_advantage"])
    # Tighter than the file asks, or the released gate could not be told from none.
    assert_close(advantages, expected["advantages"], rtol=0, atol=3e-7)
    assert_close(method.token_weights(batch.tokens, base), advantages - base)

    teacher, mask, scores = tensors(given, "teacher", "mask", "row_scores")
    gate = torch.tensor(expected["gate"])[:, None]
    own = adrs_formulas.token_scores(teacher, mask, given["score_norm"] == "per_turn")
    assert_close(own, expected["q_hat"])
    assert_close(given["eta"] * gate * own, expected["teacher_reward"])
    assert_close(batch.metrics["adrs/gate"], (gate * mask).sum() / mask.sum())
    if given["gate"] == "L2":
        assert_gate(teacher, mask, scores, given["group"], expected, over_tokens=False)


def test_adrs_step_gate():
    given, expected = CASES["adrs_step_gate"]
    teacher, mask, returns = tensors(given, "teacher", "mask", "step_returns")
    anchors = given["anchor_group"]
    assert_gate(teacher, mask, returns, anchors, expected, over_tokens=True)

    groups = [anchor[0] for anchor in anchors]
    batch = batch_like(given["mask"], given["step_returns"], groups, anchors, teacher=teacher)
    method = make(Adrs, gate="L3", gate_position="after")
    base = make(Grpo).advantages(batch)
    ungated = make(Adrs, gate="none").advantages(batch) - base
    gated = ungated * torch.tensor(expected["gate"])[:, None]
    assert_close(method.advantages(batch) - base, gated, rtol=0, atol=1e-6)
    mean = torch.tensor(expected["gate"]) @ mask.sum(1) / mask.sum()
    assert_close(batch.metrics["adrs/gate"], mean, rtol=0, atol=2e-7)


def assert_gate(teacher, mask, returns, groups, expected, over_tokens):
    alpha = adrs_formulas.confidence(teacher, mask, 1.0, over_tokens)
    value = adrs_formulas.teacher_value(alpha, returns, numbered(groups))
    assert_close(alpha, expected["alpha"])
    assert_close(value, expected["d"])
    assert_close(adrs_formulas.value_gate(value, 2.0, normalise=False), expected["gate"])
