"""The flags of `train`, and of the commands that examine training."""

import argparse

from .flag_groups import (
    ENV,
    MODEL,
    add_agent,
    add_environment,
    add_judge,
    add_roles,
    add_run,
    add_twin,
    share,
)

PRECISIONS = ("auto", "float32", "bfloat16")


def train(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym train [ENV ...] --method METHOD --model MODEL [options]"
    parser.add_argument("env", nargs="*", default=None, metavar="ENV", help=ENV)
    _method(parser)
    _rollouts(parser)
    _optimiser(parser)
    _evaluation(parser)
    _machine(parser)

    add = parser.add_argument_group("the agent").add_argument
    add("--agent", metavar="AGENT", help="react (default), adaplan or tools")
    add("--history", type=int, metavar="N", help="latest turns that it sees; default 2")
    add("--admissible", action="store_true", help="show it the admissible actions")
    add("--candidates", type=int, metavar="N", help="plans that AdaPlan chooses from")
    add("--replan-every", type=int, metavar="K", help="actions; 0 plans only once")
    add("--planner", metavar="MODEL", help="writes the plans, and is not trained")
    add("--template-options", metavar="JSON", help='such as {"enable_thinking": false}')

    add = parser.add_argument_group("--model tiny").add_argument
    add("--warm-start", type=int, metavar="N", help="steps of imitation; default 500")
    add("--warm-start-noise", type=share, metavar="SHARE", help="random actions; default 60%%")
    add("--tiny-width", type=int, metavar="N", help="default 64")
    add("--tiny-layers", type=int, metavar="N", help="default 2")

    add_environment(parser, several=True)
    add_twin(parser)
    add_judge(parser, "A judge pays the rewards, and never decides the native score.")
    add = add_run(parser, concurrency=128)
    add("--checkpoint-every", type=int, metavar="N", help="updates; default 10")
    add("--keep-checkpoints", type=int, metavar="N", help="the latest ones; default 2")
    add("--saved-episodes", type=int, metavar="N", help="of each update, to show; default 2")
    add("--track", metavar="LIST", help="of tensorboard and wandb")
    add_roles(parser, ("simulator", "judge", "sampler", "teacher", "planner"))


def _method(parser: argparse.ArgumentParser) -> None:
    remark = "A method, a preset and a tiny model each change some of the defaults shown here."
    add = parser.add_argument_group("what to train", remark).add_argument
    add("--model", metavar="MODEL", help="hf/ORG/NAME, a folder, or tiny for a CPU")
    methods = (
        "sft, grpo (default), gigpo, opsd, grpo-opsd, skill-sd, sdar, rlsd, fullpath-sd, smrc-sd, "
        "adrs, pcsd, mentor, mentor-sft, pilotrl or FILE.py:Class"
    )
    add("--method", metavar="METHOD", help=methods)
    add("--option", action="append", metavar="KEY=VALUE", help="one of the method's own")
    add("--preset", metavar="NAME", help="a paper's settings, such as sdar-alfworld")
    add("--skills", metavar="FILE", help="in place of the benchmark's, for a teacher to read")
    add("--teacher", metavar="MODEL", help="for sft, mentor and pilotrl; default: the expert")
    add("--teacher-tokens", type=int, metavar="N", help="room for a teacher's text; default 2048")
    add("--lora-rank", type=int, metavar="N", help="default 0, which trains all weights")
    add("--lora-alpha", type=float, metavar="X", help="default twice the rank")


def _rollouts(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("rollouts and rewards").add_argument
    add("--updates", type=int, metavar="N", help="default 150; raise it to extend a run")
    add("--tasks-per-update", type=int, metavar="N", help="default 16")
    add("--group-size", type=int, metavar="N", help="episodes of each task; default 8")
    add("--train-split", metavar="NAME", help="default train")
    add("--train-tasks", type=int, metavar="N", help="default all")
    add("--temperature", type=float, metavar="T", help="default 1")
    add("--reply-tokens", type=int, metavar="N", help="the policy's limit; default 512")
    add("--simulator", metavar="MODEL", help=f"train in its twin; {MODEL}")
    add("--native-share", type=share, metavar="SHARE", help="of groups that play natively even so")
    add("--replay-wins", type=int, metavar="N", help="natively, each update; default 16")
    add("--reward", type=str.lower, choices=("score", "success"), help="default score")
    add("--reward-scale", type=float, metavar="X", help="default 1")
    add("--invalid-penalty", type=float, metavar="X", help="for a badly formed turn; default 0.01")
    add("--shuffle-rewards", action="store_true", help="a control: within each group")


def _optimiser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the optimiser").add_argument
    add("--learning-rate", type=float, metavar="X", help="default 1e-6")
    add("--schedule", type=str.lower, choices=("constant", "cosine"), help="default constant")
    add("--warmup-share", type=share, metavar="SHARE", help="of the updates; default 0")
    add("--weight-decay", type=float, metavar="X", help="default 0.01")
    add("--max-gradient-norm", type=float, metavar="X", help="default 1")
    add("--minibatch-rows", type=int, metavar="N", help="turns for each step; default 256")
    add("--clip", type=float, metavar="X", help="of the probability ratio; default 0.2")
    add("--kl-weight", type=float, metavar="X", help="default 0.01")
    add("--entropy-weight", type=float, metavar="X", help="default 0.001")


def _evaluation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("evaluation, which is always native").add_argument
    add("--test-split", metavar="NAME", help="the same as --split")
    add("--tasks", type=int, metavar="N", help="test tasks of each benchmark; default 300")
    add("--held-out", action="append", metavar="ENV", help="a benchmark that is only tested")
    add("--validation-split", metavar="NAME", help="default validation")
    add("--validation-tasks", type=int, metavar="N", help="default 100; 0 draws no curve")
    add("--validate-every", type=int, metavar="N", help="updates; default 10")
    add("--eval-rollouts", type=int, metavar="K", help="of each task; default 1")
    add("--eval-temperature", type=float, metavar="T", help="default 0.4")
    chosen = "the checkpoint to test; best is by validation; default last"
    add("--select", type=str.lower, choices=("last", "best"), help=chosen)


def _machine(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("speed and memory").add_argument
    add("--sampler", metavar="MODEL", help="vllm/NAME or vllm/NAME@URL; default: in this process")
    add("--importance-cap", type=float, metavar="X", help="of that server's correction; default 2")
    add("--precision", type=str.lower, choices=PRECISIONS, help="auto: bfloat16 if a GPU has it")
    on_gpu = "auto: on for a GPU"
    add("--gradient-checkpointing", type=str.lower, choices=("auto", "on", "off"), help=on_gpu)
    held = "how several processes hold the model; auto follows Accelerate's config"
    add("--sharding", type=str.lower, choices=("auto", "ddp", "fsdp"), help=held)
    add("--micro-batch-tokens", type=int, metavar="N", help="default 16384, or 2048 on a CPU")


def replay_audit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym replay-audit ENV [options]"
    add = parser.add_argument
    add("env", nargs="?", default=None, metavar="ENV", help=ENV)
    add("--tasks", type=int, metavar="N", help="a seeded sample; default all")
    add("--rollouts", type=int, metavar="K", help="of each task; default 1")
    add("--references", metavar="FILE", help="your own; default: the expert's")
    add("--simulator", metavar="MODEL", help="match on this twin's observations")
    add_agent(parser, "By default a noisy expert plays.")
    add_environment(parser)
    add_twin(parser)
    add_run(parser)
    add_roles(parser, ("simulator", "model", "planner"))


def rescore(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a training run's folder")
    add("--checkpoint", metavar="NAME", help="model (default), start, update-NNNNNN or a folder")
    add("--tasks", type=int, metavar="N", help="a seeded sample; default all that were saved")
    add("--references", metavar="FILE", help="default: the run's")
    add("--skills", metavar="FILE", help="the file that the run had")
    add("--data", action="append", metavar="[ENV=]PATH", help="the files that the run had")
    add("--set", action="append", metavar="[ENV.]KEY=VALUE", help="for gym.make")
    add("--precision", type=str.lower, choices=PRECISIONS, help="default auto")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--out", metavar="DIR", help="the run folder; the same command resumes it")
