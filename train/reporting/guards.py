"""What a report says of a guard: its rules, its cost, and whether training kept it."""

from collections.abc import Iterator, Mapping, Sequence

from ...core.journal import Journal
from ...core.records import JsonObject
from ...core.report.numbers import plural, with_interval
from ...core.report.tables import Table
from ...simulators.guard.rules import Guard
from .records import Records

GUARD, UNGUARDED = "guard", "unguarded"  # folders
REPLAYS, RULES, CHOICES = "replays", "rules", "choices"  # journals in the first


def rule_records(guard: Guard) -> list[JsonObject]:
    """Return each rule in words with its evidence, and then each exception."""
    counts = [{"faults": rule.faults, "sound": rule.sound} for rule in guard.rules]
    counts += [{"faults": None, "sound": None}] * len(guard.real_wins)
    return [{"rule": text} | each for text, each in zip(guard.explain(), counts, strict=True)]


def summarise_guard(config: JsonObject, records: Records) -> JsonObject | None:
    """Return a training run's `guard`, or None if it has none."""
    if not config.get("guard"):
        return None
    folder, scope = records.folder / GUARD, records.scope
    learnt = filter(records.counts, Journal(folder / f"{RULES}.jsonl"))
    latest = {each.pop("benchmark"): each for each in learnt}
    choices = Journal(folder / f"{CHOICES}.jsonl") if scope["chosen"] is not None else ()
    choice = {each["update"]: each for each in choices}.get(scope["updates"])
    return {
        "budget": config["guard"]["episodes"],
        "benchmarks": latest,
        "kept": choice["kept"] if choice else None,
        "validation": {arm: choice[arm] for arm in ("guarded", UNGUARDED)} if choice else None,
        "native_episodes": {
            "learning": sum(each["native_episodes"] for each in latest.values()),
            "choosing": choice["episodes"] if choice else 0,
        },
    }


def guard_sentence(guard: JsonObject) -> str:
    """Say what became of a finished run's guard."""
    spent = guard["native_episodes"]
    replays = plural(spent["learning"], "native replay")
    if guard["kept"] is None:
        return f"The guard found no kind of step to distrust in {replays}, and changed nothing."
    guarded, unguarded = map(with_interval, guard["validation"].values())
    return (
        f"The guard, learnt from {replays}, was {'kept' if guard['kept'] else 'dropped'}: on "
        f"{plural(spent['choosing'], 'native validation episode')}, success was {guarded} with "
        f"it and {unguarded} without."
    )


def guard_notes(guard: JsonObject | None) -> Iterator[str]:
    if not guard:
        return
    if guard["kept"] is False:
        yield (
            "The test scores and the model are the unguarded policy's. The curves and the totals "
            f"are those of guarded training, and the other's are in {GUARD}/{UNGUARDED}."
        )
    elif guard["kept"]:
        yield (
            "The twin's scores are with the guard. The totals leave out the policy that was "
            f"trained without it, whose records are in {GUARD}/{UNGUARDED}."
        )
    for name, each in guard["benchmarks"].items():
        yield from faults_left(each, f"{name}'s guard")


def faults_left(tally: Mapping[str, int], subject: str) -> Iterator[str]:
    """Say how many of the replayed faults no rule covers, if any."""
    if left := tally["faults_left"]:
        yield (
            f"{subject} lets through {left:,} of the {tally['lenient_faults']:,} replayed faults "
            "that favoured the agent. They were too few to learn from, or nothing that the agent "
            "sees tells them from sound steps."
        )


def rule_table(title: str, rules: Sequence[JsonObject]) -> Table:
    rows = [
        [each["rule"], *("" if each[n] is None else f"{each[n]:,}" for n in ("faults", "sound"))]
        for each in rules
    ]
    return Table(title, ["Rule", "Replayed faults stopped", "Sound steps spoilt"], rows)
