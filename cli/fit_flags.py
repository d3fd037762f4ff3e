"""The flags of `fit`."""

import argparse

from .flag_groups import ENV, add_executor, add_roles, add_run, share
from .training_flags import PRECISIONS


def fit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym fit [ENV] --model MODEL --out DIR [options]"
    parser.add_argument("env", nargs="?", default=None, metavar="ENV", help=ENV)
    add = parser.add_argument_group("what to fit").add_argument
    kinds = "tiny, hf/ORG/NAME or a folder is trained; openai/NAME or vllm/NAME gets examples"
    add("--model", metavar="MODEL", help=kinds)
    add("--bank", action="store_true", help="give a local model examples, and do not train it")
    add("--shown", type=int, metavar="N", help="a bank's examples in each prompt; default 8")
    add("--export", metavar="FILE", help="write the data as chat JSON Lines; needs no model")
    add("--knowledge", type=str.lower, choices=("informed", "blind"), help="default informed")
    seen = "what it sees of an episode; default whole, or for tiny the benchmark's choice"
    views = ("whole", "latest", "around", "count", "focus")
    add("--view", type=str.lower, choices=views, help=seen)
    add("--prompt", metavar="FILE", help="your own Jinja prompt template")
    add("--reply-format", type=str.lower, choices=("text", "json"), help="default text")
    add("--simulate-admissible", action="store_true", help="have it list admissible actions too")

    add = parser.add_argument_group("the data").add_argument
    add("--data", metavar="PATH", help="official files; default: the embedded tasks")
    add("--split", metavar="NAME", help="the tasks to fit on; default train")
    add("--rules", metavar="FILE", help="your own environment's rules, in prose")
    add("--set", action="append", metavar="KEY=VALUE", help="for gym.make")
    add("--mix", action="append", metavar="KEY=A,B", help="collect under each value in turn")
    add(
        "--transitions",
        type=int,
        metavar="N",
        help="default 100,000 for tiny; see docs/how-to/fit-a-twin.md",
    )
    add("--balance", type=share, metavar="SHARE", help="0 as they come, 1 even; default 0.5")
    add("--log", metavar="FILE", help="recorded native steps, in place of collecting")
    add("--column", action="append", metavar="NAME=HEADER", help="a log's header for a column")

    add = parser.add_argument_group("training").add_argument
    add("--steps", type=int, metavar="N", help="default 1000, or 3000 for tiny")
    add("--batch-rows", type=int, metavar="N", help="transitions in each step; default 32")
    add("--learning-rate", type=float, metavar="X", help="default 2e-5, LoRA 2e-4, tiny 0.01")
    add("--lora-rank", type=int, metavar="N", help="default 0, which trains all weights")
    add("--tiny-width", type=int, metavar="N", help="default 96")
    add("--tiny-layers", type=int, metavar="N", help="default 3")
    add("--precision", type=str.lower, choices=PRECISIONS, help="auto: bfloat16 if a GPU has it")
    on_gpu = "auto: on for a GPU"
    add("--gradient-checkpointing", type=str.lower, choices=("auto", "on", "off"), help=on_gpu)
    add("--micro-batch-tokens", type=int, metavar="N", help="default 16384, or 2048 on a CPU")
    add("--checkpoint-every", type=int, metavar="N", help="steps; default 500")

    add = parser.add_argument_group("checking and repair").add_argument
    add("--check-tasks", type=int, metavar="N", help="fresh ones for each check; default 100")
    add("--validation-split", metavar="NAME", help="where they come from; default validation")
    add("--threshold", type=share, metavar="RATE", help="default 10%%")
    add("--exploit-budget", type=int, metavar="N", help="calls for each search; default 1000")
    add("--rounds", type=int, metavar="N", help="of repair, at most; default 0")
    add("--repair-tasks", type=int, metavar="N", help="training tasks to search; default 200")
    add("--repair-steps", type=int, metavar="N", help="of each round; default a quarter of --steps")
    control = "default faults; ordinary is the control"
    add("--repair-with", type=str.lower, choices=("faults", "ordinary"), help=control)
    add_executor(add_run(parser))
    add_roles(parser, ("model",))
