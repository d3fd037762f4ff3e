"""Reads a `game.tw-pddl` file, and recognises the domain and grammar of its data release.

A game file carries its own rules and wording. The parts that releases changed are read and
removed; what remains must match a known digest.
"""

import functools
import hashlib
import re
from typing import NamedTuple

from ...core.errors import InputError
from ...core.files import decode, parse_json
from .game import Dialect, Game
from .problem import Unsupported, read_problem, spaced_tokens

# Upstream pads the line for `move` less than the others.
HELP = """\
Available commands:
  look:                             look around your current location
  inventory:                        check your current inventory
  go to (receptacle):               move to a receptacle
  open (receptacle):                open a receptacle
  close (receptacle):               close a receptacle
  take (object) from (receptacle):  take an object from a receptacle
  move (object) to (receptacle):  place an object in or on a receptacle
  examine (something):              examine a receptacle or an object
  use (object):                     use an object
  heat (object) with (receptacle):  heat an object using a receptacle
  clean (object) with (receptacle): clean an object using a receptacle
  cool (object) with (receptacle):  cool an object using a receptacle
  slice (object) with (object):     slice an object using a sharp object
"""

DIALECTS = {"put": Dialect("put", False, None), "move": Dialect("move", True, HELP)}

_DOMAIN_DIGEST = "b0b8259a4e11c9f45e91c181404bde4c"
_GRAMMAR_DIGEST = "ab7832e463c5eea80cc20d1cb1b50fa2"

_HELP_ACTION = spaced_tokens(
    "(:action help :parameters (?a - agent) :precondition () :effect (and (checked ?a)))"
)
_SINK_CLEANS = spaced_tokens("(receptacleType ?r SinkType)")
_TASK = re.compile(r'"Your task is to: ((?:[^"\\\n]|\\.){0,1000})"')

# Pairs of the newer wording and the older.
_PLACING = (
    ("move {o} to {r}", "put {o} in/on {r}"),
    ("You move the {o.name} to the {r.name}.", "You put the {o.name} in/on the {r.name}."),
)
_ARRIVAL = ("You arrive at {r.name}.", "You arrive at {lend.name}.")


def split_task(grammar: str) -> tuple[str, str]:
    """The grammar with its task sentence blanked, and that sentence."""
    match = _TASK.search(grammar)
    if not match:
        raise Unsupported("its grammar has no task sentence")
    return grammar[: match.start(1)] + grammar[match.end(1) :], match[1]


def with_task(grammar: str, sentence: str) -> str:
    """Return the grammar with this task sentence in place of its own."""
    return _TASK.sub(lambda _: f'"Your task is to: {sentence}"', grammar, count=1)


@functools.lru_cache(maxsize=16)
def recognise(domain: str, grammar: str) -> Dialect:
    """The dialect of a domain and a grammar whose task sentence is blank."""
    rules = spaced_tokens(domain)
    has_help = _HELP_ACTION in rules
    common = rules.replace(f" {_HELP_ACTION}", "").replace(f" {_SINK_CLEANS}", "")
    if _digest(common) != _DOMAIN_DIGEST:
        raise Unsupported("its PDDL domain is not one of ALFWorld's")

    wording, _, help_block = grammar.replace("\r\n", "\n").partition("action help")
    moves, by_name = _PLACING[0][0] in wording, _ARRIVAL[0] in wording
    mixed = any(pair[moves] in wording for pair in _PLACING)
    lines = (line.strip() for line in _in_older_wording(wording).splitlines())
    if mixed or _digest("\n".join(filter(None, lines))) != _GRAMMAR_DIGEST:
        raise Unsupported("its grammar is not one of ALFWorld's")
    if has_help != bool(help_block) or (has_help and not _is_stock_help(help_block)):
        raise Unsupported("its `help` command is not ALFWorld's")
    return Dialect("move" if moves else "put", by_name, HELP if has_help else None)


def to_put_dialect(domain: str, grammar: str) -> tuple[str, str]:
    """The newest domain and grammar, without `help` and in the wording of data 2.1.1."""
    domain = domain[: domain.index("(:action help")] + ")\n"
    return domain, _in_older_wording(grammar.partition("action help")[0])


def _in_older_wording(grammar: str) -> str:
    for newer, older in (*_PLACING, _ARRIVAL):
        grammar = grammar.replace(newer, older)
    return grammar


def _is_stock_help(block: str) -> bool:
    """Return whether the reply to `help` is the released one.

    Data 2.1.2 writes the text in place; the package's grammar puts it in a rule.
    """
    frame = "".join(block.replace("\\n", "\n").replace(f'"\n{HELP}"', "TEXT").split())
    return frame in (
        '{template::"help";feedback::TEXT;}',
        '{template::"help";feedback::"#help.feedback#";'
        'grammar::"""{"help.feedback":[{"rhs":TEXT}]}""";}',
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


# Characters that the official grammar would read as markup rather than print.
_MARKUP = re.compile(r"[#\[\]{}|\\]")
_USE_OFFICIAL = 'Use engine="official" (on the command line, --set engine=official).'


class GameFile(NamedTuple):
    """The texts that a game is compiled from. `where` names the game in errors."""

    where: str
    problem: str
    sentence: str | None = None  # set for generated games, which carry no domain or grammar
    domain: str = ""
    grammar: str = ""


class UnknownGame(InputError):
    """A game that only the official engine can be trusted with."""


def read_game_file(raw: bytes, where: str) -> GameFile:
    """Read the bytes of a `game.tw-pddl` file. `where` names it in errors."""
    content = parse_json(decode(raw, where), where)
    for key in ("pddl_domain", "grammar", "pddl_problem"):
        if not isinstance(content, dict) or not isinstance(content.get(key), str):
            raise InputError(
                f"{where} has no text under {key!r}. A game.tw-pddl file is a JSON object "
                "with pddl_domain, grammar and pddl_problem."
            )
    domain, grammar = content["pddl_domain"], content["grammar"]
    return GameFile(where, content["pddl_problem"], domain=domain, grammar=grammar)


def compile_game(file: GameFile, dialect: str | None, remedy: str = _USE_OFFICIAL) -> Game:
    """The fast engine's tables, in `dialect` or else the file's own."""
    try:
        if file.sentence is not None:
            own, sentence = DIALECTS["move"], file.sentence
        else:
            grammar, sentence = split_task(file.grammar)
            own = recognise(file.domain, grammar)
        if _MARKUP.search(sentence):
            raise Unsupported("its task sentence holds grammar markup")
        return read_problem(file.problem, DIALECTS[dialect] if dialect else own, sentence)
    except Unsupported as reason:
        message = f"The fast engine will not play {file.where}: {reason}. {remedy}"
        raise UnknownGame(message) from None
