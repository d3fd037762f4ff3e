"""`transfer`: its two arms, its verdict, retention and the native steps that it counts."""

from pathlib import Path

import numpy as np
import pytest

from support.grids import small, with_wins
from support.training import records, same_weights
from twingym.cli.main import main
from twingym.core import InputError
from twingym.core.stats.crossed import Crossed, share_of_gain
from twingym.train import redraw, transfer


@pytest.fixture(scope="module")
def flattered(tmp_path_factory):
    """Its twin says that every first step wins."""
    own = {"native_share": 0.5, "tasks_per_update": 2, "replay_wins": 3, "validation_tasks": 2}
    settings = small(out=tmp_path_factory.mktemp("grid"), **own)
    return transfer("Maze", simulator="reference/false_success:1", **settings)


def report_of(result, before, native, twin, claimed=(0, 0)):
    wins = {("native", 0, "native"): before, ("native", 1, "native"): native}
    wins |= {("twin", 1, "native"): twin, ("twin", 1, "twin"): claimed}
    return redraw(with_wins(result, wins))


@pytest.mark.slow
def test_native_steps_count_the_native_share_and_the_replays(flattered):
    # Two groups of four episodes, of two steps. Two tasks are tested twice and validated twice.
    assert flattered.report["native_steps"] == {
        "native": {"used": 16, "played": 16, "replayed": 0, "evaluation": 16},
        "twin": {"used": 11, "played": 8, "replayed": 3, "evaluation": 16},
    }
    assert [each["episodes"] for each in flattered.report["spent"].values()] == [8, 8]


@pytest.mark.slow
def test_the_twins_claims_are_kept_apart_and_its_cells_warnings_are_carried_over(flattered):
    assert (flattered.in_twin.value, flattered.twin_trained.value) == (1, 0)
    (warning,) = flattered.report["warnings"]
    assert warning.startswith("In twin, seed 0: Phantom wins were rewarded: of 3 wins")
    assert warning.endswith("Likewise in seed 1.")
    points = flattered.report["checkpoints"]
    assert [(each["native"], each["twin"]) for each in points] == [(0, 1)] * 6
    page = (flattered.folder / "report.html").read_text()
    assert page.count("100% in the twin, 0% natively") == 6 and "Phantom wins" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("native", "twin", "verdict", "retention"),
    [
        ((80, 80), (80, 80), "holds", 1),
        ((80, 80), (50, 50), "fails", 0.5),
        ((80, 80), (70, 90), "inconclusive", 1),
        ((30, 90), (30, 90), "holds", None),
    ],
)
def test_the_verdict_and_retention(flattered, native, twin, verdict, retention):
    result = report_of(flattered, (20, 20), native, twin)
    assert result.verdict == verdict
    assert result.gap.value == pytest.approx((sum(twin) - sum(native)) / 200)
    assert (result.retention and result.retention.value) == pytest.approx(retention)
    assert any("nothing to transfer" in each for each in result.report["warnings"]) != bool(
        retention
    )


@pytest.mark.slow
def test_a_flattering_twin_draws_a_warning_and_the_report_prints_for_a_paper(flattered, capsys):
    result = report_of(flattered, (20, 20), (60, 60), (30, 30), claimed=(90, 90))
    assert "flatters the policy that was trained in it, by +60" in result.report["warnings"][0]
    assert main(["report", "copy", "--markdown"]) == 0
    printed = capsys.readouterr().out
    assert "Transfer fails by more than 5 points" in printed and "| Retention | 25% (" in printed


def test_retentions_interval_covers_the_true_ratio():
    rng, hits = np.random.default_rng(0), []

    def scores(rate):
        wins = rng.random((5, 200)) < rate + rng.normal(0, 0.04, (5, 1))
        return Crossed((np.stack([wins.astype(float)] * 3),))

    for _ in range(40):
        found = share_of_gain(scores(0.5), scores(0.7), scores(0.2))
        hits.append(0.2 < found.low <= 0.6 <= found.high < 1.1)
    assert sum(hits) >= 37


@pytest.mark.slow
def test_the_control_has_no_judge_and_an_exact_twin_trains_the_same_weights():
    settings = small(seeds=1, env_options={"max_steps": 2, "judge": "reference/exact"})
    result = transfer("Maze", simulator="native", **settings)
    native, twin = (result.folder / cell["folder"] for cell in result.report["cells"])
    assert same_weights(native / "model", twin / "model")
    judged = ["judged" in records(each, "evaluations")[0]["episodes"][0] for each in (native, twin)]
    assert judged == [False, True]
    assert result.verdict == "inconclusive"  # one seed shows nothing


@pytest.mark.slow
def test_a_budget_is_for_the_whole_grid_and_a_stopped_arm_gives_no_verdict(serve):
    server = serve(lambda _: "Nothing happens.")
    result = transfer("Maze", simulator=server.model, call_budget=2, **small())
    assert len(server.requests) == result.report["usage"]["calls"] == 2
    assert (result.complete, result.verdict, result.gap) == (False, None, None)
    assert result.native_trained and "Raise --call-budget" in result.report["stopped"]
    assert not transfer("Maze", simulator=server.model, call_budget=2, **small()).complete
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "needs --simulator"), ({"simulator": "native", "margin": 5}, "such as 0.05")],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        transfer("Maze", **small(model="tiny", **settings))
    assert not Path("grid").exists()
