"""Shows whether a change altered any result: runs every command, and compares two such sets.

    PYTHONPATH=tests python benchmarks/goldens.py record BEFORE   # with the old code installed
    PYTHONPATH=tests python benchmarks/goldens.py record AFTER    # with the new
    python benchmarks/goldens.py compare BEFORE AFTER

It uses only documented names, so any release can run it.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BENCHMARKS = "ALFWorld BabyAI IQA Maze SearchQA TextCraft ToolCall ToolMath WebShop Wordle".split()
SHORT = {"env_options": {"max_steps": 6}}
TINY = {"model": "tiny", "tiny_width": 32, "tiny_layers": 1}
TRAIN = TINY | {"warm_start": 20, "tasks_per_update": 2, "group_size": 2, "tasks": 3, "updates": 1}
TRAIN |= {"reply_tokens": 8, "validation_tasks": 2, "env_options": {"max_steps": 3}}
# What differs between two equal runs: times, memory, addresses, and work that was under way.
UNSTEADY = ("seconds", "second", "time", "memory", "packages", "limits", "usage", "twin_settings")


def record_checks() -> None:
    from support.counter import Brittle, Counter, Reordered, Secretive
    from support.models import Scripted, maze_from_prompt
    from twingym.fidelity import check, estimate_check

    for name in BENCHMARKS:
        for kind in ("mixed:0.2", "blind-mixed:0.2", "exploit"):
            check(name, simulator=f"reference/{kind}", tasks=2, exploit_budget=120, probes=2)
    maze = Scripted(lambda messages: maze_from_prompt(messages, 0.2))
    check("Maze", simulator=maze, concurrency=1, **SHORT)
    check("Maze", simulator=maze, knowledge="blind", tasks=3, exploit_budget=60, **SHORT)
    judged = {"agent": "noisy", "judge": "reference/unbiased", "exploit_budget": 60, **SHORT}
    check("Maze", simulator=maze, tasks=3, **judged)
    check("Maze", simulator=["native", maze], max_tasks=3, exploit_budget=0, **SHORT)
    check("Wordle", simulator="native", concurrency=1, exploit_budget=0, threshold=0.4)
    Path("cost.json").write_text(json.dumps(vars(estimate_check("Maze", simulator=maze, **judged))))
    for env, twin in ((Counter, Reordered), (Brittle, Counter), (Counter, Brittle)):
        check(env, twin=twin, tasks=4, exploit_budget=60)
    Path("rules.txt").write_text("Turn the dial to 3.")
    check(Secretive, simulator=Scripted(lambda _: "Fine."), rules="rules.txt", tasks=4)


def record_logs() -> None:
    from twingym.fidelity import check

    run = check("Maze", simulator="reference/mixed:0.3", tasks=4, exploit_budget=0, out="logged")
    rows = map(json.loads, (run.folder / "steps.jsonl").read_text().splitlines())
    rows = [row | {"episode": row["source"]} for row in rows if row["protocol"] == "teacher-forced"]
    both = "task episode step action native twin native_reward twin_reward native_done twin_done"
    for name, columns in {
        "whole": both.split(),
        "texts": both.split()[:6],
        "replayed": "task episode step action twin twin_reward".split(),
    }.items():
        lines = [json.dumps({column: row[column] for column in columns}) for row in rows]
        Path(f"{name}.jsonl").write_text("\n".join(lines))
        check("Maze", log=f"{name}.jsonl")
        check("Maze", log=f"{name}.jsonl", knowledge="blind")
    check(log="whole.jsonl")


def record_audits() -> None:
    from twingym.agents import evaluate
    from twingym.fidelity import audit_judge

    twin = {"simulator": "reference/mixed:0.2", "judge": "reference/unbiased"}
    evaluate(["Maze", "Wordle"], agent=["noisy", "random"], tasks=3, **twin)
    audit_judge("Maze", judge="reference/unbiased", judge_kind="all", tasks=2)


def record_training() -> None:
    from twingym.train import compare, fit, train, transfer
    from twingym.train.diagnostics import audit_references, rescore

    sizes = {"transitions": 200, "steps": 30, "check_tasks": 2, "repair_tasks": 2, **SHORT}
    fit("Maze", exploit_budget=30, rounds=1, concurrency=1, out="fit", **TINY, **sizes)
    train("Maze", method="smrc-sd", out="train", **TRAIN)
    rescore("train", tasks=2, out="rescore")
    audit_references("Maze", tasks=3, out="replay-audit")
    compare("Maze", methods="grpo,sft", seeds=2, out="compare", **TRAIN)
    transfer("Maze", simulator="native", seeds=2, out="transfer", **TRAIN)


def steady(value: Any, root: str) -> Any:
    """Return a JSON value without what may differ between equal runs."""
    if isinstance(value, dict):
        kept = (key for key in value if not any(word in key for word in UNSTEADY))
        steadied = {key: steady(value[key], root) for key in kept}
        if isinstance(value.get("version"), str):
            del steadied["version"]  # a model's, which depends on when its files were written
        return steadied
    if isinstance(value, list):
        return [steady(each, root) for each in value]
    return value.replace(root, "") if isinstance(value, str) else value


def stops_early(folder: Path) -> bool:
    manifest = folder / "run.json"
    return manifest.exists() and json.loads(manifest.read_text())["config"].get("early_stopping")


def contents(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each file's records. Those of a journal are sorted, since threads write them."""
    for path in [*root.rglob("*.json"), *root.rglob("*.jsonl")]:
        if path.stem in ("episodes", "calls", "prompts") and stops_early(path.parent):
            continue  # these also hold whatever was under way at the stop
        text = path.read_text("utf-8")
        texts = text.split("\n") if path.suffix == ".jsonl" else [text]
        values = (steady(json.loads(each), str(root.resolve())) for each in texts if each)
        lines = [json.dumps(value, sort_keys=True) for value in values]
        yield path.relative_to(root), lines if path.name == "steps.jsonl" else sorted(lines)


def compare_folders(before: Path, after: Path) -> int:
    """Print the files that differ, and return how many do."""
    old, new = dict(contents(before)), dict(contents(after))
    changed = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
    print(*changed, f"{len(changed)} of {len(old | new)} files differ.", sep="\n")
    return len(changed)


if __name__ == "__main__":
    if sys.argv[1] == "compare":
        sys.exit(bool(compare_folders(Path(sys.argv[2]), Path(sys.argv[3]))))
    Path(sys.argv[2]).mkdir()
    os.chdir(sys.argv[2])
    for part in sys.argv[3:] or ("checks", "logs", "audits", "training"):
        globals()[f"record_{part}"]()
