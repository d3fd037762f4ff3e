"""One GRPO update beside TRL's GRPOTrainer: the same model, prompts, groups and reply lengths.

    pip install trl
    python benchmarks/update_speed.py [--reply-tokens 16 96] [--lora-rank 16]

An update samples the groups and takes one optimiser step. Each trainer has a fresh process with one
thread, in float32, with no KL term and no gradient checkpointing. Episodes have one turn, which is
all that TRL plays without tools, and no reply may end early. TRL's micro-batches hold as many
tokens as ours.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

SPEED_TARGET, MEMORY_TARGET = 1.5, 1.0
MICRO_BATCH_TOKENS = 2048
Prompt = list[dict[str, str]]


class Measured(NamedTuple):
    """`tokens` counts the prompts' and the replies', over all episodes."""

    cpu_seconds: float
    peak_bytes: int
    tokens: tuple[int, int]
    prompts: list[Prompt]


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def ours(given: argparse.Namespace, length: int) -> Measured:
    from twingym.train import Method, train
    from twingym.train.loop.loop import Loop
    from twingym.train.policy import sampling

    rows, spent, draft, update = [], [], sampling._Draft, Loop._update

    class ByLength(Method):
        def reward(self, course: Any, rollouts: Any, update: int) -> None:
            for each in rollouts:
                rows.extend(each.rows)
                each.pay(len(each.rows[0].text))

    def timed(loop: Loop, number: int) -> None:
        began = time.process_time()
        update(loop, number)
        spent.append((time.process_time() - began, peak_bytes()))
        raise KeyboardInterrupt  # what follows is the test and the export

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(sampling, "_Draft", lambda request, _: draft(request, frozenset())),
        mock.patch.object(Loop, "_update", timed),
    ):
        train(
            given.env,
            method=ByLength,
            model=f"hf/{given.model}",
            env_options={"max_steps": 1},
            tasks_per_update=given.prompts,
            group_size=given.group_size,
            reply_tokens=length,
            lora_rank=given.lora_rank,
            kl_weight=0,
            precision="float32",
            gradient_checkpointing="off",
            micro_batch_tokens=MICRO_BATCH_TOKENS,
            tasks=1,
            validation_tasks=0,
            out=f"{folder}/run",
        )
    tokens = sum(len(row.prompt) for row in rows), sum(len(row.response) for row in rows)
    prompts = [
        [{"role": each.role, "content": each.content} for each in row.messages]
        for row in rows[:: given.group_size]
    ]
    return Measured(*spent[0], tokens, prompts)


def theirs(given: argparse.Namespace, length: int, like: Measured) -> Measured:
    import datasets
    import peft
    import trl

    episodes, counted = given.prompts * given.group_size, []
    fitting = MICRO_BATCH_TOKENS * episodes // sum(like.tokens)
    size = max(n for n in range(1, max(fitting, 1) + 1) if episodes % n == 0)

    def by_length(completions: Any, completion_ids: Any, **_: Any) -> list[float]:
        counted.extend(map(len, completion_ids))
        return [float(len(each[0]["content"])) for each in completions]

    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder,
            max_steps=1,
            num_generations=given.group_size,
            per_device_train_batch_size=size,
            gradient_accumulation_steps=episodes // size,
            max_completion_length=length,
            generation_kwargs={"min_new_tokens": length},
            model_init_kwargs={"dtype": "float32"},
            bf16=False,
            gradient_checkpointing=False,
            use_cpu=True,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        lora = {"r": given.lora_rank, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
        trainer = trl.GRPOTrainer(
            given.model,
            by_length,
            args=config,
            train_dataset=datasets.Dataset.from_dict({"prompt": like.prompts}),
            peft_config=peft.LoraConfig(**lora) if given.lora_rank else None,
        )
        began = time.process_time()
        trainer.train()
        spent = time.process_time() - began
    replies = sum(counted)
    tokens = trainer.state.num_input_tokens_seen - replies, replies
    return Measured(spent, peak_bytes(), tokens, like.prompts)


def apart(work: Callable[..., Measured], *arguments: Any) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--env", default="Maze")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=2)
    parser.add_argument("--group-size", type=int, default=8)
    parser.add_argument("--reply-tokens", type=int, nargs="+", default=[16, 96])
    parser.add_argument("--lora-rank", type=int, default=16)
    given, is_met = parser.parse_args(), True
    os.environ |= {
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    for length in given.reply_tokens:
        own = apart(ours, given, length)
        other = apart(theirs, given, length, own)
        if own.tokens != other.tokens:
            sys.exit(f"The trainers did different work: {own.tokens} and {other.tokens} tokens.")
        speed, memory = other.cpu_seconds / own.cpu_seconds, own.peak_bytes / other.peak_bytes
        figures = {
            "prompt and reply tokens": own.tokens,
            "CPU seconds, ours and TRL's": [round(each.cpu_seconds, 1) for each in (own, other)],
            "peak GB, ours and TRL's": [round(each.peak_bytes / 1e9, 2) for each in (own, other)],
            "speed ratio": round(speed, 2),
            "memory ratio": round(memory, 2),
        }
        print(json.dumps(figures), flush=True)
        is_met &= speed >= SPEED_TARGET and memory <= MEMORY_TARGET
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
