"""Single cases of a parametrised test that are kept out of the quick tests."""

import pytest


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)
