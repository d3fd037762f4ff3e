import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twingym.core.stats import intervals, sequential
from twingym.core.stats.estimates import Count, estimate, paired_difference
from twingym.fidelity.gates import Rule


def interval(values, bounds=intervals):
    return bounds.lower_bound(values), bounds.upper_bound(values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 0, 0, 0, 0.05, 0.1, 0.1, 0.2, 0.25, 0.5], (0.04254, 0.40279)),
        ([1] * 10 + [0] * 90, (0.04900, 0.17622)),
        ([1 - 1e-9] * 10 + [1e-9] * 90, (0.04900, 0.17622)),  # through the recursion
        ([], (0, 1)),
        ([0.5], (0.0125, 0.9875)),
    ],
)
def test_known_intervals(values, expected):
    assert interval(values) == pytest.approx(expected, abs=6e-6)


def test_gaffke_equals_its_definition_by_sampling():
    rng = np.random.default_rng(0)
    values = rng.beta(1, 4, 25)
    weights = rng.dirichlet(np.ones(26), 200_000)
    low, high = (
        np.quantile(weights[:, :25] @ values, 0.025),
        np.quantile(weights @ [*values, 1], 0.975),
    )
    assert interval(values) == pytest.approx((low, high), abs=1e-3)


@given(st.lists(st.fractions(0, 1, max_denominator=50).map(float), min_size=1, max_size=30))
def test_every_interval_holds_the_mean(values):
    for bounds in (intervals, sequential):
        low, high = interval(values, bounds)
        assert 0 <= low <= np.mean(values) + 1e-7 and np.mean(values) - 1e-7 <= high <= 1


def test_the_linear_bound_covers_and_is_not_much_wider():
    rng = np.random.default_rng(1)
    samples = rng.binomial(10, rng.beta(0.3, 2.7, (100, 1001))) / 10
    bounds = np.array([interval(sample) for sample in samples])
    assert np.mean((bounds[:, 0] <= 0.1) & (bounds[:, 1] >= 0.1)) >= 0.95
    low, high = interval(samples[0, :1000])
    assert high - low < np.ptp(bounds[0]) < 2 * (high - low)


@pytest.mark.parametrize(
    ("faults", "status"), [(4, "passed"), (5, "open"), (16, "open"), (17, "failed")]
)
def test_what_a_hundred_pass_fail_tasks_can_show(faults, status):
    counts = [Count(1, int(task < faults)) for task in range(100)]
    assert Rule(["step_faults"], 0.1, anytime=False).status(counts) == status


@pytest.mark.parametrize(("anytime", "needed"), [(False, 36), (True, 43)])
def test_how_many_tasks_a_spotless_twin_needs(anytime, needed):
    rule = Rule(["step_faults"], 0.1, anytime)
    assert [rule.status([Count(5)] * tasks) for tasks in (needed - 1, needed)] == ["open", "passed"]


def test_conviction_is_corrected_for_the_number_of_gates():
    counts = [Count(1, int(task < 17)) for task in range(100)]
    assert Rule(["a", "b", "c"], 0.1, anytime=False).status(counts) == "open"


@pytest.mark.slow
def test_looking_after_every_task_rarely_decides_a_twin_at_the_threshold():
    samples = np.random.default_rng(2).binomial(1, 0.1, (300, 100)).astype(float)
    for proves in (sequential.proves_above, sequential.proves_below):
        wrong = sum(any(proves(row[:n], 0.1, 0.025) for n in range(2, 101, 2)) for row in samples)
        assert wrong <= 0.025 * len(samples)


def test_undecided_and_failed_steps_widen_the_interval_but_are_not_faults():
    clean, undecided, failed = (
        estimate([Count(10, 2, **kind)] * 50) for kind in ({}, {"undecided": 2}, {"failed": 2})
    )
    assert (clean.value, undecided.value, failed.value) == pytest.approx((0.2, 0.2, 0.25))
    assert clean.low == undecided.low == failed.low
    assert clean.high + 0.15 < undecided.high == failed.high
    assert estimate([Count(3, failed=3)]).value is None


def test_tasks_weigh_the_same_whatever_their_length():
    assert estimate([Count(1, 1), Count(99, 0)]).value == 0.5


def test_a_paired_difference_sees_through_differences_between_tasks():
    base = np.random.default_rng(3).integers(0, 8, 60)
    first, second = (
        {str(t): Count(10, int(n) + extra) for t, n in enumerate(base)} for extra in (2, 0)
    )
    difference = paired_difference(first, second)
    assert difference.value == pytest.approx(0.2) and 0.1 < difference.low < 0.2 < difference.high
