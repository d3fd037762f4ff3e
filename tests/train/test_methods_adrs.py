"""ADRS's traps, schedule and controls."""

import dataclasses

import pytest
import torch

from support.batches import (
    CASES,
    CONTEXT,
    SKILLS,
    assert_close,
    batch_like,
    batch_of,
    episode,
    gradient,
    make,
    random_batch,
)
from twingym.train.data.advantages import group_mean, normalised
from twingym.train.methods import adrs_formulas as formulas
from twingym.train.methods.adrs import Adrs
from twingym.train.methods.grpo import Grpo
from twingym.train.teachers.context import Context


def shaping(batch, settings=None, **options):
    make(Adrs, settings, **options).advantages(batch)
    return batch.tokens.extra["shaping"]


def gates(batch, settings=None, **options):
    """The gate on each token that moved, read from its effect."""
    ungated = shaping(batch, gate_position="after", tau=0) * 2
    moved = ungated.abs() > 1e-6
    return moved, shaping(batch, settings, gate_position="after", **options)[moved] / ungated[moved]


@pytest.mark.parametrize("per_turn", [True, False])
def test_adding_the_teacher_reward_to_the_rewards_would_change_nothing(per_turn):
    batch, _ = random_batch(0)
    scores = make(Grpo).scores(batch)
    rewards = 0.02 * formulas.token_scores(batch.tokens.teacher, batch.tokens.mask, per_turn)
    assert rewards.abs().max() > 0.02
    assert_close(
        normalised(scores + rewards.sum(1), batch.groups), normalised(scores, batch.groups)
    )


def test_whitening_cancels_the_released_gate_and_no_other():
    batch, _ = random_batch(0)
    ungated = shaping(batch, gate="none")
    assert ungated.abs().max() > 0.02
    assert_close(shaping(batch), ungated, rtol=0, atol=5e-6)
    for options in ({"gate_position": "after"}, {"gate": "L1"}, {"gate": "L3"}):
        assert (shaping(batch, **options) - ungated).abs().max() > 2e-3


@pytest.mark.parametrize("seed", range(3))
def test_the_teacher_value_is_a_scaled_covariance(seed):
    alpha, returns = torch.rand(2, 12, generator=torch.Generator().manual_seed(seed)).double()
    groups = torch.arange(12) % 3
    mean = group_mean(alpha, groups)
    covariance = group_mean(alpha * returns, groups) - mean * group_mean(returns, groups)
    assert_close(formulas.teacher_value(alpha, returns, groups), covariance / (mean * (1 - mean)))


def test_the_token_gate_compares_the_teacher_with_the_reference():
    batch, _ = random_batch(0)
    gap = batch.tokens.teacher - batch.tokens.reference
    moved, own = gates(batch, gate="L1", tau=3)
    assert_close(own, torch.sigmoid(3 * gap / gap[batch.tokens.mask > 0].std())[moved])
    needs = [make(Adrs, gate=gate).needs_reference for gate in ("L1", "L2", "L3", "none")]
    assert needs == [True, False, False, False]


def test_the_step_gate_reads_discounted_returns():
    batch, _ = random_batch(0)
    assert (gates(batch, gate="L3")[1] - gates(batch, gate="L3", gamma=0.1)[1]).abs().max() > 0.02


def test_a_normalised_value_does_not_depend_on_the_reward_scale():
    given, expected = CASES["adrs_released"]
    value = torch.tensor(expected["d"])[:, None]
    for scale in (1, 0.1):
        scores = [scale * score for score in given["row_scores"]]
        batch = batch_like(given["mask"], scores, given["group"], teacher=given["teacher"])
        moved, own = gates(batch, normalise_value=True)
        assert_close(own, torch.sigmoid(2 * value / value.std()).expand_as(moved)[moved])
        assert_close(gates(batch)[1], torch.sigmoid(2 * scale * value).expand_as(moved)[moved])


def test_under_gigpo_the_largest_advantage_decides_the_skip_and_the_clip():
    # Both episodes of group 0 win, but one sooner, which only GiGPO's step advantage sees.
    sooner = [episode(0, [1], lengths=[2]), episode(0, [0, 1], lengths=[2, 2])]
    others = [episode(group, [reward], lengths=[2]) for group in (1, 2) for reward in (0, 1)]
    batch = batch_of([*sooner, *others], teacher=[[-1, -2]] * 7)
    options = {"eta": 1, "adaptive_clip": True, "divide_by_std": False}
    assert_close(shaping(batch, **options)[:, 0], [0] * 3 + [0.2] * 4)
    own = shaping(batch, backbone="gigpo", **options)
    assert_close(own[:, 0], [0.2 * 0.025] * 3 + [0.2] * 4)


def test_the_adaptive_clip_takes_its_median_over_the_groups_that_are_shaped():
    scores, groups = [0, 1, 0, 2, 0, 4, 1, 1, 0, 0, 5], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]
    batch = batch_like([[1, 1]] * 11, scores, groups, teacher=[[-1, -2]] * 11)
    own = shaping(batch, eta=1, shaping_clip=0.4, adaptive_clip=True)
    assert_close(own[:, 0], [0.2] * 2 + [0.4] * 4 + [0] * 5)


def test_the_confidence_temperature():
    # c - mean c is 1 for the winner and -1 for the loser, so d = 2 alpha - 1.
    batch = batch_like([[1, 1]] * 2, [1, 0], teacher=[[-0.5, -1.5], [-2, -4]])
    value = 2 * torch.tensor(1 / 4).sigmoid() - 1
    assert_close(gates(batch, confidence_temperature=4)[1], torch.sigmoid(2 * value).expand(4))


def test_unrouted_rows_stay_out_of_the_statistics():
    options = {"normalisation": "global", "gate_position": "after", "adaptive_clip": True}
    batch, _ = random_batch(0)
    rows = [row for row, rollout in enumerate(batch.rollouts) if len(rollout.rows) != 2]
    episodes = list(dict.fromkeys(batch.rollouts[row] for row in rows))
    alone = batch_of(episodes, teacher=batch.tokens.take(rows).teacher)
    batch.tokens.route[[row for row in range(len(batch.rows)) if row not in rows]] = 0
    batch.tokens.teacher *= batch.tokens.route
    assert len(rows) < len(batch.rows)
    assert_close(shaping(batch, **options)[rows], shaping(alone, **options), rtol=0, atol=1e-8)
    assert batch.metrics == alone.metrics


def test_the_window():
    method = make(Adrs)
    assert method.window(150) == range(21, 71)
    assert method.window(300) == range(41, 141)
    assert make(Adrs, window_start=0, window_end=1).window(7) == range(1, 8)
    for own in (method, make(Adrs, window_start=0.99, window_end=1)):
        for updates in range(1, 30):
            assert 1 <= own.window(updates)[0] <= own.window(updates)[-1] <= updates


@pytest.mark.parametrize(("update", "inside"), [(20, False), (21, True), (70, True), (71, False)])
def test_the_teacher_and_the_raised_entropy_weight_keep_to_the_window(update, inside):
    def gradient_of(method):
        batch, student = random_batch(0)
        return gradient(method, dataclasses.replace(batch, update=update), student)

    batch = dataclasses.replace(random_batch(0)[0], update=update)
    assert set(make(Adrs).contexts(CONTEXT, batch)) == {SKILLS if inside else None}
    assert set(make(Adrs, eta=0).contexts(CONTEXT, batch)) == {None}
    control = make(Adrs, {"entropy_weight": 0.001}, eta=0, window_entropy_weight=0.01)
    grpo = make(Grpo, {"entropy_weight": 0.01 if inside else 0.001})
    assert torch.equal(gradient_of(control), gradient_of(grpo))


def test_an_empty_skill_block_is_routed_and_needs_no_skills():
    method, (batch, _) = make(Adrs, empty_skills=True), random_batch(0)
    method.prepare(None)
    assert set(method.contexts(None, batch)) == {Context("")}


@pytest.mark.parametrize("gate", ["L2", "L3"])
def test_random_gates_are_the_real_ones_of_the_shaped_groups_in_a_seeded_order(gate):
    # Groups 4 to 7 win throughout, and so are not shaped.
    episodes = [episode(g, [float(n <= g)], lengths=[2]) for g in range(8) for n in range(5)]
    teacher = -3 * torch.rand(40, 2, generator=torch.Generator().manual_seed(0))
    batch = batch_of(episodes, teacher=teacher)

    def drawn(seed, update):
        own = dataclasses.replace(batch, update=update)
        return gates(own, {"seed": seed}, gate=gate, random_gate=True)[1]

    real, first = gates(batch, gate=gate)[1], drawn(0, 30)
    assert len(real) == 40
    assert_close(first.sort().values, real.sort().values)
    assert_close(first.view(4, 10), first.view(4, 10)[:, :1].expand(4, 10))
    assert torch.equal(first, drawn(0, 30))
    for others in ([drawn(seed, 30) for seed in (1, 2)], [drawn(0, at) for at in (31, 32)]):
        assert any((other - first).abs().max() > 1e-3 for other in others)


def test_random_token_gates_keep_their_mean():
    batch, _ = random_batch(0)
    real, mean = gates(batch, gate="L1")[1], batch.metrics["adrs/gate"]
    assert (gates(batch, gate="L1", random_gate=True)[1] - real).abs().max() > 0.5
    assert_close(batch.metrics["adrs/gate"], mean)


def test_sign_agreement_between_halves_of_a_groups_episodes():
    # Episodes alternate between halves, and the teacher is surer of a group's first two.
    rewards = [(1, 1, 0, 0), (0, 0, 1, 1), (1, 0, 0, 1), (1, 1, 0, 1), (10, 10, 10, 10)]
    episodes = [episode(g, [0, each]) for g, own in enumerate(rewards) for each in own]
    batch = batch_of(episodes, teacher=([[-1]] * 4 + [[-2]] * 4) * 5)
    shaping(batch)
    assert batch.metrics["adrs/sign_agreed"] == 2
    assert batch.metrics["adrs/sign_compared"] == 3
    assert batch.metrics["adrs/sign_agreement"] == 2 / 3

    batch = batch_of(episodes[-4:], teacher=[[-1]] * 4 + [[-2]] * 4)
    shaping(batch)
    assert batch.metrics["adrs/sign_compared"] == 0
    assert "adrs/sign_agreement" not in batch.metrics


def test_a_teacher_of_noise_agrees_with_itself_by_chance():
    generator = torch.Generator().manual_seed(0)
    rewards = torch.rand(400, 8, generator=generator).tolist()
    episodes = [episode(g, [0, each]) for g, own in enumerate(rewards) for each in own]
    # Both turns of an episode score alike, so halves that shared episodes would always agree.
    teacher = -torch.rand(3200, 1, generator=generator).repeat_interleave(2, 0)
    batch = batch_of(episodes, teacher=teacher)
    shaping(batch)
    assert batch.metrics["adrs/sign_compared"] == 400
    assert 0.42 < batch.metrics["adrs/sign_agreement"] < 0.58
