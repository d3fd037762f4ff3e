"""The typed keywords of each public function are the fields of its configuration."""

import dataclasses

import pytest

from twingym.agents.evaluation.settings import EvalConfig, EvalKeywords
from twingym.agents.options import AgentConfig, AgentKeywords
from twingym.fidelity.config import CheckConfig, CheckKeywords
from twingym.fidelity.judging.settings import JudgeAuditConfig, JudgeKeywords
from twingym.simulators.config import JudgeConfig, TwinConfig, TwinKeywords
from twingym.simulators.options import TrainingOptions
from twingym.train.commands.fit.settings import FitConfig, FitKeywords
from twingym.train.commands.grids.settings import (
    CompareConfig,
    CompareKeywords,
    TransferConfig,
    TransferKeywords,
)
from twingym.train.diagnostics.settings import (
    ReplayAuditConfig,
    ReplayAuditKeywords,
    RescoreConfig,
    RescoreKeywords,
)
from twingym.train.settings import TrainConfig, TrainKeywords

FOR_TRAINING = [field.name for field in dataclasses.fields(TrainingOptions)]


@pytest.mark.parametrize(
    ("keywords", "configs", "positional", "further"),
    [
        (CheckKeywords, [CheckConfig], {"env"}, set()),
        (EvalKeywords, [EvalConfig], {"env"}, set()),
        (JudgeKeywords, [JudgeAuditConfig], {"env"}, set()),
        (AgentKeywords, [AgentConfig], {"agent"}, set()),
        (TwinKeywords, [TwinConfig, JudgeConfig], {"simulator"}, {"cache", *FOR_TRAINING}),
        (TrainKeywords, [TrainConfig], {"env"}, {"test_split"}),
        (FitKeywords, [FitConfig], {"env"}, set()),
        (CompareKeywords, [CompareConfig, TrainConfig], {"env"}, {"test_split"}),
        (TransferKeywords, [TransferConfig, TrainConfig], {"env"}, {"test_split"}),
        (ReplayAuditKeywords, [ReplayAuditConfig], {"env"}, set()),
        (RescoreKeywords, [RescoreConfig], set(), set()),
    ],
)
def test_keywords_are_the_fields(keywords, configs, positional, further):
    fields = {name for config in configs for name in config.model_fields}
    assert keywords.__optional_keys__ == (fields - positional) | further
    assert not keywords.__required_keys__
