"""Each method's updates with a real language model and LoRA on ALFWorld, at the least size at which
a group's advantages differ. It shows that they run, and is far too small to learn from.

    python benchmarks/method_updates.py runs/methods [METHOD ...]

The same command resumes. MENTOR and PilotRL need other benchmarks and agents; see their pages.
"""

import sys
from pathlib import Path

from safetensors.torch import load_file

from twingym.core.journal import Journal
from twingym.train import train

METHODS = "sft grpo gigpo opsd grpo-opsd skill-sd sdar rlsd fullpath-sd smrc-sd adrs pcsd".split()
SHARED = {"model": "hf/HuggingFaceTB/SmolLM2-135M-Instruct", "preset": "smoke", "updates": 2}
SAMPLED = {"group_size": 8, "reply_tokens": 32, "kl_weight": 0, "env_options": {"max_steps": 1}}
IMITATED = {"group_size": 1, "history": 1, "env_options": {"max_steps": 8}}  # room for a win


def main(out: Path, methods: list[str]) -> int:
    print("| Method | Tokens | Policy loss | Other loss | Gradient norm | Adapters moved |")
    print("|---" * 6 + "|")
    failed = False
    for method in methods:
        own = IMITATED if method == "sft" else SAMPLED
        result = train("ALFWorld", method=method, out=out / method, **SHARED, **own)
        metrics = list(Journal(result.folder / "metrics.jsonl"))
        adapter = load_file(result.folder / "checkpoints/update-000002/adapter_model.safetensors")
        moved = [bool(each.any()) for name, each in adapter.items() if "lora_B" in name]
        other = "loss/imitation" if method == "sft" else "loss/distillation"
        cells = [
            ", ".join(f"{each[name]:.3g}" for each in metrics if name in each)
            for name in ("tokens", "loss/policy", other, "gradient_norm")
        ]
        print(f"| {method} | {' | '.join(cells)} | {sum(moved)} of {len(moved)} |", flush=True)
        failed |= not (result.complete and all(moved))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] or METHODS))
