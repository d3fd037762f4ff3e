"""What a blind twin has been shown: a partial map, the agent's possible poses, and its load."""

from collections.abc import Hashable

from ...core.records import Start, Step
from ..contract import Constraints, Luck, Signature, ending_violation
from .commands import CHECK
from .facts import Reading, is_standstill, read
from .game import Style
from .levels import is_strict
from .narration import Clause, split_opening
from .tracker import Sight, Sketch, Tracker
from .view import AHEAD, DROP, PICKUP, TOGGLE, WALL, Thing


class BabyAIConstraints(Constraints):
    """The views that a blind twin has shown, and what they rule out."""

    def __init__(self, start: Start, style: Style) -> None:
        self._style = style
        self._is_strict = is_strict(start.task)
        self._clauses, view = split_opening(start.observation)
        self._tracker = Tracker(read(view), style)
        self.readable = bool(self._clauses and self._tracker.sight)
        self._has_found = self._shows_target(read(view))
        self._has_handled = False  # minigrid lets the place where a thing was count as the thing
        self._opened: set[str] = set()
        self._faced: set[str] = set()  # things that a mission of several parts sends the agent to
        self._trail: tuple[Hashable, ...] = ()  # the latest certain pose, and the actions since

    def violation(self, step: Step) -> str | None:
        action, reading = self._style.command(step.action), read(step.observation)
        label = self._outcome_violation(step, action, reading)
        return label or self._text_violation(step, action, reading)

    def record(self, step: Step) -> None:
        action, reading = self._style.command(step.action), read(step.observation)
        is_refusal = reading.refuses and not reading.describes
        if is_refusal or reading.actions is not None or action == CHECK:
            return
        door, finish = self._aim_of(action)
        if door and door.state in ("closed", "locked") and finish.startswith(TOGGLE):
            is_open = finish != TOGGLE or (AHEAD, door._replace(state="open")) in reading.objects
            if is_open:
                self._opened.add(door.colour)
        self._has_handled |= action.startswith("pick") or action == "toggle"
        self._has_found |= self._shows_target(reading)
        ahead = dict(reading.objects).get(AHEAD)
        goals = (c for c in self._clauses if c.verb == "go to" and len(self._clauses) > 1)
        if ahead and any(clause.fits(ahead) for clause in goals):
            self._faced.add(f"{ahead.colour} {ahead.kind}")
        pose = self._tracker.pose
        self._trail = (tuple(pose), action) if pose else (*self._trail, action)
        self._tracker.follow(action, reading)

    def luck(self, step: Step) -> Luck | None:
        """Return whether a new view is the first to show something that the mission names."""
        reading = read(step.observation)
        if self._has_found or not reading.is_whole_view:
            return None
        return Luck(self._shows_target(reading))

    def signature(self) -> Signature:
        """Return where the episode stands.

        Where the pose is not certain, the view stands in for it. Bare walls look alike
        everywhere, so then the way there does.
        """
        sight, pose = self._tracker.sight, self._tracker.pose
        things = sight.stated.items() if sight else ()
        view = tuple(sorted((thing.name, *cell) for cell, thing in things if thing))
        held = sight.carried.name if sight and sight.carried else None
        is_telling = any(thing and thing != WALL for _, thing in things)
        place = ("view", view) if is_telling else ("way", self._trail)
        opened = frozenset(("opened", f"{colour} door") for colour in self._opened)
        progress = opened | {("faced", name) for name in self._faced}
        return Signature((("pose", tuple(pose)) if pose else place, ("holding", held)), progress)

    def _shows_target(self, reading: Reading) -> bool:
        return any(clause.fits(thing) for clause in self._clauses for _, thing in reading.objects)

    def _aim_of(self, action: str) -> tuple[Thing | None, str]:
        """Return what an action is aimed at, and its last moves, as far as they are known."""
        sight = self._tracker.sight
        if not sight or not (command := sight.perhaps.offered.get(action)):
            return None, ""
        return sight.stated.get(command.target or AHEAD), command.finish

    def _outcome_violation(self, step: Step, action: str, reading: Reading) -> str | None:
        if self._style.upstream:  # its rewards and endings depend on a count of moves
            return None
        wins = None
        if reading.understood and reading.ending != "completed":
            wins = False
        elif reading.is_whole_view and self._tracker.can_follow(action):
            wins = None if any(self._may_meet(c, action, reading) for c in self._clauses) else False
        is_claimed = reading.ending == "completed" and wins is None
        if is_claimed or (reading.is_whole_view and self._must_win(action, reading)):
            wins = True
        may_fail = self._is_strict and action.startswith(("pick", "toggle"))
        fails = may_fail and (reading.ending == "failed" if reading.understood else step.terminated)
        return ending_violation(step, wins, fails)

    def _may_meet(self, clause: Clause, action: str, reading: Reading) -> bool:
        in_front = clause.fits(dict(reading.objects).get(AHEAD))
        finish = self._aim_of(action)[1]
        if clause.verb == "go to":
            return in_front or self._has_handled or finish in (PICKUP, TOGGLE)
        if clause.verb == "pick up":
            return finish == PICKUP and any(map(clause.fits, reading.carried))
        return in_front and finish.startswith(TOGGLE if clause.verb == "open" else DROP)

    def _must_win(self, action: str, reading: Reading) -> bool:
        sight, (clause, *others) = self._tracker.sight, self._clauses
        if others or clause.place or not sight or not self._tracker.can_follow(action):
            return False
        thing, finish = self._aim_of(action)
        if clause.verb == "go to":
            return clause.fits(dict(reading.objects).get(AHEAD))
        if clause.verb == "pick up":
            return finish == PICKUP and not sight.carried and any(map(clause.fits, reading.carried))
        is_shut = bool(thing and thing.state == "closed")
        return clause.verb == "open" and finish[:1] == TOGGLE and is_shut and clause.fits(thing)

    def _text_violation(self, step: Step, action: str, reading: Reading) -> str | None:
        now, then = self._tracker.sight, Sight.of(reading, self._style)
        if reading.is_whole_view and not then:
            return "wrong_value"
        is_walk = action.startswith(("go to", "go through", "pickup", "toggle and"))
        if not now or (self._style.agentgym and (is_walk or action == CHECK)):
            return None
        stands_still = is_standstill(step.observation, action)
        if reading.refuses and not stands_still:
            return None if reading.describes else _refusal_violation(now, action, reading)
        if not (reading.describes or stands_still or reading.actions):
            return None
        if action not in now.perhaps.offered:
            return None if stands_still else "accepted_invalid"
        if not reading.understood:
            return None
        if reading.actions or action == CHECK:
            listed = (reading.actions or frozenset()) if action == CHECK else frozenset()
            if not listed >= now.surely.offered.keys():
                return "omitted"
            return None if listed <= now.perhaps.offered.keys() else "invented"
        if stands_still:
            return "rejected_valid" if now.perhaps.offered[action].moves else None
        # A walk stops wherever the mission ends.
        if not then or (reading.ending and is_walk):
            return None
        if label := self._conflict([now.alone], action, then):
            return label
        return "contradiction" if self._conflict(self._tracker.sketches, action, then) else None

    def _conflict(self, sketches: list[Sketch], action: str, then: Sight) -> str | None:
        """Return the fault, if no sketch leads to that view."""
        label = None
        for sketch in self._tracker.foresee(sketches, action):
            shown = sketch.shown(then.stated, then.carried)
            if sketch.carried == then.carried and not isinstance(shown, str):
                return None
            label = label or (shown if isinstance(shown, str) else "wrong_value")
        return label or "accepted_invalid"


def _refusal_violation(now: Sight, action: str, reading: Reading) -> str | None:
    if action in now.surely.offered:
        return "rejected_valid"
    refusals = (menu.refused.get(action) for menu in (now.surely, now.perhaps))
    causes = {read(refusal.reply).cause if refusal else "unknown action" for refusal in refusals}
    return "wrong_value" if reading.cause and reading.cause not in causes else None
