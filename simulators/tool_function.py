"""Any function from a tool call to its result, as a simulator."""

import copy
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import InputError, ModelFailure, TwingymError
from ..core.records import Start, Step
from ..envs.tools.calls import Call, calls_in, join_replies, split_replies
from ..envs.tools.env import ENDED, NO_CALL, NO_TASK
from ..envs.tools.functions import refusal, result_text
from ..envs.tools.names import TOOLS
from ..envs.tools.offers import listed_tools
from .contract import HistorySimulator, Prediction, Traits

_EXTRAS = ("history", "start", "seed")


class ToolFunction(HistorySimulator):
    """Calls `function(name, arguments)`, or `function(call)` with a dictionary of the two.

    It is also given `history`, `start` and `seed` if it takes them. A function stands in for tools
    alone, so it never pays a reward.
    """

    def __init__(self, function: Callable[..., Any] | str, is_blind: bool = True) -> None:
        self._function, self._is_blind = _loaded(function), is_blind
        own = getattr(self._function, "__name__", type(self._function).__name__)
        self.name = function if isinstance(function, str) else own
        signature = inspect.signature(self._function)
        self._extras = [name for name in _EXTRAS if name in signature.parameters]
        counts = [n for n in (2, 1) if _takes(signature, n, self._extras)]
        if not counts:
            raise InputError(
                f"The simulator {self.name} must be a function of (name, arguments), or of one "
                "dictionary that holds both. It may also take history, start and seed."
            )
        self._takes_two = counts[0] == 2

    @property
    def traits(self) -> Traits:
        return Traits(is_blind=self._is_blind)

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        tools = listed_tools(start.observation)
        calls = calls_in(action, tools)
        if not calls:
            ends = not start.observation.endswith(NO_TASK)
            return Prediction(Step(action, ENDED if ends else NO_CALL, terminated=ends))
        made = [each for step in history for each in _answered(step)]
        replies = []
        for call in calls:
            extras = {"history": made, "start": start, "seed": seed}
            replies.append(self._answer(call, extras))
            made = [*made, _entry(call, replies[-1])]
        return Prediction(Step(action, join_replies(replies)))

    def _answer(self, call: Call, extras: dict[str, Any]) -> str:
        if call.problem:
            return f"Error: {call.problem}"
        name, arguments = call.name, copy.deepcopy(dict(call.arguments))
        given = (name, arguments) if self._takes_two else ({"name": name, "arguments": arguments},)
        try:
            return result_text(self._function(*given, **{key: extras[key] for key in self._extras}))
        except TwingymError:
            raise
        except (ValueError, LookupError) as error:
            return refusal(error).text
        except Exception as error:  # such as its provider's outage, which is no reply of the twin's
            raise ModelFailure("outage", f"{self.name} raised {error!r:.200}") from error


def _loaded(function: Callable[..., Any] | str) -> Callable[..., Any]:
    if not isinstance(function, str):
        return function
    try:
        found = pkgutil.resolve_name(function.removeprefix(TOOLS))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the simulator {function}: {error}.") from None
    if not callable(found) or inspect.isclass(found):
        raise InputError(f"{function} is not a function. To check other tools, pass it as --twin.")
    return found


def _takes(signature: inspect.Signature, count: int, extras: Sequence[str]) -> bool:
    try:
        signature.bind(*[None] * count, **dict.fromkeys(extras))
    except TypeError:
        return False
    return True


def _answered(step: Step) -> list[dict[str, Any]]:
    calls = calls_in(step.action)
    replies = split_replies(step.observation, len(calls)) or ()
    return [_entry(*each) for each in zip(calls, replies, strict=False) if not each[0].problem]


def _entry(call: Call, result: str) -> dict[str, Any]:
    return {"name": call.name, "arguments": dict(call.arguments), "result": result}
