"""Learns which ids and times are new in each run, and tells them from chance and from facts.

A value that differs between two runs of one seed is live: it is fresh if it is a clock's reading,
or is too long ever to repeat, or counts up. A die's roll is none of those. An id that differs only
between seeds is fresh too, unless the twin is told it.
"""

import datetime
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .fresh import ID_NAME, STAMP_NAME, FreshValues, Shape, Site
from .live import EnvironmentRaised, Live
from .survey import Walk, walks
from .tokens import HASH, UUID, Token, has_digit, is_epoch, seconds_from_now, standard_time, tokens

WALKS, LENGTH = 8, 20
TICK = 1.1  # seconds between the two runs, so that a clock shows another time
YEAR = 366 * 86_400

_DURATION_NAME = re.compile(r"(?i)elapsed|latency|took|runtime|uptime|response_?time|_[mnu]s$")
_PREFIX = re.compile(r"(?:[A-Za-z]+[-_])+|tmp")


class Pair(NamedTuple):
    """The tokens at one place in two runs."""

    first: Token
    second: Token
    task: str  # of the first
    is_used: bool  # whether an action, sent or listed, holds the first


def without_survey(named: tuple[str, ...]) -> FreshValues:
    """Return what is taken as fresh in an environment that cannot be run twice."""
    return FreshValues((Site(None, Shape("uuid")),), named, has_clock=True, masks_stamps=True)


def learn_fresh(
    engine: Live, tasks: Sequence[str], rules: str, named: tuple[str, ...]
) -> FreshValues:
    """Play a few episodes, and play them again if anything in them could be fresh."""
    played = list(walks(engine, tasks, WALKS, LENGTH))
    played = [each for each in played if any(map(_could_be_fresh, _tokens(each)))]
    if any(_could_tick(token) for each in played for token in _tokens(each)):
        time.sleep(TICK)
    pairs = [pair for each in played for pair in _pairs(engine, each, each.task)]
    live = _sites([pair for pair in pairs if pair.first.text != pair.second.text], is_live=True)
    steady = [pair.first for pair in pairs if pair.first.text == pair.second.text]
    seeded = _seeded_sites(engine, played, steady, tasks, rules)
    learnt = FreshValues((*live, *seeded))
    facts = [token for token in steady if not FreshValues(seeded).site_of(token)]
    # A clock that shows only minutes agrees with itself for a while.
    kept = [
        token.text
        for token in facts
        if learnt.site_of(token)
        and token.label not in named
        and not ((token.is_time or is_epoch(token.text)) and _could_tick(token))
    ]
    kept += [text[:7] for text in kept if re.fullmatch(HASH, text)]
    return FreshValues(
        tuple(dict.fromkeys(each for site in learnt.sites for each in _widened(site, facts))),
        named,
        has_live_ids=any(site.shape for site in live),
        has_clock=any(not site.shape for site in live),
        steady=frozenset(kept),
    )


def _texts(walk: Walk) -> list[str]:
    return [outcome.observation for outcome in walk.outcomes]


def _tokens(walk: Walk) -> Iterator[Token]:
    return (token for text in _texts(walk) for token in tokens(text))


def _could_be_fresh(token: Token) -> bool:
    text = token.text
    if token.is_time or is_epoch(text) or _is_duration(token) or text.startswith("tmp"):
        return True
    if not has_digit(text):
        return len(text) >= 6 and not (text.islower() or text.istitle() or text.isupper())
    if re.fullmatch(r"-?[\d.]+(?:e-?\d+)?", text):
        return text.isdigit() and (len(text) >= 5 or bool(ID_NAME.search(token.label)))
    return len(text) >= 5


def _could_tick(token: Token) -> bool:
    """Return whether a token could show the clock, or be a hash of it as a commit's is."""
    if token.is_time or is_epoch(token.text):
        if (distance := seconds_from_now(token.text)) is not None:
            return distance < YEAR
        years = re.findall(r"(?<![\d+.-])20\d\d\b", token.text)
        return not years or str(datetime.date.today().year) in years
    return bool(re.fullmatch(HASH, token.text)) and not token.text.isdigit()


def _is_duration(token: Token) -> bool:
    if not re.fullmatch(r"\d[\d.]*(?:e-?\d+)?(?:[mnu]?s)?", token.text):
        return False
    return bool(_DURATION_NAME.search(token.label) or re.fullmatch(r"\d+\.\d+m?s", token.text))


def _pairs(engine: Live, walk: Walk, task: str) -> Iterator[Pair]:
    """Play a walk's actions in `task`, with this run's ids in them, and pair the tokens."""
    said = [*walk.actions, *(action for each in walk.outcomes for action in each.admissible)]
    used = {token.text for action in set(said) for token in tokens(action)}
    renamed: dict[str, str] = {}
    try:
        outcome = engine.reset(task)
        for text, action in zip(_texts(walk), (*walk.actions, None), strict=True):
            others: dict[str, list[Token]] = defaultdict(list)
            for token in filter(_could_be_fresh, tokens(outcome.observation)):
                others[token.label].append(token)
            for token in filter(_could_be_fresh, tokens(text)):
                if others[token.label]:
                    other = others[token.label].pop(0)
                    renamed.setdefault(token.text, other.text)
                    yield Pair(token, other, walk.task, token.text in used)
            if action is None or outcome.terminated or outcome.truncated:
                return
            if action not in outcome.admissible:
                for token in reversed(list(tokens(action))):
                    new = renamed.get(token.text, token.text)
                    action = action[: token.start] + new + action[token.end :]
            outcome = engine.step(action)
    except EnvironmentRaised:
        return


def _seeded_sites(
    engine: Live, played: Sequence[Walk], steady: list[Token], tasks: Sequence[str], rules: str
) -> tuple[Site, ...]:
    """Return the sites whose values change with the seed alone, and that a twin is not told."""
    suspects = {token.text for token in steady if _could_be_seeded(token)}
    if not suspects or len(tasks) < 2:
        return ()
    pairs: list[Pair] = []
    for walk in played:
        told = {token.text for token in tokens(f"{rules} {_texts(walk)[0]} {walk.hidden}")}
        other = tasks[(tasks.index(walk.task) + 1) % len(tasks)]
        found = _pairs(engine, walk, other)
        pairs += [pair for pair in found if pair.first.text in suspects - told]
    # The same actions gave the same value under another seed, so it is a fact of the environment.
    facts = {pair.first.label for pair in pairs if pair.first.text == pair.second.text}
    return _sites([pair for pair in pairs if pair.first.label not in facts], is_live=False)


def _could_be_seeded(token: Token) -> bool:
    if token.is_time or is_epoch(token.text):
        return bool(STAMP_NAME.search(token.phrase))
    body = token.text.removeprefix(_prefix(token.text, token.text))
    if re.fullmatch(rf"{UUID}|(?!\d+$)[0-9a-f]{{12,64}}", body):
        return True
    return len(body) >= 5 and bool(ID_NAME.search(token.label))


def _prefix(first: str, second: str) -> str:
    if re.fullmatch(UUID, first):
        return ""
    prefix = found[0] if (found := _PREFIX.match(first)) else ""
    while not second.startswith(prefix):
        prefix = re.sub(r"[A-Za-z]+[-_]?$", "", prefix)
    return prefix


def _sites(pairs: Sequence[Pair], is_live: bool) -> tuple[Site, ...]:
    sites: list[Site] = []
    ids: dict[tuple[str, str, bool], list[Pair]] = defaultdict(list)
    for pair in pairs:
        first, second = pair.first, pair.second
        if (first.is_time and second.is_time) or _is_same_clock(first, second):
            if STAMP_NAME.search(first.phrase) or (is_live and _is_same_clock(first, second)):
                sites.append(Site(first.label, stand_in=standard_time(first.text)))
        elif _is_duration(first) and _is_duration(second):
            sites.append(Site(first.label, stand_in="0" + first.text.lstrip("0123456789.e-")))
        else:
            is_uuid = bool(re.fullmatch(UUID, first.text))
            ids[first.label, _prefix(first.text, second.text), is_uuid].append(pair)
    for label, _, _ in ids.copy():
        # Random text may open alike by luck, and look like a prefix.
        groups = [key for key in ids if key[0] == label]
        for key in groups:
            if any(other != key and key[1].startswith(other[1]) and other[1] for other in groups):
                del ids[key]
    for (label, prefix, _), found in ids.items():
        shape = _id_shape(label, prefix, found)
        if shape and not _recurs(found, is_live):
            sites.append(Site(label, shape, any_shape=all(pair.first.is_field for pair in found)))
    return tuple(sites)


def _is_same_clock(first: Token, second: Token) -> bool:
    """Return whether two times could be readings of one clock, and not draws of chance."""
    if not all(token.is_time or is_epoch(token.text) for token in (first, second)):
        return False
    one, other = seconds_from_now(first.text), seconds_from_now(second.text)
    if one is None or other is None:
        return _could_tick(first)
    return abs(one - other) < 600 or bool(STAMP_NAME.search(first.phrase))


def _recurs(pairs: Sequence[Pair], is_live: bool) -> bool:
    """Return whether a value comes up again, as a draw from a list does and an id does not.

    Two live runs are compared as wholes, since commits of one second can have the same hash.
    """
    firsts = {pair.first.text for pair in pairs}
    if is_live:
        return not firsts.isdisjoint(pair.second.text for pair in pairs)
    return len({(pair.task, pair.first.text) for pair in pairs}) > len(firsts)


def _id_shape(label: str, prefix: str, pairs: Sequence[Pair]) -> Shape | None:
    """Return the shape of the values at one site if they are ids, and None if they are chance."""
    firsts = [pair.first.text.removeprefix(prefix) for pair in pairs]
    seconds = [pair.second.text.removeprefix(prefix) for pair in pairs]
    bodies = firsts + seconds
    if all(re.fullmatch(UUID, body) for body in bodies):
        return Shape("uuid")
    length = max(map(len, bodies))
    if all(body.isdigit() for body in bodies):
        is_named = ID_NAME.search(label) or ID_NAME.search(prefix.rstrip("-_"))
        counts_up = len(set(firsts)) > 2 and min(map(int, seconds)) > max(map(int, firsts))
        is_counter = counts_up and (is_named or any(pair.is_used for pair in pairs))
        is_long = length >= 5 and min(map(len, bodies)) >= 3
        return Shape("number", 0, prefix) if is_counter or (is_named and is_long) else None
    if all(re.fullmatch(HASH, body) for body in bodies):
        return Shape("hash", length, prefix)
    if min(map(len, bodies)) != length or length < 6 or not _look_random(bodies):
        return None
    return Shape("capitals" if "".join(bodies).isupper() else "code", length, prefix)


def _look_random(bodies: Sequence[str]) -> bool:
    """Return whether texts of one length differ nearly throughout, and are no decimal numbers."""
    varying = sum(len(set(column)) > 1 for column in zip(*bodies, strict=True))
    return varying >= 5 and not any(
        re.fullmatch(r"[\d.:-]+", body) and "." in body for body in bodies
    )


def _widened(site: Site, facts: Sequence[Token]) -> Iterator[Site]:
    """Yield a site, and the same shape anywhere if no fact of the environment was seen to have it.

    A few episodes do not show every place where an id can first appear.
    """
    shape, label = site.shape, site.label or ""
    is_shared = any(token.label == label for token in facts) or label.lower() in ("id", "key")
    is_named = bool(ID_NAME.search(label))
    yield site._replace(any_shape=site.any_shape and is_named and not is_shared)
    is_telling = shape and (shape.prefix or shape.kind in ("uuid", "hash"))
    if shape and is_telling and not any(shape.fits(token.text) for token in facts):
        yield Site(None, shape)
