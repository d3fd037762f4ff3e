"""The share of a default check's prompt tokens that an earlier prompt began with.

    python benchmarks/prefix_reuse.py [BENCHMARK ...]

The twin is nearly faithful, so that every phase of the check runs. Reusable tokens are counted in
blocks of 16, as vLLM caches them. Every prompt also goes to llama-server, which says how many
tokens it took from its cache. Weights do not bear on that, so it serves a one-layer model with
SmolLM2's tokenizer. Its slots share nothing, so it gets one, and episodes run one at a time.
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import transformers
from planted_model import planted_model

from twingym.envs.registry import ready_benchmarks
from twingym.fidelity import check
from twingym.models import Request
from twingym.train.tiny.untrained import save_untrained

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK, TARGET = 16, 0.9


@contextlib.contextmanager
def llama_server(weights: Path) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 32768 -np 1 -t 1 --jinja -ctk f32 -ctv f32 -fa off"
    process = subprocess.Popen(["llama-server", "-m", weights, "--log-disable", *flags.split()])
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client:
            while process.poll() is None:
                with contextlib.suppress(httpx2.HTTPError):
                    client.get("/health").raise_for_status()
                    break
                time.sleep(0.2)
            yield client
    finally:
        process.kill()


def measure(name: str, tokenizer: Any, server: httpx2.Client) -> Counter[str]:
    counts, seen = Counter[str](), set[int]()

    def notice(request: Request) -> None:
        messages = [message._asdict() for message in request.messages]
        reply = server.post("/v1/chat/completions", json={"messages": messages, "max_tokens": 1})
        timings = reply.raise_for_status().json()["timings"]
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        prefix = 0
        for end in range(BLOCK, len(ids), BLOCK):
            prefix = hash((prefix, *ids[end - BLOCK : end]))
            counts["reusable"] += BLOCK * (prefix in seen)
            seen.add(prefix)
        counts.update(calls=1, tokens=len(ids), cached=timings["cache_n"], read=timings["prompt_n"])

    with planted_model(name, 0.005, notice=notice) as model, tempfile.TemporaryDirectory() as out:
        check(name, simulator=model, concurrency=1, out=out)
    return counts


if __name__ == "__main__":
    tokenizer, missed = transformers.AutoTokenizer.from_pretrained(TOKENIZER), []
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "model.gguf")
        save_untrained(Path(folder), tokenizer, 32, 1, 0, max_position_embeddings=32768)
        convert = Path(__file__).parents[1] / "examples" / "to_gguf.py"
        subprocess.run([sys.executable, convert, folder, weights], check=True, capture_output=True)
        for name in sys.argv[1:] or ready_benchmarks():
            with llama_server(weights) as server:
                counts = measure(name, tokenizer, server)
            cached = counts["cached"] / (counts["cached"] + counts["read"])
            reusable = counts["reusable"] / counts["tokens"]
            print(
                f"{name}: {counts['calls']:,} calls, {counts['tokens']:,} tokens, "
                f"{reusable:.1%} reusable, {cached:.1%} from llama-server's cache",
                flush=True,
            )
            missed += [name] * (min(reusable, cached) < TARGET)
    sys.exit(f"Under the target: {', '.join(missed)}" if missed else 0)
