"""Each command's flags."""

import argparse
from typing import Any

from . import fit_flags, grid_flags, training_flags
from .flag_groups import (
    ENV,
    MODEL,
    ROLES,
    Add,
    add_agent,
    add_environment,
    add_executor,
    add_judge,
    add_roles,
    add_run,
    add_twin,
    share,
)


def add_commands(commands: Any) -> dict[str, argparse.ArgumentParser]:
    parsers = {}
    for name, (summary, add_flags) in _COMMANDS.items():
        parsers[name] = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog="Exit status: 0 done, 1 a --require condition failed, 2 bad input, "
            "3 stopped early.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        add_flags(parsers[name])
    return parsers


def _check(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym check [ENV] [options]"
    parser.add_argument("env", nargs="?", default=None, metavar="ENV", help=ENV)
    add = parser.add_argument_group("what to check").add_argument
    add("--simulator", action="append", metavar="MODEL", help=f"{MODEL}; repeat it to compare")
    add("--twin", metavar="ENV_ID", help="a second Gymnasium environment, such as a code simulator")
    add("--twin-set", action="append", metavar="KEY=VALUE", help="passed to that twin's gym.make")
    _log(add, "steps")
    add("--replay", metavar="FILE", help="play a saved exploit again")
    add_environment(parser)
    add_twin(parser)

    add = parser.add_argument_group("the actions").add_argument
    add("--actions", metavar="LIST", help="of expert, noisy, random and searching")
    add("--actions-from", metavar="FILE", help="take tasks and actions from a log")
    add("--protocols", metavar="LIST", help="of teacher-forced, free-running and closed-loop")
    add("--probes", type=int, metavar="N", help="near misses for each task; default 4")
    add("--exploit-budget", type=int, metavar="N", help="twin calls; default 1000, 2000 for code")
    add_agent(parser, "An agent adds the closed-loop protocol.")
    add_judge(parser, "A judge splits the twin's inflation between simulator and judge.")

    add = parser.add_argument_group("the verdict").add_argument
    add("--threshold", type=share, metavar="RATE", help="default 10%%")
    add("--tasks", type=int, metavar="N", help="a fixed sample, in place of early stopping")
    add("--max-tasks", type=int, metavar="N", help="where early stopping gives up; default 100")
    add("--extractor", metavar="MODEL", help="reads facts where there is no parser")
    conditions = "faithful, consistent, no-exploits or fair-luck"
    add("--require", action="append", metavar="WHAT", help=f"{conditions}; exit 1 unless it holds")
    add = add_run(parser)
    add_executor(add)
    add("--dry-run", action="store_true", help="estimate calls and tokens; spend nothing")
    add_roles(parser, ROLES[:5])


def _eval(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym eval [ENV ...] [options]"
    parser.add_argument("env", nargs="*", default=None, metavar="ENV", help=ENV)
    add = parser.add_argument_group("the episodes").add_argument
    add("--preset", metavar="NAME", help="pilotrl: the six benchmarks of that paper")
    add("--tasks", type=int, metavar="N", help="a seeded sample from each benchmark; default all")
    add("--rollouts", type=int, metavar="K", help="of each task, for Avg@k and Pass@k; default 1")
    add("--simulator", metavar="MODEL", help="also play in this model's twin")
    add("--native-tasks", type=int, metavar="N", help="play only N natively; correct the rest")
    add_agent(parser, "Repeat --agent or --model to compare.")
    add_environment(parser, several=True)
    add_twin(parser)
    add_judge(parser, "A judge scores native and twin episodes alike.")
    add_executor(add_run(parser))
    add_roles(parser, ROLES[:4])


def _audit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym judge [ENV] [options]"
    parser.add_argument("env", nargs="?", default=None, metavar="ENV", help=ENV)
    add = add_judge(parser, "Give --judge twice to test self-preference.")
    _log(add, "verdicts")
    add("--labels", metavar="FILE", help="read back a run's sheet.csv with your labels")
    add = parser.add_argument_group("the audit").add_argument
    add("--tasks", type=int, metavar="N", help="default 100")
    tests = "hard-negatives, claims, length, self-preference and repeat"
    add("--tests", metavar="LIST", help=f"of {tests}, or none; default all")
    add("--threshold", type=share, metavar="RATE", help="the bias to rule out; default 10%%")
    add_agent(parser, "By default the expert, a noisy expert and a random agent play.")
    add_environment(parser)
    add_executor(add_run(parser))
    add_roles(parser, ROLES[1:4])


def _list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", nargs="?", default=None, metavar="ENV", help="list its task ids")
    add_environment(parser)


def _play(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym play ENV [options]"
    add = parser.add_argument
    add("env", metavar="ENV", help=ENV)
    add("--task", metavar="ID", help="default: the one that --seed draws")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--simulator", metavar="MODEL", help="show this twin's reply beside native's")
    add_environment(parser)
    add_twin(parser)
    add_roles(parser, ROLES[:1])


def _serve(parser: argparse.ArgumentParser) -> None:
    parser.usage = "twingym serve ENV [options]"
    add = parser.add_argument
    add("env", metavar="ENV", help=ENV)
    add("--host", metavar="ADDRESS", help="default 127.0.0.1; whoever can reach it may play")
    add("--port", type=int, metavar="N", help="default 8000; 0 picks a free one")
    add("--sessions", type=int, metavar="N", help="episodes at once; default 64")
    add("--simulator", metavar="MODEL", help="serve this model's twin")
    add("--judge", metavar="MODEL", help="gives that twin's reward")
    add("--cache", metavar="DIR", help="keep model replies")
    add("--config", metavar="FILE.toml", help="any of these flags; the command line wins")
    add_environment(parser)
    add_twin(parser)
    add_roles(parser, ("simulator", "judge"))


def _data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", default=None, metavar="ENV", help="download this benchmark's files")
    add("name", nargs="?", default=None, metavar="SET", help="which of its sets; default the first")
    add("--cache", metavar="DIR", help="default $TWINGYM_CACHE, or else ~/.cache/twingym")
    add("--mirror", metavar="URL", help="a server laid out like the cache; default $TWINGYM_MIRROR")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--format", choices=("text", "markdown", "latex"))
    for name in ("markdown", "latex"):
        same = f"the same as --format {name}"
        parser.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=same)


def _log(add: Add, rows: str) -> None:
    add(
        "--log",
        metavar="FILE",
        help=f"recorded {rows}, as JSON Lines, JSON, CSV, TSV, Parquet or Excel",
    )
    add("--column", action="append", metavar="NAME=HEADER", help="a log's header for a column")


_COMMANDS = {
    "check": ("measure a twin against its native environment", _check),
    "eval": ("score agents, natively or in a twin as well", _eval),
    "judge": ("audit a judge on episodes whose truth is known", _audit),
    "train": ("train an agent, natively or in a twin, and test it natively", training_flags.train),
    "fit": ("fit a twin to native transitions, and repair it", fit_flags.fit),
    "compare": ("compare methods or settings over seeds, on one budget", grid_flags.compare),
    "transfer": ("compare training in a twin with training natively", grid_flags.transfer),
    "replay-audit": ("test SMRC-SD's matcher by native replay", training_flags.replay_audit),
    "rescore": ("score a run's turns under each teacher's text", training_flags.rescore),
    "list": ("list the benchmarks, or one's tasks", _list),
    "play": ("play a task by hand", _play),
    "serve": ("host an environment or its twin over OpenEnv", _serve),
    "data": ("show which official data is present, or download it", _data),
    "report": ("redraw a run's report from its records", _report),
}
