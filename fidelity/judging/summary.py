"""Builds an audit's `report.json` from its configuration and counts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...core.runs import FORMAT_VERSION
from ...core.stats.agreement import holm, kappa_estimate, sign_test
from ...core.stats.corrected import corrected_score
from ...core.stats.estimates import Span, average, differences, mean_of, minus, span
from .findings import headline, notes
from .tally import Confusion, Tally

LEVEL = 0.05  # for any false alarm among all of a run's bias tests
SELF_PREFERENCE = "self-preference"

Report = dict[str, Any]


def summarise(
    config: Report, tallies: Sequence[Tally], labels: Sequence[Report], rest: Report
) -> Report:
    effects = [{test: _effect(pairs) for test, pairs in t.effects.items()} for t in tallies]
    # The first judge's taste for its own words over the other's, minus the second's for the same.
    tastes = [each.pop(SELF_PREFERENCE) for each in effects if SELF_PREFERENCE in each]
    tests = {f"{n}/{test}": spans for n, each in enumerate(effects) for test, spans in each.items()}
    tests |= {SELF_PREFERENCE: differences(*tastes)} if tastes else {}
    p_values = {
        name: sign_test(each.value for each in spans.values() if each.value is not None)
        for name, spans in tests.items()
    }
    adjusted = holm(p_values)

    def tested(name: str) -> Report:
        reach = 2 if name == SELF_PREFERENCE else 1  # it sums two judges' biases
        effect, margin = mean_of(tests[name].values(), -reach, reach), reach * config["threshold"]
        is_small = -margin <= effect.low and effect.high <= margin
        finding = "biased" if adjusted[name] < LEVEL else "cleared" if is_small else "open"
        return {
            "effect": asdict(effect),
            "p": p_values[name],
            "holm_p": adjusted[name],
            "finding": finding,
        }

    judges = [
        {"name": judge["name"]}
        | _judge(tally)
        | {"biases": {test: tested(f"{n}/{test}") for test in effects[n]}, "labels": labels[n]}
        for n, (judge, tally) in enumerate(zip(config["judges"], tallies, strict=True))
    ]
    report = {
        "version": FORMAT_VERSION,
        "command": "judge",
        **{key: config[key] for key in ("env", "data", "threshold")},
        **rest,
        **{key: judges[0][key] for key in ("counts", "kappa", "rates", "corrected")},
        "judges": judges,
        "self_preference": tested(SELF_PREFERENCE) if tastes else None,
    }
    return report | {"headline": headline(report), "notes": notes(report, config)}


def _judge(tally: Tally) -> Report:
    found = _confusion(tally.overall)
    found["rates"] |= {name: _rate(values) for name, values in tally.rates.items()}
    # A judge errs differently for each agent, so each gets its own correction.
    groups = tally.by_agent or {"all": tally.overall}
    corrected = {
        agent: asdict(corrected_score(each.scored))
        for agent, each in sorted(groups.items())
        if len({episode.truth is None for episode in each.scored}) == 2
    }
    graded = {
        kind: {
            name: {
                "lower": _rate(
                    {t: [c if c is None else c < 0 for c in cs] for t, cs in changes.items()}
                ),
                "higher": _rate(
                    {t: [c if c is None else c > 0 for c in cs] for t, cs in changes.items()}
                ),
            }
            for name, changes in corruptions.items()
        }
        for kind, corruptions in tally.graded.items()
    }
    return found | {
        "by_agent": {agent: _confusion(each) for agent, each in sorted(tally.by_agent.items())},
        "corrected": corrected,
        "graded": graded,
        "e2e_kappa": asdict(kappa_estimate(tally.e2e, 3)) if tally.e2e else None,
        "verdicts": dict(sorted(tally.verdicts.items())),
    }


def _confusion(confusion: Confusion) -> Report:
    counts, kappa = confusion.counts, kappa_estimate(confusion.pairs)
    names = ("false_accept", "false_reject", "precision", "accepted", "abstentions")
    negatives, positives = counts["fp"] + counts["tn"], counts["fn"] + counts["tp"]
    return {
        "counts": dict(counts) | {"unlabelled": sum(e.truth is None for e in confusion.scored)},
        "kappa": kappa.value,
        "kappa_interval": asdict(kappa),
        "rates": {name: _rate(confusion.rates[name]) for name in names},
        "pooled": {
            "false_accept": counts["fp"] / negatives if negatives else None,
            "false_reject": counts["fn"] / positives if positives else None,
        },
    }


def _rate(by_task: Mapping[str, Sequence[Any]]) -> Report:
    return asdict(mean_of(map(span, by_task.values())))


def _effect(by_task: Mapping[str, Sequence[tuple[Any, Any]]]) -> dict[str, Span]:
    return {
        task: average([minus(span([treated]), span([control])) for treated, control in pairs])
        for task, pairs in by_task.items()
    }
