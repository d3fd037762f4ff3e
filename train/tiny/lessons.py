"""What a tiny model's warm start imitates.

Its plain prompts are answered by a demonstrator who often acts at random, so there is room to
learn. The same prompts with a teacher's text are answered well, so that text is worth reading.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...agents.plans import numbered
from ...core.errors import InputError
from ...core.hashing import stream
from ...envs.policies import ScriptedPolicy, available_sources
from ...models.protocol import Message, Request
from ..data.rows import AGENT, NATIVE, PLANNER, Row
from ..rollouts.authors import ExpertAuthor, Scene, as_reply
from ..rollouts.context import Group, TrainSetup
from ..teachers.context import Context, with_context
from ..teachers.paths import Paths

EPISODE_STEPS = 24  # later turns of a clumsy episode teach little
PLAN_STEPS = 3
PLAN_TAUGHT_EVERY = 16  # pairs of AdaPlan episodes; more would crowd out the planner's lessons
PATH_NOISE = 0.1


class Lesson(NamedTuple):
    messages: tuple[Message, ...]
    reply: str
    context: Context = Context("")

    @property
    def prompt(self) -> tuple[Message, ...]:
        return with_context(self.messages, self.context)


class _Demonstrator:
    """Plays one episode, and keeps its lessons.

    With `paths`, it keeps near the reference and shows how to use that. Without,
    it is the clumsy agent, and shows what the skills would have made of each turn.
    """

    def __init__(self, setup: TrainSetup, paths: Paths | None) -> None:
        self.lessons: list[Lesson] = []
        self._setup, self._paths = setup, paths

    def write(self, role: str, request: Request, scene: Scene) -> Row | None:
        if len(scene.steps) >= EPISODE_STEPS:
            return None
        native, admissible = scene.native()
        sources = available_sources(native)
        # Without a reference to read, only an expert that searches can be imitated.
        searches = "searching" in sources and not self._paths
        expert = ExpertAuthor("searching" if searches else "expert")
        if role == PLANNER:
            steps = expert.plan(native, PLAN_STEPS) if "expert" in sources else []
            text = numbered(steps, len(scene.steps) + 1)
        else:
            good = native.expert_action(searches) if "expert" in sources else None
            if good is None and ("expert" in sources or not admissible):
                return None
            rng = stream(scene.call_seed(role))
            noise = PATH_NOISE if self._paths else self._setup.settings.warm_start_noise
            action = good or ""
            if admissible and (good is None or rng.random() < noise):
                action = ScriptedPolicy("random", native, rng).any_valid(admissible)
            text = as_reply(scene.agent, action)
            if good:
                self.lessons += [
                    Lesson(request.messages, as_reply(scene.agent, taught), context)
                    for context, taught in self._taught(scene, good)
                    if context
                ]
        if not self._paths:
            self.lessons.append(Lesson(request.messages, text))
        return scene.written(role, request, text)

    def _taught(self, scene: Scene, good: str) -> Iterator[tuple[Context | None, str]]:
        """Each teacher's text for this turn, and the action that it should lead to."""
        assert scene.start
        if not self._paths:
            if scene.env_pair.name in self._setup.trained:
                yield self._setup.skills.context(scene.env_pair.name, scene.task), good
            return
        yield self._paths.whole(scene.task), good
        if not scene.env_pair.native.benchmark.parts.teaching.signature:
            return
        if guidance := self._paths.matched(scene.task, scene.start, scene.steps):
            yield guidance.context, (*guidance.candidates, good)[0]


class _PlanningDemonstrator:
    """Plays one episode of AdaPlan, and keeps its lessons.

    It teaches the expert's plan, but plays a spoiled one.

    Were the played plans sound, the planner would learn to copy its last plan instead of looking,
    and the executor could look instead of reading the plan. They share the noise equally.
    """

    def __init__(self, setup: TrainSetup) -> None:
        self.lessons: list[Lesson] = []
        self._noise = setup.settings.warm_start_noise / 2
        self._plan: dict[int, str] = {}

    def write(self, role: str, request: Request, scene: Scene) -> Row | None:
        done, (native, admissible) = len(scene.steps), scene.native()
        sources, rng = available_sources(native), stream(scene.call_seed(role))

        def spoiled(action: str, chance: float) -> str:
            if admissible and rng.random() < chance:
                return ScriptedPolicy("random", native, rng).any_valid(admissible)
            return action

        if done >= EPISODE_STEPS:
            return None
        if role == PLANNER:
            expert = ExpertAuthor("searching" if "searching" in sources else "expert")
            steps = expert.plan(native, PLAN_STEPS) if "expert" in sources else [spoiled("", 1)]
            if not any(steps):
                return None
            played = [spoiled(steps[0], self._noise), *(spoiled(each, 1) for each in steps[1:])]
            self._plan = dict(enumerate(played, done))
            taught, text = numbered(steps, done + 1), numbered(played, done + 1)
        elif done in self._plan:
            taught = text = as_reply(scene.agent, spoiled(self._plan[done], self._noise))
        else:
            return None
        self.lessons.append(Lesson(request.messages, taught))
        return scene.written(role, request, text)


def demonstration(
    setup: TrainSetup, paths: Paths, name: str, tasks: Sequence[str], number: int
) -> tuple[str, list[Lesson]]:
    """Play a benchmark's `number`th demonstration, and return its task and its lessons."""
    seed = setup.seed("warm start", name, number)
    task = stream(seed).choice(tasks)
    if setup.agent.agent == "adaplan" and number // 2 % PLAN_TAUGHT_EVERY:
        author = _PlanningDemonstrator(setup)
    else:
        author = _Demonstrator(setup, paths if number % 2 else None)
    setup.episode(Group(name, task, 0, NATIVE, 0), seed, {AGENT: author, PLANNER: author})
    if not author.lessons and not number:
        raise InputError(
            f"{name} has no expert and lists no actions, so a tiny model has nothing to start "
            "from. Train a pretrained model."
        )
    return task, author.lessons
