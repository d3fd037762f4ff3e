"""Coverage-guided fuzzing of every parser, with atheris (`pip install atheris`).

    PYTHONPATH=tests python benchmarks/fuzz.py [SECONDS_EACH [NAME ...]]

It prints one input for each place where a parser failed.
Add those to tests/contract/test_parsers.py.
"""

import os
import random
import subprocess
import sys
import time
import traceback

import atheris

_CHILD = "--one"


def fuzz(name: str, seconds: float) -> None:
    # Under atheris, memory grows with each comparison of numpy arrays.
    with atheris.instrument_imports(include=["twingym"], exclude=["twingym.envs.wordle.game"]):
        from support.mutation import mutated
        from support.parsers import PARSERS

        samples, read = PARSERS[name]()
    found: set[tuple[object, ...]] = set()
    deadline, tried = time.monotonic() + seconds, 0

    # An input is the number of a sample, and then text.
    def unpack(data: bytes) -> tuple[str, int]:
        try:
            text = data[1:].decode(errors="surrogatepass")
        except UnicodeError:
            text = data[1:].decode(errors="replace")
        return text, (data or b"\0")[0] % len(samples)

    def mutate(data: bytes, room: int, seed: int) -> bytes:
        rng, (text, number) = random.Random(seed), unpack(data)
        if rng.random() < 0.3:
            return atheris.Mutate(data, room)
        if rng.random() < 0.3:
            text = samples[number := rng.randrange(len(samples))]
        return (bytes([number]) + mutated(text, rng, samples).encode(errors="surrogatepass"))[:room]

    def run(data: bytes) -> None:
        nonlocal tried
        tried += 1
        try:
            read(*unpack(data))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if sys.base_prefix not in frame.filename][-1]
            if (place := (type(error).__name__, last.filename, last.lineno)) not in found:
                found.add(place)
                print(f"FOUND {name}: {place} {error!r:.100}\n  {unpack(data)!a}")
        if time.monotonic() > deadline:
            print(f"{name}: {tried} inputs, {len(found)} failures", flush=True)
            os._exit(bool(found))

    flags = ["-seed=1", "-max_len=60000", "-len_control=0", "-timeout=30", "-artifact_prefix=runs/"]
    os.makedirs("runs", exist_ok=True)
    atheris.Setup([sys.argv[0], *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    if sys.argv[1:2] == [_CHILD]:
        fuzz(sys.argv[3], float(sys.argv[2]))
    from support.parsers import PARSERS

    command = [sys.executable, __file__, _CHILD, sys.argv[1] if sys.argv[1:] else "30"]
    failed = [
        name
        for name in sys.argv[2:] or PARSERS
        if subprocess.run([*command, name], stderr=subprocess.DEVNULL).returncode
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
