"""Real steps of TRL's `GRPOTrainer`, with a tiny model that has been taught to call its tool."""

import importlib.util
import random
import re
from pathlib import Path

import gymnasium as gym
import pytest

from support import example, needs
from support.models import Scripted, maze_from_prompt
from twingym.core import InputError, ModelFailure
from twingym.integrations.trl import grpo_arguments

pytestmark = pytest.mark.slow

SHORT = {"split": "double-t", "max_steps": 2}
MOVES = ("move up", "move down")
# Here it is up that leads to the goal, so a reward shows which side gave it.
SWAPPED = {"up": "down", "down": "up"}


def upside_down(messages):
    swapped = [
        f"{head}Action: move {SWAPPED[way]}" if way in SWAPPED else text
        for text in messages
        for head, _, way in [text.rpartition("Action: move ")]
    ]
    return maze_from_prompt(swapped)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    needs(importlib.util.find_spec("trl"), 'pip install ".[trl]"')
    import tokenizers
    import torch
    import transformers
    import trl

    from twingym.train.tiny.untrained import save_untrained

    arguments, rng = grpo_arguments("Maze", **SHORT), random.Random(0)
    template = (Path(trl.__file__).parent / "chat_templates" / "qwen2_5.jinja").read_text()
    env = arguments["environment_factory"]()

    def conversation(row):
        messages = [{"role": "user", "content": row["prompt"][0]["content"] + env.reset(**row)}]
        for move in rng.choices(MOVES, k=2):
            call = {"type": "function", "function": {"name": "act", "arguments": {"action": move}}}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "content": env.act(move)})
        return [*messages, {"role": "assistant", "content": "Done."}]

    conversations = [conversation(row) for row in list(arguments["train_dataset"]) * 2]
    words = tokenizers.ByteLevelBPETokenizer()
    # A whole call can then become one token, which is quick to learn.
    cuts = tokenizers.pre_tokenizers
    words.pre_tokenizer = cuts.Sequence(
        [cuts.Split("assistant\n", "isolated"), cuts.ByteLevel(False, use_regex=False)]
    )
    special = ["<|im_start|>", "<|im_end|>"]

    def wrapped():
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=words._tokenizer,
            eos_token="<|im_end|>",
            pad_token="<|im_end|>",
            chat_template=template,
        )

    texts = wrapped().apply_chat_template(conversations, tools=[env.act], tokenize=False)
    lines = [line for text in texts for line in re.split(r"<\|im_\w+\|>", text)]
    words.train_from_iterator(lines, 1000, special_tokens=special, show_progress=False)
    folder, tokenizer = tmp_path_factory.mktemp("model"), wrapped()
    save_untrained(folder, tokenizer, width=64, layers=1, seed=0)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(120):
        ids = tokenizer(rng.sample(texts, 4), padding=True, return_tensors="pt").input_ids
        network(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    network.save_pretrained(folder)
    return folder


def train(model, monkeypatch, **twin):
    """One step on the task beside the goal. It gives the trainer, and each episode's actions."""
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    from trl import GRPOConfig, GRPOTrainer

    def listening(completions, **_):
        for messages in completions:
            calls = [call for message in messages for call in message.get("tool_calls") or ()]
            episodes.append([call["function"]["arguments"]["action"] for call in calls])
        return [0.0] * len(completions)

    arguments, episodes = grpo_arguments("Maze", **SHORT, **twin), []
    rows = arguments["train_dataset"]
    task = next(task for task in rows["task"] if reward_of(task, ["move down"]))
    arguments["train_dataset"] = rows.filter(lambda row: row["task"] == task)
    sizes = {"per_device_train_batch_size": 12, "num_generations": 12, "max_completion_length": 100}
    config = GRPOConfig(
        "out", max_steps=1, use_cpu=True, bf16=False, logging_steps=1, report_to=[], **sizes
    )
    trainer = GRPOTrainer(str(model), reward_funcs=listening, args=config, **arguments)
    trainer.train()
    return trainer, task, episodes


def reward_of(task, actions, **twin):
    env = gym.make("twingym/Maze-v0", **SHORT, **twin)
    env.reset(options={"task": task})
    for action in actions:
        _, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return reward
    return 0.0


@pytest.mark.parametrize("twin", [{}, {"simulator": Scripted(upside_down)}], ids=["native", "twin"])
def test_a_step_learns_from_the_environments_reward(model, monkeypatch, twin):
    from safetensors.torch import load_file

    trainer, task, episodes = train(model, monkeypatch, **twin)
    rewards = [reward_of(task, actions, **twin) for actions in episodes]
    logged = trainer.state.log_history[0]
    assert 0 < sum(rewards) < 12 and max(map(len, episodes)) > 1
    assert logged["reward"] == pytest.approx(sum(rewards) / 12) and logged["grad_norm"] > 0
    assert (rewards != [reward_of(task, actions) for actions in episodes]) == bool(twin)
    before, after = load_file(model / "model.safetensors"), trainer.model.state_dict()
    assert not any(weight.equal(after[name]) for name, weight in before.items() if "proj" in name)


def test_the_manuals_example_runs(model):
    small = "max_completion_length=40, max_steps=1, use_cpu=True, bf16=False"
    code = example(
        "how-to/integrations.md",
        "GRPOConfig",
        env=("ALFWorld", "Maze"),
        simulator=("openai/gpt-5.4-mini", "reference/identity"),
        model=("Qwen/Qwen2.5-3B-Instruct", model),
        sizes=("max_completion_length=4096", small),
    )
    exec(code, {})
    assert Path("runs/trl/checkpoint-1/model.safetensors").exists()


def test_a_simulators_outage_stops_the_trainer(model, monkeypatch):
    def down(_):
        raise ModelFailure("outage", "it is down")

    with pytest.raises(ModelFailure, match="it is down"):
        train(model, monkeypatch, simulator=Scripted(down))


def test_a_call_after_the_end_earns_nothing(model):
    arguments = grpo_arguments("Maze", **SHORT)
    row = next(row for row in arguments["train_dataset"] if reward_of(row["task"], ["move down"]))
    env = arguments["environment_factory"]()
    env.reset(**row)
    replies = [env.act(move) for move in ("move down", "move up", "move down")]
    assert env.get_reward() == 1 and all("episode is over" in reply for reply in replies)


def test_a_benchmark_of_tool_calls_is_refused(model):
    with pytest.raises(InputError, match="Train on it with twingym train"):
        grpo_arguments("ToolMath")
