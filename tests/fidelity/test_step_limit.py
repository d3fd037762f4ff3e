import pytest
from gymnasium.wrappers import TimeLimit

from support import NO_EXTRAS
from support.counter import Counter
from twingym.fidelity import check


@pytest.mark.parametrize(
    ("twin", "verdict"),
    [(lambda: TimeLimit(Counter(), 20), "unfaithful"), (Counter, "faithful")],
    ids=["longer", "unstated"],
)
def test_a_twin_may_not_state_a_longer_step_limit(twin, verdict):
    result = check(lambda: TimeLimit(Counter(), 8), twin=twin, threshold=0.25, **NO_EXTRAS)
    assert result.verdict == verdict
