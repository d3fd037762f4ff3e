"""The flags of `compare` and `transfer`, which also take all of `train`'s."""

import argparse

from . import training_flags
from .flag_groups import Add, add_executor, share


def compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the grid").add_argument
    add("--methods", metavar="LIST", help="such as grpo,gigpo,sft")
    swept = "a setting, a method's option or set.KEY; repeat it for every combination"
    add("--vary", action="append", metavar="KEY=A,B", help=swept)
    add("--against", metavar="ARM", help="the baseline, or all for every pair; default the first")
    add("--measure", metavar="NAME", help="success (default), reward or one of a method's")
    _cells(parser, add, 3)
    parser.usage = "twingym compare [ENV ...] --methods LIST --model MODEL [options]"


def transfer(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the grid").add_argument
    add("--margin", type=share, metavar="SHARE", help="the loss that is tolerable; default 5%%")
    _cells(parser, add, 5)
    parser.usage = "twingym transfer [ENV ...] --simulator MODEL --model MODEL [options]"


def _cells(parser: argparse.ArgumentParser, add: Add, seeds: int) -> None:
    add("--seeds", metavar="N|LIST", help=f"a count from --seed, or such as 0,1,4; default {seeds}")
    add_executor(add, "cells at once; default one for each GPU, or all that Ray has room for")
    training_flags.train(parser)
