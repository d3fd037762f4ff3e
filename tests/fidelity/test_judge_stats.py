"""Ranks, kappa and corrected scores, against published figures and other implementations."""

import csv
import random
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from twingym.core.stats.agreement import (
    holm,
    kappa,
    kappa_estimate,
    kendall_tau,
    mmrv,
    rank_agreement,
    regret,
    sign_test,
)
from twingym.core.stats.corrected import Scored, corrected_score
from twingym.core.stats.estimates import mean_of_means, span


def rows(data, name):
    return list(csv.DictReader((data / "judges" / name).read_text().splitlines()))


@pytest.mark.parametrize(("task", "published"), [("pick_coke_can", 0.031), ("move_near", 0.111)])
def test_mmrv_is_simplers(data, task, published):
    found = [row for row in rows(data, "simpler_success_rates.csv") if row["task"].endswith(task)]
    real, simulated = ([float(row[side]) for row in found] for side in ("real", "sim"))
    assert mmrv(real, simulated) == pytest.approx(published, abs=5e-4)


def test_tau_is_scipys_and_regret_shares_ties():
    rng = np.random.default_rng(0)
    for real, simulated in rng.integers(0, 4, (50, 2, 7)):
        assert kendall_tau(real, simulated) == pytest.approx(stats.kendalltau(real, simulated)[0])
    assert kendall_tau([1, 2, 3], [1, 1, 1]) is None
    assert regret([0.9, 0.5, 0.1], [0.2, 0.3, 0.1 + 0.2]) == pytest.approx(0.6)


def test_a_perfect_twin_seldom_passes_the_noise_floor(monkeypatch):
    monkeypatch.setattr("twingym.core.stats.agreement.RESAMPLES", 100)
    rng, chances = np.random.default_rng(0), np.array([[0.3], [0.35], [0.4], [0.5]])
    draws = rng.random((60, 2, 4, 100)) < chances
    assert sum(rank_agreement(*draw)["beyond_noise"] for draw in draws) <= 6


def test_reversing_agents_that_are_close_but_clearly_ordered_is_beyond_noise():
    nested = [[task < wins for task in range(100)] for wins in (56, 50, 44)]
    assert rank_agreement(nested, nested[::-1])["beyond_noise"]


@pytest.mark.slow
def test_weighted_kappa_is_scikit_learns():
    from sklearn.metrics import cohen_kappa_score

    first = np.random.default_rng(0).integers(0, 5, 200)
    second = np.clip(first + np.random.default_rng(1).integers(-2, 2, 200), 0, 4)
    expected = cohen_kappa_score(first, second, weights="quadratic")
    assert kappa(zip(first, second, strict=True), 5) == pytest.approx(expected)


def test_perfect_agreement_on_few_tasks_is_not_certain():
    found = kappa_estimate({str(task): [(task % 2, task % 2)] for task in range(20)})
    assert found.value == 1 and found.low < 0.92


def test_the_sign_test_is_exact_and_holm_steps_down():
    assert sign_test([1] * 9 + [-0.5] * 2 + [0] * 30) == pytest.approx(
        stats.binomtest(9, 11).pvalue
    )
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == pytest.approx(
        {"a": 0.03, "b": 0.06, "c": 0.06}
    )


def test_an_average_over_unequal_benchmarks_is_covered():
    rng, hits = random.Random(0), 0
    for _ in range(100):
        groups = [[span([rng.random() < p]) for _ in range(n)] for p, n in ((0.9, 12), (0.05, 70))]
        found = mean_of_means(groups)
        assert found.value == pytest.approx(fmean(fmean(s.value for s in g) for g in groups))
        hits += found.low <= 0.475 <= found.high
    assert hits >= 95


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.1, 0.45, 0.9])
def test_without_smoothing_the_corrected_score_is_ppi_pys(noise):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rng = np.random.default_rng(0)
    truth = (rng.random(1000) < 0.4).astype(float)
    cheap = np.where(rng.random(1000) < noise, 1 - truth, truth)
    episodes = [Scored(str(n), cheap[n], truth[n] if n < 80 else None) for n in range(1000)]
    ours, theirs = (
        corrected_score(episodes, smooth=False).score,
        (truth[:80], cheap[:80], cheap[80:]),
    )
    expected = np.ravel([ppi_mean_pointestimate(*theirs), *ppi_mean_ci(*theirs, alpha=0.05)])
    assert (ours.value, ours.low, ours.high) == pytest.approx(tuple(expected), abs=1e-12)


def test_repeating_a_tasks_episodes_adds_no_certainty():
    rng = random.Random(0)
    truths = [rng.random() < 0.5 for _ in range(600)]
    once = [Scored(str(n), y != (n % 7 == 0), y if n < 100 else None) for n, y in enumerate(truths)]
    single, repeated = (corrected_score(once * k, smooth=False).score for k in (1, 5))
    assert (repeated.low, repeated.high) == pytest.approx((single.low, single.high), abs=1e-3)


def test_an_agent_that_always_wins_scores_one_without_certainty():
    found = corrected_score([Scored(str(n), 1, 1 if n < 30 else None) for n in range(300)]).score
    assert found.value == found.high == 1 and found.low < 0.92


@pytest.mark.parametrize("labelled", [30, 100])
def test_corrected_scores_cover_nq301(data, labelled):
    verdicts = [(int(r["judge"]), int(r["truth"])) for r in rows(data, "nq301_verdicts.csv")]
    rng, truth, hits = random.Random(0), fmean(y for _, y in verdicts), 0
    for _ in range(1000):
        drawn = enumerate(rng.choices(verdicts, k=labelled + 300))
        found = corrected_score([Scored(n, f, y if n < labelled else None) for n, (f, y) in drawn])
        hits += found.score.low <= truth <= found.score.high
    assert hits >= 940
