"""Gives stable stand-ins to the ids and times that are new in each run.

The k-th new id of a shape becomes that shape's k-th stand-in, natively and in a twin. So the two
agree exactly when their ids correspond one to one. All times of a kind get the same stand-in.
"""

import copy
import re
import string
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ...core.hashing import stream
from .tokens import HASH, UUID, Token, has_digit, is_epoch, seconds_from_now, standard_time, tokens

NOW = 600  # seconds; a time this near the clock was read from it
ID_NAME = re.compile(
    r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:u?u?ids?|guid|pid|ref|reference|key|token|cursor|nonce"
    r"|etag|signature|secret|sha|hash|commit|rev|revision|order|ticket|session|job|booking"
    r"|reservation|confirmation|invoice|transaction|request|tracking)(?i:_?(?:no|number|code))?$"
)
STAMP_NAME = re.compile(
    r"(?i)creat|updat|modif|timestamp|issued|placed|received|logged|committed|generated|\bts$"
)
_ALPHABETS = {
    "hash": "0123456789abcdef",
    "number": string.digits,
    "capitals": string.ascii_uppercase + string.digits,
    "code": string.ascii_lowercase + string.digits,
}
_SHORT = 7  # characters of an abbreviated hash


class Shape(NamedTuple):
    """How an id is written: a fixed prefix, and then so many characters of one kind."""

    kind: Literal["uuid", "hash", "number", "capitals", "code"]
    length: int = 0
    prefix: str = ""

    def fits(self, text: str) -> bool:
        body = text.removeprefix(self.prefix)
        if not text.startswith(self.prefix):
            return False
        if self.kind in ("capitals", "code"):
            return len(body) == self.length and (bool(self.prefix) or not _is_word(body))
        return bool(re.fullmatch({"uuid": UUID, "hash": HASH, "number": r"\d+"}[self.kind], body))

    def stand_in(self, number: int) -> str:
        """Return the stand-in with this number. That of a hash is long, to be cut as needed."""
        rng = stream("stand-in", self.kind, self.prefix, number)
        if self.kind == "uuid":
            return self.prefix + str(uuid.UUID(int=rng.getrandbits(128), version=4))
        length = 64 if self.kind == "hash" else max(self.length, 6)
        # It opens with a digit and, but for a number, a letter, so that no part is a word.
        alphabet = _ALPHABETS[self.kind]
        first = rng.choice("3456789") + rng.choice(
            alphabet[-6:] if self.kind == "hash" else alphabet
        )
        return self.prefix + first + "".join(rng.choices(alphabet, k=length - 2))


def _is_word(text: str) -> bool:
    return not has_digit(text) and (text.islower() or text.istitle())


class Site(NamedTuple):
    """Where fresh values appear. An id has a `shape`, and a time or duration one `stand_in`."""

    label: str | None  # None stands for anywhere
    shape: Shape | None = None
    stand_in: str = ""
    any_shape: bool = False  # whether the field holds nothing else, however a twin writes its ids


KINDS = {"uuid": Shape("uuid"), "hash": Shape("hash", 40)}


@dataclass(frozen=True)
class FreshValues:
    """What is fresh in one environment. `named` holds the user's fields and kinds."""

    sites: tuple[Site, ...] = ()
    named: tuple[str, ...] = ()
    has_live_ids: bool = False  # which differ even for the same seed
    has_clock: bool = False
    masks_stamps: bool = False  # in any field whose name says that it is one
    steady: frozenset[str] = frozenset()  # values that both runs had, though others there differed

    def __bool__(self) -> bool:
        return bool(self.sites or self.named)

    @property
    def names(self) -> tuple[str, ...]:
        """The fields and kinds of token, for a report."""
        learnt = [
            site.label or (f"{site.shape.prefix}{site.shape.kind}" if site.shape else "time")
            for site in self.sites
        ]
        return tuple(dict.fromkeys([*self.named, *learnt]))

    @cached_property
    def _by_label(self) -> dict[str | None, list[Site]]:
        found: dict[str | None, list[Site]] = {}
        for site in (*self.sites, *(Site(None, KINDS[k]) for k in KINDS if k in self.named)):
            found.setdefault(site.label, []).append(site)
        return found

    def site_of(self, token: Token) -> Site | None:
        """Return the site at which a token is a fresh value, or None if it is not one."""
        text, here = token.text, self._by_label.get(token.label, ())
        if text in self.steady or (re.fullmatch(HASH, text) and text[:_SHORT] in self.steady):
            return None
        for site in here:
            if site.shape.fits(text) if site.shape else _is_like(token, site.stand_in):
                return site
        if token.is_time:
            return Site(None, stand_in=standard_time(text)) if self._is_stamp(token) else None
        if token.is_field:
            for site in here:
                if site.any_shape and has_digit(text):
                    return site
            if token.label in self.named and text not in ("", "null", "None"):
                return next((site for site in here if site.shape), None) or _named_site(token)
        if len(text) >= _SHORT and not text.isdigit():
            for site in self._by_label.get(None, ()):
                if site.shape and site.shape.fits(text) and (site.shape.prefix or has_digit(text)):
                    return site
        return None

    def _is_stamp(self, token: Token) -> bool:
        if "time" in self.named or (token.is_field and token.label in self.named):
            return True
        if self.masks_stamps and STAMP_NAME.search(token.phrase):
            return True
        distance = seconds_from_now(token.text) if self.has_clock else None
        return distance is not None and distance < NOW


def _is_like(token: Token, stand_in: str) -> bool:
    """Return whether a token is a time where `stand_in` is one, or else a number in its unit."""
    if stand_in.startswith("0"):
        return bool(re.fullmatch(rf"\d[\d.]*(?:e-?\d+)?{stand_in.lstrip('0.')}", token.text))
    return token.is_time or is_epoch(token.text)


def _named_site(token: Token) -> Site:
    """Return how a field that a user named is treated, by what it holds."""
    text, label = token.text, token.label
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return Site(label, stand_in="2025-01-15")
    if re.fullmatch(r"-?\d[\d.]*(?:e[+-]?\d+)?", text):
        is_id = text.isdigit() and ID_NAME.search(label)
        return Site(label, Shape("number")) if is_id else Site(label, stand_in="0")
    if text in ("true", "false", "True", "False"):
        return Site(label, stand_in="true")
    return Site(label, stand_in="any text") if " " in text else Site(label, Shape("code", 12))


class Renaming:
    """The stand-ins of one episode."""

    def __init__(self, fresh: FreshValues) -> None:
        self._fresh = fresh
        self._stand_ins: dict[str, str] = {}  # by real value
        self._reals: dict[str, str] = {}  # by stand-in
        self._hashes: dict[str, tuple[str, str]] = {}  # real value and stand-in, by either's start
        self._listed: dict[str, str] = {}
        self._told: set[str] = set()
        self._counts: dict[tuple[str, str], int] = {}

    def copy(self) -> "Renaming":
        """Return a renaming that can go on from here without changing this one."""
        other = copy.copy(self)
        vars(other).update({k: v.copy() for k, v in vars(self).items() if k != "_fresh"})
        return other

    def tell(self, text: str) -> None:
        """Note text that a twin knows, so that its values keep their names."""
        for token in tokens(text, self._fresh.named):
            if _is_distinct(token.text):
                self._told.update((token.text, token.text[:_SHORT] + "*"))

    def shown(self, text: str, is_action: bool = False) -> str:
        """Return an engine's text with stand-ins. In an action, even a short id is replaced."""
        return _replaced(text, [(t, self._stand_in(t, is_action)) for t in self._tokens(text)])

    def listed(self, actions: tuple[str, ...]) -> tuple[str, ...]:
        """Return admissible actions with stand-ins. One that was listed before keeps its text."""
        for action in actions:
            if action not in self._listed:
                self._listed[action] = self.shown(action, is_action=True)
        return tuple(self._listed[action] for action in actions)

    def sent(self, action: str) -> str:
        """Return an action as the engine is to get it. What an agent makes up keeps its name."""
        real = self.real(action)
        self.tell(real)
        return real

    def real(self, text: str) -> str:
        """Return text with the engine's own values in place of stand-ins."""
        return _replaced(text, [(token, self._real(token.text)) for token in self._tokens(text)])

    def _tokens(self, text: str) -> list[Token]:
        return list(tokens(text, self._fresh.named))

    def _real(self, text: str) -> str:
        real, stand_in = self._hashes.get("<" + text[:_SHORT], ("", ""))
        return (
            real[: len(text)] if stand_in.startswith(text) and text else self._reals.get(text, text)
        )

    def _stand_in(self, token: Token, is_action: bool) -> str:
        text = token.text
        real, stand_in = self._hashes.get(">" + text[:_SHORT], ("", ""))
        if real and (real.startswith(text) or (text.startswith(real) and re.fullmatch(HASH, text))):
            self._bind_hash(max(real, text, key=len), stand_in)
            return stand_in[: len(text)]
        if text in self._stand_ins and (is_action or _is_distinct(text)):
            return self._stand_ins[text]
        site = None if text in self._told else self._fresh.site_of(token)
        if site is None:
            return text
        if site.shape is None:
            return site.stand_in
        return self._stand_ins.get(text) or self._bind(text, site.shape)

    def _bind(self, real: str, shape: Shape) -> str:
        is_hash = shape.kind == "hash" and not shape.prefix and shape.fits(real)
        if is_hash and real[:_SHORT] + "*" in self._told:
            return real
        key = shape.kind, shape.prefix
        # A twin that continues from native's steps has been shown the first stand-ins already.
        while True:
            self._counts[key] = self._counts.get(key, 0) + 1
            stand_in = shape.stand_in(self._counts[key])
            if shape.kind == "hash" and not is_hash:
                stand_in = stand_in[: len(shape.prefix) + shape.length]
            if (stand_in[:_SHORT] + "*" if is_hash else stand_in) not in self._told:
                break
        if is_hash:
            self._bind_hash(real, stand_in)
            return stand_in[: len(real)]
        self._stand_ins[real], self._reals[stand_in] = stand_in, real
        return stand_in

    def _bind_hash(self, real: str, stand_in: str) -> None:
        self._hashes[">" + real[:_SHORT]] = self._hashes["<" + stand_in[:_SHORT]] = real, stand_in


def _is_distinct(text: str) -> bool:
    """Return whether a value is unlikely to turn up with another meaning."""
    return len(text) >= (5 if has_digit(text) else 8)


def _replaced(text: str, changes: list[tuple[Token, str]]) -> str:
    pieces, at = [], 0
    for token, new in changes:
        if new != token.text:
            pieces += text[at : token.start], new
            at = token.end
    return "".join([*pieces, text[at:]])
