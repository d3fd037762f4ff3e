"""`make_tool_env`: Python objects and functions as a source of tools."""

import copy
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ...core.errors import InputError, refuse_unknown
from ...core.hashing import digest
from ...core.own_code import code_digest
from ..transcripts.effects import changes_state
from .calls import Reply
from .env import MAX_STEPS, Source, ToolEnv, seed_of
from .functions import as_json, call_function, functions_in, schema_of
from .sharing import SharedState, Turn
from .tasks import names_in, read_tasks

# Functions of two environments may keep their state in one module, so all of them take turns.
_MODULES = SharedState()


def make_tool_env(
    factory: Any,
    *,
    tasks: Any = None,
    reward: Callable[[Any, str, str], float] | None = None,
    state: str | Sequence[str] | Callable[[Any], Any] | None = None,
    reset: Callable[[], object] | str | None = None,
    writes: str | Collection[str] | None = None,
    calls: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None = None,
    rules: str = "",
    max_steps: int = MAX_STEPS,
) -> ToolEnv:
    """Make a Gymnasium environment of Python tools.

    An action is a call, as JSON text of `name` and `arguments`, and its observation is the tool's
    result. What a tool raises becomes a result that begins with `Error`.

    Args:
        factory: A class, or a function that returns an object or a list of functions. It is called
            at each reset, with `task` or `seed` if it takes them. An object's public methods are
            its tools. An object itself is copied at each reset. A module or a list of functions
            needs `reset`.
        tasks: What an agent is asked to do: a list, a mapping by id, or a JSON file. A task is an
            `instruction`, with any of `calls`, `checks` and `answer`. By default a task is a seed.
        reward: A function of what `factory` made, the task's id and the agent's last message. A
            result of 1 or `True` is a success.
        state: The names of the attributes that hold the state, or a function from what `factory`
            made to its state. With it, a twin is informed.
        reset: For functions that keep their state in a module, the function that restores it.
        writes: The names of the tools that change something. By default they are guessed from the
            names. Functions that change nothing take `writes=()` in place of `reset`.
        calls: Calls that work, for exploring to vary: a list, or a file of transcripts.
        rules: What a twin and an agent should know beside the tools' docstrings.
        max_steps: The number of steps after which an episode is truncated.

    Returns:
        An environment for `check`, `evaluate`, `audit_judge`, `train` and `make_twin`.

    Example:
        >>> class Counter:
        ...     total = 0
        ...     def add(self, amount: int) -> int:
        ...         self.total += amount
        ...         return self.total
        >>> env = make_tool_env(Counter)
        >>> _ = env.reset()
        >>> env.step('{"name": "add", "arguments": {"amount": 2}}')[0]
        '2'
    """
    source = _PythonSource(factory, state, reset, writes, _first_task(tasks))
    settings = {"tasks": tasks, "reward": reward, "state": state, "reset": reset, "writes": writes}
    remake = functools.partial(
        make_tool_env, factory, **settings, calls=calls, rules=rules, max_steps=max_steps
    )
    if reward is not None and not callable(reward):
        raise InputError("reward must be a function of the tools, the task and the last message.")
    source.made_from += f", reward {(code_digest(reward) or '')[:12]}" if reward else ""
    pays = reward and functools.partial(_pay, reward)
    return ToolEnv(source, remake, tasks, calls, rules, max_steps, pays)


def open_named(name: str, **settings: Any) -> ToolEnv:
    """Make the environment that `module:factory`, or a module alone, names."""
    module, _, member = name.partition(":")
    try:
        found: Any = importlib.import_module(module)
        for part in filter(None, member.split(".")):
            found = getattr(found, part)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot load tools:{name}: {error}. Write tools:module:name.") from None
    try:
        return (
            found.remake(**settings)
            if isinstance(found, ToolEnv)
            else make_tool_env(found, **settings)
        )
    except _MakesEnv as made:
        return made.env.remake(**settings)


class _MakesEnv(InputError):
    """A factory returned a whole environment, which only the command line can use."""

    def __init__(self, env: ToolEnv) -> None:
        super().__init__("This function makes an environment already, so use it as it is.")
        self.env = env


def _first_task(tasks: Any) -> str:
    return min(read_tasks(tasks), default="seed-0000")


def _pay(reward: Callable[..., float], instance: "_Instance", task: str, message: str) -> float:
    return instance.read(lambda made: reward(made, task, message))


class _PythonSource(Source):
    def __init__(self, factory: Any, state: Any, reset: Any, writes: Any, task: str) -> None:
        self._factory, self._state, self._reset = factory, state, _function(factory, reset)
        self._is_made = not (inspect.isclass(factory) or inspect.isroutine(factory))
        self._is_made &= not isinstance(factory, functools.partial)
        takes = {} if self._is_made else _parameters(factory)
        self._takes = [name for name in ("task", "seed") if name in takes]
        self.varies, self.shows_state = bool(self._takes), state is not None
        self.name = str(getattr(factory, "__name__", type(factory).__name__))
        with _MODULES.lock:
            holder, _MODULES.holder = _MODULES.holder, None  # a factory may reset a module's state
            made = self.make(task)
            if isinstance(made, ToolEnv):
                raise _MakesEnv(made)
            functions, others = self._functions(made), self._functions(self.make(task))
            is_same = any(_owner(functions[name]) is _owner(others.get(name)) for name in functions)
            _MODULES.holder = None if is_same or self._reset else holder
        self.tools = [schema_of(name, function) for name, function in functions.items()]
        refuse_unknown("tool in writes:", names_in("writes", writes), functions)
        guessed = [name for name in functions if changes_state(name) is not False]
        self.writes = guessed if writes is None else names_in("writes", writes)
        self.guesses_writes = writes is None
        is_pure = writes is not None and not self.writes
        self.is_shared = bool(self._reset) or (is_same and not is_pure)
        if self.is_shared and self._is_made and not self._reset:
            raise InputError(
                "These functions keep any state in their module, where a reset cannot reach it. "
                "Pass reset=FUNCTION to restore it, or an empty writes= if they change nothing."
            )
        code = [code_digest(each) for each in (factory, self._reset, *functions.values())]
        self.made_from = f"Python tools {digest(self.tools, sorted(self.writes), code)[:12]}"

    def _functions(self, made: Any) -> dict[str, Callable[..., Any]]:
        helpers = (self._reset, self._state)
        return {name: each for name, each in functions_in(made).items() if each not in helpers}

    def make(self, task: str) -> Any:
        """Return what holds the tools, as it stands when the task begins."""
        given = {"task": task, "seed": seed_of(task)}
        try:
            if self._reset:
                self._reset()
            if not self._is_made:
                return self._factory(**{name: given[name] for name in self._takes})
            is_bare = isinstance(self._factory, Mapping | list | tuple)
            is_kept = is_bare or self._reset or inspect.ismodule(self._factory)
            return self._factory if is_kept else copy.deepcopy(self._factory)
        except Exception as error:
            raise InputError(
                f"Cannot make fresh tools from {self.name}: {error!r:.200}. A factory takes no "
                "arguments but task and seed; put functions that are tools in a list."
            ) from error

    def open(self, task: str) -> "_Instance":
        return _Instance(self, task)

    def state(self, task: str) -> Mapping[str, Any]:
        state = self.open(task).read(lambda made: as_json(self._state_of(made)))
        return state if isinstance(state, Mapping) else {"state": state}

    def _state_of(self, made: Any) -> Any:
        if callable(self._state):
            return self._state(made)
        names = names_in("state", self._state)
        refuse_unknown("attribute in state:", names, [n for n in dir(made) if n[:2] != "__"])
        return {name: getattr(made, name) for name in names}


class _Instance:
    """What a factory made for one episode."""

    def __init__(self, source: _PythonSource, task: str) -> None:
        self._source, self._task, self._turn = source, task, None
        self._made: Any = None
        if source.is_shared:
            # Which tools write is only a guess, so every call is made again.
            names = [tool["name"] for tool in source.tools]
            self._turn = Turn(_MODULES, self._begin, self._call, names)
        else:
            self._begin()

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        return (self._turn.call if self._turn else self._call)(name, arguments)

    def read(self, reader: Callable[[Any], Any]) -> Any:
        """Return what a function of the tools' object says now."""
        if not self._turn:
            return reader(self._made)
        with _MODULES.lock:
            self._turn.take()
            return reader(self._made)

    def close(self) -> None:
        self._made = None

    def _begin(self) -> None:
        self._made = self._source.make(self._task)
        self._functions = functions_in(self._made)

    def _call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        if name not in self._functions:
            raise InputError(f"The tool {name} is missing in {self._task}. Offer the same in all.")
        return call_function(self._functions[name], arguments)


def _function(factory: Any, reset: Any) -> Callable[[], object] | None:
    """Return `reset`, which the command line gives as a function's name in the tools' module."""
    if isinstance(reset, str):
        first = factory[0] if isinstance(factory, list | tuple) and factory else factory
        reset = getattr(inspect.getmodule(first), reset, reset)
    if reset is not None and not callable(reset):
        raise InputError(f"reset must be a function in the tools' module, not {reset!r:.60}.")
    return reset


def _parameters(factory: Any) -> Collection[str]:
    try:
        return inspect.signature(factory).parameters
    except ValueError:
        return ()


def _owner(function: Any) -> Any:
    """Return what holds a tool's state: a method's object, or else the function itself."""
    return getattr(function, "__self__", function)
