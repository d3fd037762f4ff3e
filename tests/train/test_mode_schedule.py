"""Which groups of a run in a twin are played natively."""

import pytest

from support.training import records, small_run
from twingym.train import Method
from twingym.train.rollouts.context import NativeShare


@pytest.mark.parametrize(
    ("share", "modes"), [(0, "tttttttt"), (0.25, "tttntttn"), (0.4, "ttntnttn"), (1, "nnnnnnnn")]
)
def test_a_native_share_is_spread_evenly(share, modes):
    assert "".join(NativeShare(share).mode(number, 1)[0] for number in range(8)) == modes


class TwinFirst:
    def mode(self, number, update):
        return "twin" if update == 1 else "native"


class Graduating(Method):
    def mode_schedule(self):
        return TwinFirst()


def test_another_schedule_needs_no_change_to_the_loop():
    small_run(method=Graduating, simulator="reference/identity", simulate_admissible=True)
    played = [(each["steps/twin"] > 0, each["steps/native"] > 0) for each in records("run")]
    assert played == [(True, False), (False, True)]
