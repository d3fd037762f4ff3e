"""A tiny Llama with random weights."""

from pathlib import Path
from typing import Any

import torch
import transformers

WINDOW = 8192


def save_untrained(
    folder: Path, tokenizer: Any, width: int, layers: int, seed: int, **own: Any
) -> None:
    """`own` adds to its configuration."""
    sizes: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 32,
        "max_position_embeddings": WINDOW,
        "tie_word_embeddings": True,
        "initializer_range": 0.05,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},  # prompts are short
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | own))
    transformers.utils.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
