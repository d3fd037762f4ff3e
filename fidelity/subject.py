"""What a live check compares, and where its actions come from."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..agents.env_pair import EnvPair, seeded_tasks
from ..agents.factory import Player
from ..agents.options import AgentConfig
from ..core.errors import InputError
from ..core.hashing import derive_seed, digest, stream
from ..core.records import Episode, Start
from ..envs.adapters.gym import GymAdapter
from ..envs.adapters.live import EnvironmentRaised
from ..envs.native import NativeEnv
from ..envs.policies import ScriptedPolicy, available_sources, probes_at
from ..envs.registry import registered_id
from ..envs.rollout import Policy, following, rollout
from ..models.caller import Caller
from ..simulators.factory import build_twin, open_native
from ..simulators.fitted.folder import BUNDLED, Fitted, mark
from ..simulators.llm import LLMPredictor
from ..simulators.options import TwinOptions
from ..simulators.replay import ReplayPredictor
from .config import CLOSED_LOOP, FREE_RUNNING, TEACHER_FORCED, CheckConfig
from .labels import Reader
from .logs import read_actions
from .repeatable import require_repeatable

DEMO_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_STEPS = 4
DEMO_SLACK = 200  # characters beyond native's longest reply

AGENT, LOG = "agent", "log"


def _suits_bundled(native: NativeEnv, settings: CheckConfig) -> bool:
    """Whether the benchmark has a twin that was fitted for these very rules and this prompt."""
    fitted = Fitted.bundled(native.benchmark)
    usual = TwinOptions(settings.knowledge and "informed", cache=settings.cache)
    if not fitted or settings.twin_settings != usual:
        return False
    trial = native.fresh()
    trial.reset(options={"task": native.tasks[0]})
    return mark(trial.describe_start(True).rules) in fitted.note.rules


class Subject:
    """Thread-safe: each episode gets an environment of its own around the shared benchmark.

    `pool` replaces the split's tasks.
    """

    def __init__(self, settings: CheckConfig, pool: tuple[str, ...] = ()) -> None:
        self.settings = settings
        self.notes: list[str] = []
        self.is_demo = settings.simulator is None and settings.twin is None
        self._native = open_native(settings.env, settings.native_settings, settings.rules)
        self._is_bundled = self.is_demo and _suits_bundled(self._native, settings)
        is_brief = self.is_demo and not self._is_bundled
        if is_brief and "max_steps" not in settings.native_settings:
            self._native = self._native.fresh(DEMO_STEPS)
        self.benchmark = self._native.benchmark
        self.is_foreign = isinstance(self.benchmark, GymAdapter)
        self.max_steps = self._native.max_steps
        self.reader = Reader.of(self.benchmark)
        self.near_misses = True

        twin = build_twin(self._native, self._simulator(), settings.twin_settings)
        self.predictor, self.informed = twin.predictor, twin.informed
        self._logged = (
            read_actions(settings.actions_from, settings.columns) if settings.actions_from else {}
        )
        self.logged_hash = digest(self._logged) if self._logged else None
        agents = settings.each_agent()
        self.player = Player(agents[0], settings.twin_settings.open_cache()) if agents else None
        pool = pool or self._unseen(tuple(self._logged or self._native.tasks))
        self.tasks = seeded_tasks(pool, settings.seed, settings.tasks)
        self.tasks = self.tasks[: settings.tasks or settings.max_tasks]
        if self.player:
            self.player.require_fit(self._native, self.tasks)
        self.env_pair = EnvPair(self._native, twin, settings)
        if self.is_foreign:
            self._try_out()
        self.sources = self._choose_sources()
        self.protocols = self._choose_protocols()
        if is_brief:
            self._shorten_replies()

    @property
    def callers(self) -> list[Caller]:
        return [*self.env_pair.callers, *(self.player.callers if self.player else ())]

    @property
    def knows_all(self) -> bool:
        """Whether every difference from native is the twin's fault."""
        return self.informed and self.benchmark.parts.briefing.tells_all

    def new_native(self) -> NativeEnv:
        return self._native.fresh()

    def seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.seed, *purpose)

    def play_native(self, task: str, policy: str | Sequence[str]) -> Episode:
        """An episode by a source, or of given actions. Its start is what the twin is told."""
        native = self.new_native()
        if not isinstance(policy, str):
            chooser = following(policy)
        elif policy in (AGENT, LOG):
            chooser = (
                self.agent_policy(task, "native")
                if policy == AGENT
                else following(self._logged[task])
            )
        else:
            chooser = ScriptedPolicy(
                policy, native, stream(self.seed(task, policy)), self.near_misses
            )
        episode = rollout(native, chooser, task)
        return replace(episode, start=native.describe_start(self.informed))

    def agent_policy(self, task: str, where: str) -> Policy:
        assert self.player
        return self.player.begin(self._native, task, self.seed(task, AGENT, where))

    def player_for(self, source: str) -> Player:
        """A source of actions as an agent, which can play in the twin."""

        def logged(_: str, info: dict[str, Any]) -> str | None:
            actions, done = self._logged[info["task"]], len(info["history"])
            return actions[done] if done < len(actions) else None

        if source == AGENT and self.player:
            return self.player
        return Player(AgentConfig(agent=logged if source == LOG else source))

    def require_repeatable(self, episode: Episode) -> None:
        again = self.play_native(episode.start.task, episode.actions)
        require_repeatable(self.benchmark.name, episode, again)

    def close(self) -> None:
        self._native.close()
        code = getattr(self.predictor, "benchmark", None)
        if isinstance(code, GymAdapter):
            code.close()

    def _unseen(self, tasks: tuple[str, ...]) -> tuple[str, ...]:
        """A fitted twin's own training and repair tasks would flatter it."""
        fitted = getattr(self.predictor, "fitted", None)
        unseen = fitted.unseen(tasks) if fitted else tasks
        if len(unseen) < len(tasks):
            if len(unseen) < (self.settings.tasks or 1):
                raise InputError(
                    f"This twin was fitted on {len(tasks) - len(unseen)} of these {len(tasks)} "
                    "tasks, which cannot count. Choose another split, or lower --tasks."
                )
            self.notes.append(
                f"{len(tasks) - len(unseen)} tasks that the twin was fitted on were left out."
            )
        return unseen

    def _simulator(self) -> Any:
        settings = self.settings
        if settings.twin is None:
            demo = BUNDLED if self._is_bundled else DEMO_MODEL
            return demo if self.is_demo else settings.simulator
        shared = {
            key: value for key, value in settings.native_settings.items() if key != "max_steps"
        }
        env = registered_id(settings.twin) or settings.twin
        code = GymAdapter(
            env,
            shared | settings.twin_options,
            shared=frozenset(shared) - settings.twin_options.keys(),
            is_twin=True,
        )
        return ReplayPredictor(code.name, code, teacher_forcing=False)

    def _shorten_replies(self) -> None:
        """The demonstration's model rambles, and a CPU takes minutes to reach the usual limit."""
        assert isinstance(self.predictor, LLMPredictor)
        sources = [source for source in self.sources if source != AGENT]
        episodes = (self.play_native(task, source) for task in self.tasks for source in sources)
        lengths = [len(step.observation) for episode in episodes for step in episode.steps]
        limit = min(self.predictor.observation_limit, max(lengths, default=10**6) + DEMO_SLACK)
        self.predictor = replace(self.predictor, observation_limit=limit)

    def _choose_sources(self) -> tuple[str, ...]:
        available, chosen = available_sources(self._native), self.settings.actions
        if self.is_foreign and not self.play_native(self.tasks[0], ()).start.admissible:
            available = tuple(source for source in available if source != "random")
        for source in set(chosen or ()) - set(available):
            raise InputError(f"{self.benchmark.name} cannot supply {source} actions.")
        if chosen is None:
            # A searcher makes the discoveries on which a blind twin's luck is tested.
            chosen = (
                ()
                if self._logged
                else [s for s in available if s != "searching" or not self.knows_all]
            )
        sources = (
            *dict.fromkeys(chosen),
            *[LOG] * bool(self._logged),
            *[AGENT] * bool(self.player),
        )
        if not sources:
            raise InputError(
                f"There are no actions to try in {self.benchmark.name}. Have it list them in "
                "info['admissible'], or give --agent or --actions-from."
            )
        return sources

    def _choose_protocols(self) -> tuple[str, ...]:
        possible = [TEACHER_FORCED] * getattr(self.predictor, "teacher_forcing", True)
        possible += [FREE_RUNNING] + [CLOSED_LOOP] * bool(self.player)
        chosen = [name for name in possible if name in (self.settings.protocols or possible)]
        if not {TEACHER_FORCED, FREE_RUNNING} & set(chosen):
            raise InputError("A Gymnasium twin cannot be teacher-forced. Use free-running.")
        return tuple(chosen)

    def _try_out(self) -> None:
        """Learn what somebody else's environment can take, and whether it hides anything."""
        episodes = [self.play_native(task, ()) for task in self.tasks[:8]]
        native, first = self.new_native(), episodes[0].start
        native.reset(options={"task": first.task})
        try:
            for probe in probes_at(native, first.admissible, stream("trial")):
                self.play_native(first.task, [probe.action])
        except EnvironmentRaised as error:
            self.near_misses = False
            self.notes.append(f"No invalid actions were tried, because {error}")
        unstated = (
            self.settings.knowledge is None and not self.benchmark.parts.briefing.hidden_state
        )
        if not (unstated and isinstance(self.predictor, LLMPredictor)):
            return
        if self._hides_state([episode.start for episode in episodes]):
            self.informed = False
            self.notes.append(
                "Tasks that open alike answer the same actions differently, so the environment has "
                "hidden state and the twin is blind. Add hidden_state() to inform it."
            )
        else:
            self.notes.append(
                "The environment has no hidden_state(), so the rules and the opening are taken to "
                "tell the twin everything. If they do not, use --knowledge blind."
            )

    def _hides_state(self, starts: list[Start]) -> bool:
        for first, second in itertools.pairwise(
            sorted(starts, key=lambda start: start.observation)
        ):
            if first.observation == second.observation:
                walk = self.play_native(first.task, LOG if self._logged else "random")
                try:
                    other = self.play_native(second.task, walk.actions)
                except EnvironmentRaised:
                    return True
                if other.steps != walk.steps:
                    self.require_repeatable(walk)
                    return True
        return False
