"""What each method's gradient does and does not depend on."""

import dataclasses
import math

import pytest
import torch
from torch.nn.functional import pad

from support.batches import (
    CONTEXT,
    SKILLS,
    assert_close,
    batch_like,
    batch_of,
    episode,
    gradient,
    loss_and_gradient,
    make,
    random_batch,
)
from twingym.core.errors import InputError
from twingym.train.data.advantages import anchor_clusters
from twingym.train.data.batch import Tokens
from twingym.train.data.rows import PLANNER
from twingym.train.methods.adrs import Adrs
from twingym.train.methods.gigpo import Gigpo
from twingym.train.methods.grpo import Grpo
from twingym.train.methods.grpo_opsd import GrpoOpsd
from twingym.train.methods.opsd import Opsd
from twingym.train.methods.pcsd import Pcsd
from twingym.train.methods.rlsd import Rlsd
from twingym.train.methods.sdar import Sdar
from twingym.train.methods.skill_sd import SkillSd

REGULARISED = {"kl_weight": 0.01, "entropy_weight": 0.001}
TAUGHT = [
    (Opsd, {}),
    (Opsd, {"form": "sdar"}),
    (SkillSd, {}),
    (Sdar, {}),
    (Rlsd, {}),
    (Pcsd, {}),
    (Pcsd, {"weighting": "turn"}),
    (Adrs, {}),
    (Adrs, {"gate": "L1", "normalisation": "global"}),
    (Adrs, {"gate": "L3", "backbone": "gigpo", "adaptive_clip": True, "eta": 0.3}),
    (Adrs, {"gate_position": "after", "normalise_value": True}),
]
UNTAUGHT = [(Grpo, {}), (Grpo, {"statistics": "episode"}), (Gigpo, {}), (GrpoOpsd, {})]


def each(variants):
    names = ["-".join([kind.__name__, *map(str, own.values())]) for kind, own in variants]
    return pytest.mark.parametrize(("kind", "options"), variants, ids=names)


def gradient_of(kind, options, seed=0, **changes):
    """On a random batch. Each of `changes` maps a field of its tokens to a new value."""
    batch, student = random_batch(seed)
    for name, change in changes.items():
        setattr(batch.tokens, name, change(getattr(batch.tokens, name)))
    return gradient(make(kind, REGULARISED, **options), batch, student)


def rearranged(batch, order, padding=0):
    fields = {name: values for name, values in vars(batch.tokens).items() if name != "extra"}
    tokens = Tokens(**{name: pad(values[order], (0, padding)) for name, values in fields.items()})
    rows, rollouts = ([own[row] for row in order] for own in (batch.rows, batch.rollouts))
    return dataclasses.replace(batch, rows=rows, rollouts=rollouts, tokens=tokens, metrics={})


@each(
    [
        *((kind, {"weight": 0}) for kind in (GrpoOpsd, SkillSd, Sdar, Pcsd)),
        (Rlsd, {"mix": 0}),
        (Adrs, {"eta": 0}),
        (Gigpo, {"step_weight": 0}),
    ]
)
def test_a_zero_coefficient_gives_grpo(kind, options):
    assert torch.equal(gradient_of(kind, options), gradient_of(Grpo, {}))
    assert not torch.equal(gradient_of(kind, {}), gradient_of(Grpo, {}))


@each([(kind, own) for kind, own in [*TAUGHT, (GrpoOpsd, {})] if kind is not Opsd])
def test_empty_routing_gives_the_backbone(kind, options):
    backbone = Gigpo if options.get("backbone") else Grpo
    assert torch.equal(
        gradient_of(kind, options, route=torch.zeros_like), gradient_of(backbone, {})
    )


@each([*TAUGHT, *UNTAUGHT])
def test_which_gradients_depend_on_the_teacher(kind, options):
    first, second = gradient_of(kind, options), gradient_of(kind, options, teacher=lambda t: -t * t)
    if (kind, options) in TAUGHT:
        assert (first - second).abs().max() > 1e-3 * first.abs().max()
    else:
        assert torch.equal(first, second)


@each([(Opsd, {}), (Opsd, {"form": "sdar"}), (Sdar, {})])
def test_only_opsd_ignores_rewards(kind, options):
    batch, student = random_batch(0)
    for rollout in batch.rollouts:
        rollout.pay(0)
    unpaid = gradient(make(kind, REGULARISED, **options), batch, student)
    assert torch.equal(unpaid, gradient_of(kind, options)) == (kind is Opsd)


@each([(kind, own) for kind, own in TAUGHT if kind is not Opsd])
def test_unrouted_rows_are_left_alone(kind, options):
    routed = torch.arange(len(random_batch(0)[0].rows)) % 3 > 0
    own = gradient_of(kind, options, route=lambda route: route * routed[:, None])
    plain = gradient_of(Gigpo if options.get("backbone") else Grpo, {})
    assert torch.equal(own[~routed], plain[~routed])
    assert not torch.equal(own[routed], plain[routed])


@each([*TAUGHT, *UNTAUGHT])
def test_padding_and_row_order_do_not_matter(kind, options):
    for seed in range(4):
        batch, student = random_batch(seed)
        order = torch.randperm(len(student), generator=torch.Generator().manual_seed(seed)).tolist()
        method = make(kind, REGULARISED, **options)
        # Nothing may read the student where there is no token.
        noisy = pad(student - 3 * (1 - batch.tokens.mask), (0, 5), value=-7.0)
        moved = gradient(method, rearranged(batch, order, padding=5), noisy[order])
        expected = pad(gradient(method, batch, student)[order], (0, 5))
        assert_close(moved, expected, rtol=1e-4, atol=1e-8)


@each([*TAUGHT, *UNTAUGHT])
def test_a_row_has_the_same_losses_alone(kind, options):
    batch, student = random_batch(1)
    method, mask = make(kind, REGULARISED, **options), batch.tokens.mask
    whole = gradient(method, batch, student) * mask.sum()
    for row in range(0, len(mask), 5):
        width = int(mask[row].sum())
        _, alone = loss_and_gradient(method, batch.tokens.take([row]), student[[row], :width])
        assert_close(alone[0] * width, whole[row, :width], rtol=1e-4, atol=1e-6)


@each([*TAUGHT, *UNTAUGHT, *((Adrs, {"gate": g, "random_gate": True}) for g in ("L1", "L2"))])
def test_extremes_stay_finite(kind, options):
    extremes = torch.tensor([0, -1e-30, -1, -30, -200, -1e4])
    shapes = [(9, 3, 6), (1, 3, 6), (1, 1, 1), (4, 2, 1)]
    for seed, shape in enumerate(shapes * 3):
        batch, _ = random_batch(seed, *shape)
        tokens, generator = batch.tokens, torch.Generator().manual_seed(seed)
        drawn = extremes[torch.randint(6, (4, *tokens.mask.shape), generator=generator)]
        student, tokens.old, tokens.reference, tokens.teacher = drawn * tokens.mask
        share = (1, 0.5, 0)[seed // len(shapes)]
        tokens.route *= torch.rand(len(student), 1, generator=generator) < share
        method = make(kind, REGULARISED, **options)
        assert gradient(method, batch, student).isfinite().all()
        assert loss_and_gradient(method, tokens, student)[0].isfinite()
        assert method.token_weights(tokens, student).isfinite().all()
        assert all(map(math.isfinite, batch.metrics.values()))


@pytest.mark.parametrize(("kind", "weight"), [(Opsd, 1), (SkillSd, 0.001)])
def test_k3_has_the_gradient_of_the_reverse_kl(kind, weight):
    batch, student = random_batch(0)
    tokens = batch.tokens
    _, own = loss_and_gradient(make(kind), tokens, student, "distillation")
    expected = (student - tokens.old).exp() * (student - tokens.teacher)
    assert_close(own * tokens.mask.sum() / weight, expected)


@each([(Sdar, {}), (GrpoOpsd, {}), (Pcsd, {}), (Opsd, {"form": "sdar"})])
def test_the_gap_loss_raises_each_token_by_its_weight(kind, options):
    batch, student = random_batch(0)
    method, tokens = make(kind, **options), batch.tokens
    _, own = loss_and_gradient(method, tokens, student, "distillation")
    assert_close(-own * tokens.mask.sum() / 0.01, method.token_weights(tokens, student))


def test_episode_statistics_count_each_episode_once_and_have_no_penalty():
    batch = batch_of([episode(0, [0, 0, 1], [True, False, True]), episode(0, [0])])
    advantages = make(Grpo, statistics="episode", divide_by_std=False).advantages(batch)
    assert advantages[:, 0].tolist() == [0.5, 0.5, 0.5, -0.5]


def test_equal_scores_that_floats_cannot_hold_give_no_advantage():
    assert not make(Gigpo).advantages(batch_like([[1]] * 7, [9.9] * 7)).any()


def test_an_anchor_joins_the_first_cluster_whose_first_member_is_like_it():
    anchors = ["abcdefghij", "abcdefghiX", "abcdefghYX", "abcdefghij", "abcdefghiX"]
    clusters = anchor_clusters([0, 0, 0, 1, 0], anchors, 0.9)
    assert [clusters.index(cluster) for cluster in clusters] == [0, 0, 2, 3, 0]


def test_a_planners_row_is_not_compared_with_an_agents_step():
    batch, method = batch_like([[1]] * 3, [1, 0, 0]), make(Gigpo)
    batch.rows[1] = dataclasses.replace(batch.rows[1], role=PLANNER)
    first, planned, last = method.clusters(batch)
    assert first == last != planned


def test_the_samplers_correction_weighs_the_policy_loss():
    batch, student = random_batch(0)
    plain = gradient(make(Grpo), batch, student)
    batch.tokens.correction /= 2
    assert torch.equal(gradient(make(Grpo), batch, student), plain / 2)


def test_rlsd_fades_and_then_needs_no_teacher():
    method, (batch, student) = make(Rlsd), random_batch(0)
    assert [method.mix(update) for update in (1, 50, 100, 150)] == [0.495, 0.25, 0, 0]
    base, advantages = make(Grpo).advantages(batch), method.advantages(batch)
    assert batch.metrics == {"rlsd/mix": 0.35}
    assert_close((advantages / base).nan_to_num(1).max(), 1 + 0.35 * 0.2)
    assert_close((advantages / base).nan_to_num(1).min(), 1 - 0.35 * 0.2)
    assert_close(method.token_weights(batch.tokens, student), advantages - base)
    assert set(method.contexts(CONTEXT, batch)) == {SKILLS}
    assert set(method.contexts(CONTEXT, dataclasses.replace(batch, update=100))) == {None}


def pcsd_weight(gaps, at, window=8, decay=0.8, trend=0.3, beta=5, **options):
    """One token's weight, by the formulas and with no tensors."""
    ahead = gaps[at : at + window]
    count, mean = len(ahead), sum(ahead) / len(ahead)
    long = sum(decay**k * gap for k, gap in enumerate(ahead)) / sum(decay**k for k in range(count))
    low, high = options.get("variance_low", 0.05), options.get("variance_high", 0.5)
    share = min(1, max(0, (sum((gap - mean) ** 2 for gap in ahead) / count - low) / (high - low)))
    share = {"always": 1, "never": 0}.get(options.get("smoothing"), share)
    steps = [k - (count - 1) / 2 for k in range(count)]
    slope = sum(map(float.__mul__, steps, ahead)) / (sum(step**2 for step in steps) + 1e-8)
    damping = max(0, 1 - trend * max(0, -slope / (sum(map(abs, gaps)) / len(gaps) + 1e-8)))
    return damping / (1 + math.exp(-beta * ((1 - share) * ahead[0] + share * long)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": 3, "decay": 0.5, "beta": 1},
        {"window": 64, "trend": 2},
        {"decay": 1},
        {"trend": 0},
        {"beta": 0},
        {"smoothing": "always"},
        {"smoothing": "never"},
        {"variance_low": 0.3, "variance_high": 1},
    ],
    ids=str,
)
def test_pcsd_switches(options):
    batch, student = random_batch(2, longest=20)
    tokens = batch.tokens
    weights = make(Pcsd, **options).token_weights(tokens, student)
    for row, own, gaps in zip(batch.rows, weights, tokens.teacher - student, strict=True):
        gaps = gaps[: len(row.response)].tolist()
        expected = [pcsd_weight(gaps, at, **options) for at in range(len(gaps))]
        assert_close(own[: len(gaps)], expected)


def test_pcsd_extremes():
    batch, student = random_batch(0)
    gate = make(Sdar).token_weights(batch.tokens, student)
    for options in ({"weighting": "pointwise"}, {"window": 1}, {"smoothing": "never", "trend": 0}):
        assert_close(make(Pcsd, **options).token_weights(batch.tokens, student), gate)
    tokens = batch_like([[1, 1, 1], [1, 0, 0]], teacher=[[-1, -2, -2.4], [-3, 0, 0]]).tokens
    flat = make(Pcsd, weighting="turn").token_weights(tokens, -2 * tokens.mask)
    assert_close(flat, torch.tensor([[1.0], [-5.0]]).sigmoid() * tokens.mask)


def test_pcsd_is_not_rounded_by_autocast():
    (batch, student), method = random_batch(0), make(Pcsd)
    with torch.autocast("cpu", torch.bfloat16):
        weights = method.token_weights(batch.tokens, student)
    assert torch.equal(weights, method.token_weights(batch.tokens, student))


def test_only_pcsd_has_a_frozen_teacher_by_default():
    assert {kind for kind, options in TAUGHT if make(kind, **options).teacher_is_initial} == {Pcsd}
    assert not make(Pcsd, teacher_weights="current").teacher_is_initial
    assert make(Sdar, teacher_weights="initial").teacher_is_initial


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Grpo, {"gamma": 0.9}, "gamma has no effect with backbone=grpo"),
        (Gigpo, {"backbone": "grpo"}, "backbone: Input should be 'gigpo'"),
        (Opsd, {"beta": 2}, "beta has no effect with form=k3"),
        (Opsd, {"backbone": "gigpo"}, "backbone has no effect with opsd"),
        (GrpoOpsd, {"teacher_weights": "initial"}, "teacher_weights has no effect"),
        (Rlsd, {"fade": False, "fade_updates": 5}, "fade_updates has no effect with fade=false"),
        (Sdar, {"weight": math.nan}, "weight: Input should be a finite number"),
        (Pcsd, {"weighting": "turn", "window": 4}, "window has no effect with weighting=turn"),
        (Pcsd, {"window": 1, "trend": 1}, "trend has no effect with window=1"),
        (Pcsd, {"smoothing": "never", "decay": 1}, "decay has no effect with smoothing=never"),
        (Pcsd, {"smoothing": "always", "variance_low": 0}, "variance_low has no effect"),
        (Pcsd, {"variance_low": 0.5}, "variance_low must be less than variance_high"),
        (Adrs, {"gate": "none", "random_gate": True}, "random_gate has no effect with gate=none"),
        (Adrs, {"gate": "L1", "normalise_value": True}, "normalise_value has no effect"),
        (Adrs, {"gate": "L3", "step_weight": 2}, "step_weight has no effect with backbone=grpo"),
        (Adrs, {"gamma": 0.5}, "gamma has no effect with backbone=grpo"),
        (Adrs, {"window_start": 0.5}, "window_start must be less than window_end"),
    ],
)
def test_refused_options(kind, options, message):
    with pytest.raises(InputError, match=f"^{message}"):
        make(kind, **options)


@each([*TAUGHT, *UNTAUGHT, (Adrs, {"gate": "L3", "gamma": 0.5}), (Adrs, {"gate": "none"})])
def test_recorded_options_can_be_given_back(kind, options):
    recorded = make(kind, **options).options
    assert make(kind, **recorded.model_dump()).options == recorded
