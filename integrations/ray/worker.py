"""The actor that plays episodes. It writes nothing, and asks the command for every model call."""

import asyncio
import contextlib
import json
import queue
import threading
from concurrent.futures import Future
from typing import Any, NamedTuple

from ...core.errors import InputError, TwingymError
from ...core.executor import Cancelled
from ...core.runs import differences
from ...models.caller import Caller, Relay
from .cluster import Parcel, on_this_node


class News(NamedTuple):
    """What a job did since it was last heard from: `steps`, and then one of the other three."""

    steps: int
    call: tuple[str, tuple[Any, ...]] | None = None
    result: Any = None
    error: Exception | None = None


class _Job(threading.Thread):
    def __init__(self, do: Any, job: Any) -> None:
        super().__init__(daemon=True)
        self.news = Future[News]()
        self.answers = queue.SimpleQueue[Any]()
        self._do, self._job, self._steps = do, job, 0

    def run(self) -> None:
        try:
            self._tell(result=self._do(self._job, self._count_step))
        except (TwingymError, Cancelled) as error:
            self._tell(error=error)
        except BaseException as error:  # Ray shows these with their traceback
            self.news.set_exception(error if isinstance(error, Exception) else RuntimeError(error))

    def ask(self, key: str, arguments: tuple[Any, ...]) -> Any:
        self._tell(call=(key, arguments))
        if isinstance(answer := self.answers.get(), Exception):
            raise answer
        return answer

    def _count_step(self) -> None:
        self._steps += 1

    def _tell(self, **what: Any) -> None:
        steps, self._steps = self._steps, 0
        self.news.set_result(News(steps, **what))


def _relay(key: str, arguments: tuple[Any, ...]) -> Any:
    job = threading.current_thread()
    if not isinstance(job, _Job):
        raise InputError("On Ray, a model can be called only from its episode's own thread.")
    return job.ask(key, arguments)


class Worker:
    def __init__(self) -> None:
        self._resources = contextlib.ExitStack()
        self._jobs: dict[int, _Job] = {}
        self._do: Any = None

    async def prepare(self, parcel: Parcel, identity: Any, versions: dict[str, Any]) -> str | None:
        """Builds the environments once. Says what is wrong, if anything is."""
        Caller.relay = Relay(versions, _relay)
        try:
            rebuild, settings = parcel.open()
            work = await asyncio.to_thread(rebuild, settings, self._resources)
        except TwingymError as error:
            return on_this_node(error)
        if unlike := "; ".join(differences("", identity, plain(work.identity))):
            return on_this_node(f"{unlike}. Give every node the same files and packages.")
        self._do = work.do
        return None

    async def begin(self, ticket: int, job: Any) -> News:
        self._jobs[ticket] = _Job(self._do, job)
        self._jobs[ticket].start()
        return await self._hear(ticket)

    async def answer(self, ticket: int, answer: Any) -> News:
        job = self._jobs[ticket]
        job.news = Future()
        job.answers.put(answer)
        return await self._hear(ticket)

    async def close(self) -> None:
        self._resources.close()

    async def _hear(self, ticket: int) -> News:
        news = await asyncio.wrap_future(self._jobs[ticket].news)
        if not news.call:
            del self._jobs[ticket]
        return news


def plain(identity: Any) -> Any:
    return json.loads(json.dumps(identity, default=str))
