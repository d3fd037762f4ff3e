"""What the shopper wants, and which goals are in which split."""

import bisect
import itertools
import re
from typing import NamedTuple

from ...core.hashing import derive_seed, stream
from ..splits import Splits
from .catalogue import Catalogue
from .products import Product

NO_CAP = 1_000_000.0

Wish = tuple[str | None, str]  # an option's name, which a human goal lacks, and its value

_UPSTREAM_TEST = 500
_HELD_OUT_PERCENT = 15  # of products, for each of test and validation
_CAP = re.compile(r", and price lower than (\d{1,9}\.\d\d) dollars$")
_FIRST_OPTION = re.compile(r" with ((?:(?! with )[^:,]){1,40}): ")
_NEXT_OPTION = re.compile(r", and ([^:,]{1,40}): ")


class Goal(NamedTuple):
    """An instruction, what it asks for, and the product that it was written for."""

    number: int  # the target's, in the catalogue
    target: Product
    text: str
    attributes: tuple[str, ...]
    options: tuple[Wish, ...]
    cap: float


def make_goal(catalogue: Catalogue, kind: str, number: int, k: int, seed: int) -> Goal:
    """Return a product's `k`th goal, in upstream's order."""
    target = catalogue.product(number)
    options: list[Wish] = []
    if kind == "human":
        request = target.human[k]
        text, cap = request.text.strip("."), _draw_cap(target, seed, k)
        options += [(None, value) for value in request.options]
    else:
        (request,) = target.synthetic
        for name, values in sorted(target.options, reverse=True):
            k, choice = divmod(k, len(values))
            options.insert(0, (name, values[choice]))
        named = ", and ".join(f"{name}: {value}" for name, value in options)
        text = f"{request.text} with {named}" if named else request.text
        cap = _draw_cap(target, seed, None)
    if cap != NO_CAP:
        text += f", and price lower than {cap:.2f} dollars"
    return Goal(number, target, text.strip(), request.attributes, tuple(options), cap)


def _draw_cap(target: Product, seed: int, k: int | None) -> float:
    lowest = (int(target.price // 10) + 1) * 10
    above = range(lowest, min(lowest + 40, 1000), 10)
    if len(above) < 2:
        return NO_CAP
    return float(max(stream("webshop cap", seed, target.asin, k).sample(above, 2)))


def stated_cap(text: str) -> float:
    """Return the price limit that an instruction states, or `NO_CAP`."""
    match = _CAP.search(text)
    return float(match[1]) if match else NO_CAP


def stated_options(text: str) -> tuple[Wish, ...]:
    """Return the options that a synthetic goal's text spells out."""
    text = _CAP.sub("", text)
    first = _FIRST_OPTION.search(text)
    if not first:
        return ()
    parts = [first[1], *_NEXT_OPTION.split(text[first.end() :])]
    return tuple(zip(parts[::2], parts[1::2], strict=True))


def split_goals(
    catalogue: Catalogue, kind: str, split_by: str, source: str, with_train: bool
) -> Splits:
    """Divide the goals into splits.

    The full catalogue has millions of training goals, so they are listed only if asked for.
    """
    counts = catalogue.census.goal_counts[kind]
    tasks: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
    if split_by == "product":
        for asin, count in zip(catalogue.asins, counts, strict=True):
            name = _split_of_product(asin) if count else "train"
            if with_train or name != "train":
                tasks[name] += (f"{asin}/{k}" for k in range(count))
        return Splits(tasks, source)
    firsts = [0, *itertools.accumulate(counts)]
    for place, goal in enumerate(catalogue.census.held_out[kind]):
        number = bisect.bisect_right(firsts, goal) - 1
        name = "test" if place < _UPSTREAM_TEST else "validation"
        tasks[name].append(f"{catalogue.asins[number]}/{goal - firsts[number]}")
    if with_train:
        held_out = {*tasks["test"], *tasks["validation"]}
        every = (f"{a}/{k}" for a, n in zip(catalogue.asins, counts, strict=True) for k in range(n))
        tasks["train"] += (task for task in every if task not in held_out)
    return Splits(tasks, source)


def _split_of_product(asin: str) -> str:
    """Return a product's split, by its id alone, so that it is the same in any catalogue."""
    band = derive_seed("webshop split", asin) % 100 // _HELD_OUT_PERCENT
    return {0: "test", 1: "validation"}.get(band, "train")
