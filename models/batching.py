"""Continuous batching: requests from many threads join and leave one decoding loop."""

import atexit
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from transformers.cache_utils import Cache, DynamicCache

from ..core.errors import Stopped
from .attention import Layers, PrefixStore, RowCache
from .chat import cache_argument

BATCH_LIMIT = 16
PREFILL_CHUNK = 512
PREFIX_BYTES = 2 << 30


@dataclass(eq=False)
class Job:
    """One request in token ids, with the tokens written so far."""

    prompt: list[int]
    limit: int
    temperature: float
    top_p: float
    seed: int
    is_enough: Callable[[list[int]], bool]
    written: list[int] = field(default_factory=list)
    result: Future[tuple[list[int], bool]] = field(default_factory=Future)

    def __post_init__(self) -> None:
        self.generator = torch.Generator().manual_seed(self.seed)

    def pick(self, logits: torch.Tensor) -> None:
        if not self.temperature:
            self.written.append(int(logits.argmax()))
            return
        # Each job draws from its own generator, so its neighbours do not affect its sample.
        chances = torch.softmax(logits.float().cpu() / self.temperature, dim=-1)
        if self.top_p < 1:
            ranked, order = chances.sort(descending=True)
            chances[order[1:][ranked.cumsum(0)[:-1] >= self.top_p]] = 0
        self.written.append(int(torch.multinomial(chances, 1, generator=self.generator)))


class Batcher:
    """A decoding loop. It reads each prompt alone, from a stored prefix, and replies together."""

    def __init__(self, model: Any, end_tokens: set[int]) -> None:
        self.reused_tokens = 0
        self.largest_batch = 0
        self._model = model
        self._end_tokens = end_tokens
        self._prefixes = PrefixStore(PREFIX_BYTES)
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._rows: list[Job] = []
        self._cache = RowCache()
        self._stopping = False
        # Recurrent layers have no keys and values to cut or pad, so such models run one by one.
        layers = {type(layer).__name__ for layer in DynamicCache(config=model.config).layers}
        self._batches = layers <= {"DynamicLayer", "DynamicSlidingWindowLayer"}
        self._cache_argument = cache_argument(model)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        atexit.register(self._stop)  # torch aborts the process if it is torn down in mid-call

    def generate(self, job: Job) -> tuple[list[int], bool]:
        """The tokens written, and whether the last of them is an end token."""
        self._waiting.put(job)
        return job.result.result()

    def _stop(self) -> None:
        self._stopping = True
        self._waiting.put(None)
        self._thread.join()

    def _serve(self) -> None:
        with torch.inference_mode():
            while not self._stopping:
                joining = self._take_waiting()
                try:
                    self._advance(joining)
                except Exception as error:
                    if isinstance(error, torch.OutOfMemoryError):
                        error = Stopped("The device ran out of memory. Lower --concurrency.")
                    for job in (*self._rows, *joining):
                        if not job.result.done():
                            job.result.set_exception(error)
                    self._rows, self._cache = [], RowCache()

    def _take_waiting(self) -> list[Job]:
        joining: list[Job] = []
        while len(self._rows) + len(joining) < BATCH_LIMIT:
            try:
                job = self._waiting.get(block=not self._rows and not joining)
            except queue.Empty:
                break
            if job is None:
                break
            joining.append(job)
        return joining

    def _advance(self, joining: list[Job]) -> None:
        for job in joining:
            if not self._batches:
                self._run_alone(job)
                continue
            layers = self._prefill(job)
            if not self._finish(job):
                self._cache.add(layers)
                self._rows.append(job)
        if self._rows:
            self._decode()

    def _prefill(self, job: Job) -> Layers:
        reused, layers = self._prefixes.longest(job.prompt[:-1])
        self.reused_tokens += reused
        cache = DynamicCache()
        for index, (keys, values) in enumerate(layers):
            cache.update(keys, values, index)
        logits = None
        for begin in range(reused, len(job.prompt), PREFILL_CHUNK):
            if self._stopping:
                raise Stopped("The program is ending.")
            logits = self._forward([job.prompt[begin : begin + PREFILL_CHUNK]], cache).logits
        assert logits is not None
        job.pick(logits[0, -1])
        layers = [(layer.keys, layer.values) for layer in cast(Any, cache).layers]
        self._prefixes.add(job.prompt, layers)
        return layers

    def _decode(self) -> None:
        self.largest_batch = max(self.largest_batch, len(self._rows))
        cache, visible, positions = self._cache.for_next_token()
        tokens = [job.written[-1:] for job in self._rows]
        output = self._forward(tokens, cache, attention_mask=visible, position_ids=positions)
        self._cache.advance()
        for index, job in reversed(list(enumerate(self._rows))):
            job.pick(output.logits[index, -1])
            if self._finish(job):
                self._cache.remove(index)
                self._rows[index] = self._rows[-1]
                del self._rows[-1]

    def _run_alone(self, job: Job) -> None:
        cache, tokens = DynamicCache(config=self._model.config), job.prompt
        while not self._stopping and not (job.written and self._finish(job)):
            job.pick(self._forward([tokens], cache).logits[0, -1])
            tokens = job.written[-1:]

    def _forward(self, tokens: list[list[int]], cache: Cache, **inputs: Any) -> Any:
        inputs[self._cache_argument] = cache
        ids = torch.tensor(tokens, device=self._model.device)
        return self._model(input_ids=ids, use_cache=True, logits_to_keep=1, **inputs)

    def _finish(self, job: Job) -> bool:
        ended = job.written[-1] in self._end_tokens
        length = len(job.written)
        if ended or length >= job.limit or (length % 16 == 0 and job.is_enough(job.written)):
            job.result.set_result((job.written, ended))
        return job.result.done()
