"""The groups of flags that several commands have."""

import argparse
from collections.abc import Callable
from typing import Any

ROLES = ("simulator", "model", "planner", "judge", "extractor", "sampler", "teacher")
ROLE_FLAGS = {
    "temperature": (float, "T", "default 0"),
    "max_tokens": (int, "N", "reply limit; default 1024, raised if a reply is cut off"),
    "key_variable": (str, "NAME", "variable with the key; by default only your provider gets one"),
    "timeout": (float, "SECONDS", "for one attempt; default 300"),
    "extra": (str, "JSON", "further request fields"),
    "gpus": (str, "LIST", "for the server that vllm/NAME starts, such as 2,3"),
    "tensor_parallel": (int, "N", "GPUs that hold one copy of the model; default all of those"),
    "context_length": (int, "N", "that server's window, in tokens; default the model's"),
    "memory_share": (float, "SHARE", "of each GPU's memory, such as 0.4"),
    "server_options": (str, "JSON", "further options of vllm serve"),
}

ENV = "a name from `twingym list`, a Gymnasium id as module:Name-v0, or an OpenEnv address"
MODEL = "openai/NAME, openai/NAME@URL, vllm/NAME, vllm/NAME@URL, hf/ORG/NAME or a folder"

Add = Callable[..., Any]


def add_environment(parser: argparse.ArgumentParser, several: bool = False) -> None:
    add = parser.add_argument_group("the environment").add_argument
    files = "official files; default: the embedded tasks"
    if several:
        add("--data", action="append", metavar="[ENV=]PATH", help=files)
    else:
        add("--data", metavar="PATH", help=files)
    add("--split", metavar="NAME", help="default: the test split")
    add("--rules", metavar="FILE", help="your own environment's rules, in prose")
    add("--set", action="append", metavar=f"{'[ENV.]' * several}KEY=VALUE", help="for gym.make")


def add_twin(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the twin").add_argument
    told = "whether it is told the hidden state"
    add("--knowledge", type=str.lower, choices=("informed", "blind"), help=told)
    add("--examples", type=int, metavar="N", help="training episodes to show it; default 0")
    add("--prompt", metavar="FILE", help="your own Jinja prompt template")
    add("--reply-format", metavar="FORMAT", help="text (default), json or a regular expression")
    add("--simulate-admissible", action="store_true", help="have it list admissible actions too")
    add("--mode", type=str.lower, help="zerosearch: it writes SearchQA's documents from the answer")
    add("--noise", type=share, metavar="RATE", help="that mode's chance of noisy documents")


def add_agent(parser: argparse.ArgumentParser, remark: str) -> None:
    add = parser.add_argument_group("the agent", remark).add_argument
    names = "react, adaplan, tools, expert, searching, noisy, random or module:function"
    add("--agent", action="append", metavar="AGENT", help=f"{names}; NAME,KEY=VALUE sets an option")
    add("--model", action="append", metavar="MODEL", help=MODEL)
    add("--history", type=int, metavar="N", help="latest turns that it sees; default all")
    add("--admissible", action="store_true", help="show it the admissible actions")
    add("--candidates", type=int, metavar="N", help="plans that AdaPlan chooses from; default 3")
    add("--replan-every", type=int, metavar="K", help="actions; default 1, and 0 plans only once")
    add("--planner", metavar="MODEL", help="a separate model to write the plans")
    add("--plan", metavar="FILE", help="a fixed plan, in place of a planner")
    add("--tool-format", type=str.lower, choices=("text", "api"), help="default text")


def add_judge(parser: argparse.ArgumentParser, remark: str) -> Add:
    add = parser.add_argument_group("the judge", remark).add_argument
    add("--judge", action="append", metavar="MODEL", help=MODEL)
    add(
        "--judge-kind",
        metavar="LIST",
        help="of success (default), e2e, adherence, plan-quality; all",
    )
    add("--judge-prompt", action="append", metavar="[KIND=]FILE", help="your own Jinja template")
    add("--judge-reference", action="store_true", help="show it the expert's episode")
    return add


def add_run(parser: argparse.ArgumentParser, concurrency: int = 12) -> Add:
    add = parser.add_argument_group("the run").add_argument
    add("--out", metavar="DIR", help="the run folder; the same command resumes it")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--concurrency", type=int, metavar="N", help=f"episodes at once; default {concurrency}")
    add("--call-budget", type=int, metavar="N", help="stop, resumably, at this many model calls")
    add("--token-budget", type=int, metavar="N", help="stop, resumably, before this many tokens")
    add("--cache", metavar="DIR", help="share model replies between runs")
    add("--config", metavar="FILE.toml", help="any of these flags; the command line wins")
    return add


def add_executor(add: Add, workers: str = "Ray's; default one for each CPU") -> None:
    add("--executor", metavar="NAME", help="threads (default), ray or ray@HOST:PORT")
    add("--workers", type=int, metavar="N", help=workers)


def add_roles(parser: argparse.ArgumentParser, roles: tuple[str, ...]) -> None:
    others = ", ".join(f"--{role}" for role in roles[1:])
    remark = f"Shown for --{roles[0]}. The same flags exist for {others}." if others else None
    add = parser.add_argument_group("each model role", remark).add_argument
    for role in roles:
        for name, (kind, metavar, meaning) in ROLE_FLAGS.items():
            shown = meaning if role == roles[0] else argparse.SUPPRESS
            add(f"--{role}-{name.replace('_', '-')}", type=kind, metavar=metavar, help=shown)


def share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as 0.1 or as 10%") from None
