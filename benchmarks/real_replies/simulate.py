"""Has a model simulate three benchmarks with short prompts, and prints the pairs of replies.

    python benchmarks/real_replies/simulate.py HuggingFaceTB/SmolLM2-360M-Instruct [BENCHMARK ...]

Every step is teacher-forced. In every other task the model is shown native's replies as its own, so
it copies their wording. In the rest it reads them as a story and answers in words of its own.
"""

import json
import random
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import torch
import transformers

from twingym.models.batching import Batcher, Job

STEPS = 100  # for each benchmark
STEPS_IN_A_TASK = 7
SPARE_STEPS = 15
EXAMPLE_TURNS = {"ALFWorld": 7, "TextCraft": 2, "Maze": 1}
RULES = {
    "ALFWorld": "You are a household text game. An impossible action gets 'Nothing happens.'",
    "TextCraft": "You are a crafting text game. The player can get raw items, craft with the "
    "listed commands, or see the inventory. An action fails if its items are missing.",
    "Maze": "You are a maze text game. A position is row, column. Up lowers the row by 1, down "
    "raises it, left lowers the column by 1, right raises it. A wall blocks a move.",
}
MISTAKES = {
    "ALFWorld": ("inventory", "take apple 1 from bed 1", "open desk 1"),
    "TextCraft": ("inventory", "get 1 diamond sword", "craft 1 cake using 1 stick"),
    "Maze": ("move up", "move down", "move left", "move right"),
}
Turns = list[tuple[str, str]]


def play(env: gym.Env, name: str, task: str) -> tuple[str, Turns]:
    """Return the opening and the turns of an expert that errs one time in four."""
    draw, turns = random.Random(task), []
    opening, _ = env.reset(options={"task": task})
    for _ in range(STEPS_IN_A_TASK):
        errs = draw.random() < 0.25
        action = draw.choice(MISTAKES[name]) if errs else env.unwrapped.expert_action()
        observation, _, terminated, truncated, _ = env.step(action)
        turns.append((action, observation))
        if terminated or truncated:
            break
    # To keep the prompt short, it lists only the recipes that the episode names.
    named = " ".join(action for action, _ in turns)
    lines = [x for x in opening.split("\n") if " using " not in x or x.split(" using ")[0] in named]
    return "\n".join(lines), turns


def as_chat(name: str, example: tuple[str, Turns], opening: str, past: Turns, action: str) -> list:
    messages = [("system", f"{RULES[name]} Answer each action with the game's one-line reply.")]
    for start, turns in (example, (opening, past)):
        for asked, answered in (("new game", start), *turns):
            messages += [("user", asked), ("assistant", answered.strip())]
    return [*messages, ("user", action)]


def as_story(name: str, opening: str, past: Turns, action: str) -> list:
    story = "".join(f"\n> {asked}\n{answered.strip()}" for asked, answered in past)
    question = f'The player types "{action}". Tell the player what happens, in one short sentence.'
    return [("system", RULES[name]), ("user", f"{opening}{story}\n\n{question}")]


class Simulator:
    """A local model in bfloat16, which a recent CPU runs about three times as fast as float32."""

    def __init__(self, name: str) -> None:
        self._tokenizer = tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        self._batcher = Batcher(model.eval(), {tokenizer.eos_token_id, *tokenizer.encode("\n")})
        self._lock = threading.Lock()

    def ask(self, messages: list, one_sentence: bool, seed: int) -> str | None:
        """Return the reply's first line or sentence, or None if it was cut off before that."""
        chat = [{"role": role, "content": text} for role, text in messages]
        with self._lock:
            prompt = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)

        def text(tokens: list[int]) -> str:
            with self._lock:
                return self._tokenizer.decode(tokens, skip_special_tokens=True).strip()

        def sentence(tokens: list[int]) -> re.Match | None:
            return re.match(r".+?[.!]", text(tokens)) if one_sentence else None

        job = Job(prompt["input_ids"], 48, 0.3, 1.0, seed, lambda tokens: bool(sentence(tokens)))
        written, ended = self._batcher.generate(job)
        if found := sentence(written):
            return found[0]
        return text(written) if ended else None


def pairs(simulator: Simulator, name: str) -> list[dict]:
    """Return a benchmark's pairs. A reply that is cut off is no result, and is left out."""
    env = gym.make(f"twingym/{name}-v0")
    tasks = list(env.unwrapped.tasks)
    random.Random(0).shuffle(tasks)
    example, played = play(env, name, tasks.pop()), []
    example = example[0], example[1][: EXAMPLE_TURNS[name]]
    while sum(len(turns) for _, turns in played) < STEPS + SPARE_STEPS:
        played.append(play(env, name, tasks[len(played)]))

    def simulate(number: int) -> list[dict]:
        (opening, turns), rows, is_story = played[number], [], number % 2 == 1
        for step, (action, native) in enumerate(turns):
            given = (opening, turns[:step], action)
            messages = as_story(name, *given) if is_story else as_chat(name, example, *given)
            twin = simulator.ask(messages, is_story, step)
            row = {"source": name, "task": tasks[number], "step": step + 1, "action": action}
            rows += [] if twin is None else [row | {"native": native, "twin": twin}]
        return rows

    with ThreadPoolExecutor(len(played)) as threads:
        return [row for rows in threads.map(simulate, range(len(played))) for row in rows][:STEPS]


if __name__ == "__main__":
    loaded = Simulator(sys.argv[1])
    for benchmark in sys.argv[2:] or RULES:
        for pair in pairs(loaded, benchmark):
            print(json.dumps(pair), flush=True)
