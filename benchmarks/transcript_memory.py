"""Peak memory of reading, and of checking, a large file of transcripts in JSON Lines.

python benchmarks/transcript_memory.py [MEGABYTES]

The file is a log of chat requests, which is the dearest kind, since it is read twice. Every episode
is a task of its own. Each measurement has its own process, and the files are deleted afterwards.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS, WORDS = 6, 900  # in an episode, and in a result


def write(path: Path, megabytes: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghij", k=8)) for _ in range(5000)]
    with path.open("w") as file:
        while (place := file.tell()) < megabytes * 2**20:
            messages: list[dict] = [{"role": "user", "content": f"Sum up folder {place}."}]
            for number in range(CALLS):
                named = {"file_id": f"{place}-{number}"}
                call = {"name": "read_file", "arguments": json.dumps(named)}
                result = json.dumps(named | {"text": " ".join(rng.choices(words, k=WORDS))})
                messages.append(
                    {"role": "assistant", "tool_calls": [{"id": "c", "function": call}]}
                )
                messages.append({"role": "tool", "tool_call_id": "c", "content": result})
            file.write(json.dumps({"messages": messages}) + "\n")


def measure(what: str, path: Path) -> None:
    if what == "read":
        from twingym.envs import read_transcripts

        steps = sum(len(episode.steps) for episode in read_transcripts(path))
    else:
        from twingym.fidelity import check

        steps = check(log=path, simulator="native", out=path.with_name("run")).report["steps"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts kilobytes
    share = peak / path.stat().st_size
    print(
        f"{what}: {steps:,} steps, {peak / 2**20:.0f} MB at most, {share:.2f} of the file's size,"
    )
    print(f"  in {time.process_time():.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(sys.argv[1], Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "requests.jsonl")
            write(log, int(sys.argv[1]) if len(sys.argv) > 1 else 1024)
            for each in ("read", "check"):
                subprocess.run([sys.executable, __file__, each, log], check=True)
