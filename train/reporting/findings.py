"""A training run's sentences: what was found, and what to keep in mind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.records import JsonObject
from ...core.report.numbers import percent, plural, points_with_interval, with_interval
from .guards import guard_notes, guard_sentence

BLIND_TWIN_NOTE = (
    "A twin that is not told the whole hidden state makes up another world, so there a phantom "
    "win need not be its fault, or the policy's trick."
)


def direction(change: Mapping[str, Any] | None) -> int:
    """1 or -1 if the interval lies to that side of zero, or else 0."""
    return (change["low"] > 0) - (change["high"] < 0) if change else 0


def last_update(report: JsonObject) -> int:
    """The last update that has records. A stopped run's `updates` is the last with a checkpoint."""
    return max((stage["last"] for stage in report["training"]["stages"]), default=0)


def headline(report: JsonObject) -> str:
    before, after, change = (report["native"][name] for name in ("before", "after", "change"))
    if report["chosen"] is None or after is None:
        return _without_result(report)
    if after["value"] is None:
        return "No test episode of some benchmark was finished, so there is no overall score."
    score = f"{with_interval(after)} on {plural(after['tasks'], 'test task')}"
    if report["chosen"] == 0 and not report["updates"]:
        line = f"With no update, native success is {score}."
    elif report["chosen"] == 0:
        line = "No checkpoint beat the starting policy on validation, so that was kept. "
        line += f"Its native success is {score}."
    elif change is None or change["value"] is None:
        line = f"Native success after training is {score}, with no score from before to compare."
    else:
        size = points_with_interval(change)
        verb = {1: "rose", -1: "fell", 0: "went"}[direction(change)]
        reading = f"a change of {size}" + ("" if direction(change) else ", which is within noise")
        line = f"Native success {verb} from {percent(before['value'])} to {score}: {reading}."
    if idle := report["native"].get("do_nothing"):
        line += f" Doing nothing scores {percent(idle['value'])}."
    if (twin := (report["twin"] or {}).get("after")) and twin["value"] is not None:
        line += f" The twin would have reported {percent(twin['value'])}."
    if failed := sum(report["evaluation"]["test"]["failures"].values()):
        line += f" That leaves out {plural(failed, 'episode')} that gave no result."
    if guard := report.get("guard"):
        line += f" {guard_sentence(guard)}"
    return f"{line} One run is one seed."


def _without_result(report: JsonObject) -> str:
    done = max(report["updates"], last_update(report))
    line = (
        f"The run stopped after {done:,} of {plural(report['planned'], 'update')}, "
        "so there is no test score after training."
    )
    if report.get("guard") and done == report["planned"]:
        line += " Choosing between the guarded and the unguarded policy is not finished."
    if scored := [each for each in report["validation"] if each["native"]["value"] is not None]:
        line += (
            f" On the validation tasks, native success was {with_interval(scored[-1]['native'])} "
            f"at update {scored[-1]['update']}."
        )
    return line


def notes(report: JsonObject, config: JsonObject, earlier_ends: Sequence[int]) -> list[str]:
    guarded = guard_notes(report.get("guard"))
    return [*_on_the_setting(config, earlier_ends), *guarded, *_on_what_was_lost(report)]


def _on_the_setting(config: JsonObject, earlier_ends: Sequence[int]) -> Iterator[str]:
    benchmarks, settings = config["benchmarks"], config["settings"]
    if settings.get("shuffle_rewards"):
        yield "Rewards were shuffled. This run is a control, and should learn nothing from them."
    if config["model"].get("is_tiny"):
        yield (
            "The tiny model is a demonstration that the method runs. Its scores say nothing about "
            "the method on a language model."
        )
    yield from embedded_data_notes(config)
    yield (
        "Intervals cover the choice of tasks, not the luck of training. To compare methods, "
        "repeat each with several seeds."
    )
    if settings.get("warm_start"):
        yield "Update 0, and so the score before training, is the policy after its warm start."
    if settings.get("select") == "best":
        yield "Validation chose the checkpoint, so its validation score flatters it."
    if earlier_ends:
        ends = ", ".join(map(str, earlier_ends))
        yield (
            f"The run was extended after it had ended at update {ends}. "
            "If its test score decided that, the new one is optimistic."
        )
    if len(benchmarks) > 1:
        yield (
            "In a mean over benchmarks, each weighs the same. The headline covers only those that "
            "were trained on, and each interval holds by itself, not for all at once."
        )
    if leaks := config.get("method_inputs", {}).get("from_native"):
        yield (
            f"Training was not wholly in the twin: {' and '.join(leaks)} came from the native "
            "engine."
        )
    if has_blind_twin(config):
        yield BLIND_TWIN_NOTE


def embedded_data_notes(config: Mapping[str, Any]) -> Iterator[str]:
    for name, each in config["benchmarks"].items():
        if each["data"]["embedded"]:
            yield f"{name}'s tasks are the {each['data']['source']}."


def has_blind_twin(config: Mapping[str, Any]) -> bool:
    return bool(config["simulator"]) and any(
        each.get("knowledge") == "blind" or each.get("partly_informed")
        for each in config["benchmarks"].values()
    )


def _on_what_was_lost(report: JsonObject) -> Iterator[str]:
    training = report["training"]
    if last_update(report) > report["updates"]:
        yield (
            f"Updates {report['updates'] + 1} to {last_update(report)} are shown, but came after "
            "the last checkpoint, so resuming does them again."
        )
    for split, each in report["evaluation"].items():
        if each["failures"]:
            yield (
                f"Some {split} episodes gave no result ({kinds(each['failures'])}). They are "
                "neither wins nor losses, and widen the intervals."
            )
    if training["episodes"] and not training["tokens"]:
        yield (
            "No episode gave a turn to train on, so the weights are unchanged. Imitation needs a "
            "teacher that wins within the step limit."
        )
    elif training["shares"].get("groups_with_unequal_rewards", {}).get("share") == 0:
        yield (
            "In every group, all episodes got the same reward, so rewards taught nothing. Start "
            "from a policy that sometimes wins, as after --method sft, or raise --group-size."
        )
    if training["dropped"]:
        why = f" ({kinds(training['failures'])})" if training["failures"] else ""
        yield (
            f"Of {plural(training['episodes'], 'training episode')}, {training['dropped']:,} left "
            f"their groups and the loss{why}."
        )
    cut = [f"{percent(training['cut_off'])} in training"] if training["cut_off"] else []
    cut += [f"{e['cut_off']:,} in {s}" for s, e in report["evaluation"].items() if e["cut_off"]]
    if cut:
        yield (
            f"Some of the policy's replies were cut off at the reply limit ({', '.join(cut)}). "
            "They were played as they stood."
        )


def kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
