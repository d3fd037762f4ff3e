"""Word problems whose answers are worked out by the tools, so that none can be wrong."""

import functools
from collections.abc import Callable
from random import Random

from ...core.hashing import derive_seed, stream
from .calculator import Number
from .problem import Problem, Trace

Told = tuple[str, Number]

STORIES: list[Callable[[Random, Trace], Told]] = []

_NAMES = (
    "Ada Bilal Carmen Dmitri Esi Felix Gita Hugo Ines Jun Kwame Lena Malik Nina Omar Pia".split()
)
_GOODS = "notebooks candles mugs tickets plants posters baskets scarves puzzles lanterns".split()
_SMALL = "marbles stamps beads stickers buttons shells postcards coins bolts seeds".split()
_CROPS = "apples plums lemons onions peaches pears melons mangoes".split()


def story(tell: Callable[[Random, Trace], Told]) -> Callable[[Random, Trace], Told]:
    """Add a kind of problem to `STORIES`. Their order decides which task gets which."""
    STORIES.append(tell)
    return tell


def _listed(numbers: list[int]) -> str:
    return f"{', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"


@story
def change(rng: Random, tool: Trace) -> Told:
    name, count, price = rng.choice(_NAMES), rng.randint(3, 29), rng.randint(4, 48)
    paid = (count * price // 50 + rng.randint(1, 3)) * 50
    return (
        f"{name} buys {count} {rng.choice(_GOODS)} at ${price} each and hands over ${paid}. "
        f"How many dollars does {name} get back?"
    ), tool("subtract", paid, tool("multiply", count, price))


@story
def two_purchases(rng: Random, tool: Trace) -> Told:
    first, second = rng.sample(_GOODS, 2)
    (a, b), (p, q) = rng.sample(range(3, 40), 2), rng.sample(range(3, 60), 2)
    return (
        f"A stall sells {first} for ${p} and {second} for ${q}. Today it sold {a} {first} and "
        f"{b} {second}. How many dollars did it take?"
    ), tool("add", tool("multiply", a, p), tool("multiply", b, q))


@story
def stock(rng: Random, tool: Trace) -> Told:
    had, sold, came = rng.randint(400, 9000), rng.randint(50, 390), rng.randint(60, 2000)
    return (
        f"A warehouse holds {had} {rng.choice(_GOODS)}. It ships {sold}, then receives {came}. "
        "How many does it hold now?"
    ), tool("add", tool("subtract", had, sold), came)


@story
def fair_shares(rng: Random, tool: Trace) -> Told:
    name, friends, kept = rng.choice(_NAMES), rng.randint(3, 17), rng.randint(5, 80)
    total = kept + friends * rng.randint(6, 95)
    return (
        f"{name} has {total} {rng.choice(_SMALL)}, keeps {kept} and shares the rest equally among "
        f"{friends} friends. How many does each friend get?"
    ), tool("divide", tool("subtract", total, kept), friends)


@story
def harvest(rng: Random, tool: Trace) -> Told:
    days = [rng.randint(40, 900) for _ in range(rng.randint(3, 6))]
    spoiled = rng.randint(7, 99)
    return (
        f"On {len(days)} days a farm picks {_listed(days)} {rng.choice(_CROPS)}. Of all these, "
        f"{spoiled} spoil. How many are left?"
    ), tool("subtract", tool("sum_numbers", days), spoiled)


@story
def mean_score(rng: Random, tool: Trace) -> Told:
    scores = [rng.randint(41, 99) for _ in range(rng.choice((3, 6, 7)))]
    return (
        f"{rng.choice(_NAMES)} scored {_listed(scores)} in {len(scores)} tests. What is the mean "
        "score, rounded to one decimal place?"
    ), tool("round_number", tool("divide", tool("sum_numbers", scores), len(scores)), 1)


@story
def buses(rng: Random, tool: Trace) -> Told:
    pupils, adults, seats = rng.randint(90, 990), rng.randint(6, 60), rng.randint(18, 64)
    return (
        f"{pupils} pupils and {adults} adults go on a trip. A bus has seats for {seats} "
        "passengers. How many buses are needed?"
    ), tool("ceil", tool("divide", tool("add", pupils, adults), seats))


@story
def paint(rng: Random, tool: Trace) -> Told:
    long, wide = rng.randint(15, 48), rng.randint(4, 14)
    covers, price = rng.randint(7, 23), rng.randint(9, 45)
    tins = tool("ceil", tool("divide", tool("multiply", long, wide), covers))
    return (
        f"A floor is {long} m by {wide} m. A tin of varnish covers {covers} square metres and "
        f"costs ${price}. Only whole tins are sold. How many dollars does one coat cost?"
    ), tool("multiply", tins, price)


@story
def budget(rng: Random, tool: Trace) -> Told:
    name, money = rng.choice(_NAMES), rng.randint(120, 990)
    fee, price = rng.randint(5, 40), rng.randint(6, 37)
    return (
        f"{name} has ${money} to order {rng.choice(_GOODS)} at ${price} each. Delivery costs "
        f"${fee} for the whole order. How many can {name} order at most?"
    ), tool("floor", tool("divide", tool("subtract", money, fee), price))


@story
def full_crates(rng: Random, tool: Trace) -> Told:
    picked, size, price = rng.randint(300, 5000), rng.randint(12, 48), rng.randint(7, 30)
    return (
        f"A grower packs {picked} {rng.choice(_CROPS)} in crates of {size}, and sells only full "
        f"crates, at ${price} each. How many dollars does that bring?"
    ), tool("multiply", tool("floor", tool("divide", picked, size)), price)


@story
def leftovers(rng: Random, tool: Trace) -> Told:
    bags, each, size = rng.randint(7, 60), rng.randint(24, 150), rng.randint(7, 23)
    return (
        f"{rng.choice(_NAMES)} empties {bags} bags of {each} {rng.choice(_SMALL)} and fills as "
        f"many boxes of {size} as possible. How many are left over?"
    ), tool("modulo", tool("multiply", bags, each), size)


@story
def clock(rng: Random, tool: Trace) -> Told:
    hour, runs = rng.randint(1, 23), rng.randint(50, 2000)
    return (
        f"A machine starts at {hour}:00 on a 24-hour clock and runs for {runs} hours. The clocks "
        "never change. At which hour, from 0 to 23, does it stop?"
    ), tool("modulo", tool("add", hour, runs), 24)


@story
def colony(rng: Random, tool: Trace) -> Told:
    cells, factor, hours = rng.randint(3, 400), rng.randint(2, 5), rng.randint(3, 9)
    return (
        f"A dish holds {cells} cells, and their number is multiplied by {factor} every hour. "
        f"How many cells are there after {hours} hours?"
    ), tool("multiply", cells, tool("power", factor, hours))


@story
def interest(rng: Random, tool: Trace) -> Told:
    saved, percent, years = rng.randint(12, 400) * 25, rng.randint(2, 9), rng.randint(2, 6)
    grown = tool("multiply", saved, tool("power", (100 + percent) / 100, years))
    return (
        f"{rng.choice(_NAMES)} saves ${saved} at {percent}% interest, compounded once a year. "
        f"What is the balance after {years} years, to the nearest dollar?"
    ), tool("round_number", grown, 0)


@story
def fence(rng: Random, tool: Trace) -> Told:
    area, price = rng.randint(11, 140) ** 2, rng.randint(3, 35)
    return (
        f"A square field has an area of {area} square metres. Fencing costs ${price} a metre. "
        "How many dollars does it cost to fence all four sides?"
    ), tool("multiply", tool("multiply", tool("sqrt", area), 4), price)


@story
def diagonal(rng: Random, tool: Trace) -> Told:
    north, east = rng.sample(range(5, 120), 2)
    squares = tool("add", tool("power", north, 2), tool("power", east, 2))
    return (
        f"{rng.choice(_NAMES)} walks {north} m north, then {east} m east. How far is it straight "
        "back to the start, in metres, rounded to two decimal places?"
    ), tool("round_number", tool("sqrt", squares), 2)


@story
def forecast_error(rng: Random, tool: Trace) -> Told:
    said, days = rng.randint(-25, 10), rng.sample(range(-30, 16), 2)
    gaps = [tool("abs_value", tool("subtract", day, said)) for day in days]
    return (
        f"The forecast for two nights was {said} degrees on each. The readings were "
        f"{_listed(days)} degrees. By how many degrees in all was the forecast off, whether too "
        "high or too low?"
    ), tool("add", *gaps)


@story
def pay_gap(rng: Random, tool: Trace) -> Told:
    first, second = rng.sample(_NAMES, 2)
    (a, b), (p, q) = rng.sample(range(12, 48), 2), rng.sample(range(11, 42), 2)
    return (
        f"{first} works {a} hours at ${p} an hour, and {second} works {b} hours at ${q} an hour. "
        "By how many dollars do their earnings differ?"
    ), tool("abs_value", tool("subtract", tool("multiply", a, p), tool("multiply", b, q)))


@story
def discount(rng: Random, tool: Trace) -> Told:
    price, percent = rng.randint(24, 1900), rng.randint(1, 13) * 5
    return (
        f"A {rng.choice(('bicycle', 'sofa', 'camera', 'violin'))} is marked ${price}. In a sale, "
        f"{percent}% is taken off. What is the sale price in dollars?"
    ), tool("subtract", price, tool("divide", tool("multiply", price, percent), 100))


@story
def journey(rng: Random, tool: Trace) -> Told:
    speed, hours = rng.randint(35, 130), rng.randint(2, 9)
    longer = hours + rng.randint(1, 12)
    return (
        f"A train covers {speed * hours} km in {hours} hours. At the same speed, how many "
        f"kilometres does it cover in {longer} hours?"
    ), tool("multiply", tool("divide", speed * hours, hours), longer)


VERSION = 1
SOURCE = "generated"
SPLIT_SIZES = {"train": 3000, "validation": 300, "test": 300}

_SPLIT_OF_BUCKET = ("test", "validation", *("train",) * 6)


@functools.lru_cache(maxsize=4096)
def generate(seed: int, split: str, number: int) -> Problem:
    """Generate one problem of a split.

    The calls decide the split, so no sum is in two splits under different names.
    """
    rng = stream("toolmath", VERSION, seed, split, number)
    while True:
        trace = Trace()
        question, answer = STORIES[number % len(STORIES)](rng, trace)
        if _SPLIT_OF_BUCKET[derive_seed(seed, *trace.calls) % len(_SPLIT_OF_BUCKET)] == split:
            return Problem(SOURCE, question, (str(answer),)).solved_by(trace)
