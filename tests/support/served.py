"""A small model that vLLM accepts, and checks of a served sampler against transformers."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from twingym.models import Message
from twingym.models.protocol import TokenRequest


def save_small_llama(folder, seed=0):
    """Random, over bytes, with the smallest head that vLLM's kernels take."""
    import tokenizers
    import torch
    import transformers

    from twingym.train.policy.chat import PLAIN_TEMPLATE

    pieces = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({p: n for n, p in enumerate(pieces)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    tokenizer.chat_template = PLAIN_TEMPLATE
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(pieces),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=4096,
        initializer_range=0.1,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=0,
    )
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(config)
    # Settings of the kind that real models ship, none of which may reach a training sample.
    model.generation_config.update(do_sample=True, top_k=3, top_p=0.5, repetition_penalty=1.5)
    model.save_pretrained(folder)
    return folder


def push(sampler, weights, version=0):
    """As the trainer does, which names a tied weight once."""
    sampler.push(
        version, lambda: ((n, each.detach()) for n, each in weights.trained.items()), weights.save
    )


def verify(sampler, weights):
    from twingym.train.policy.scoring import Scorer

    sampler.verify(Scorer(weights).log_probs, 1.0)


def disturb(weights, size, seed=0):
    """In place of an update."""
    import torch

    noise = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for each in weights.trained.values():
            each += size * torch.randn(each.shape, generator=noise).to(each)


def requests_for(weights, question, temperatures, max_tokens):
    prompt = weights.chat.prompt((Message("user", question),))
    return [TokenRequest(prompt, max_tokens, each, n) for n, each in enumerate(temperatures)]


def sample_all(sampler, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(sampler.sample, requests))


def largest_gap(weights, requests, samples):
    """Between the server's log-probabilities and those of transformers' plain forward pass."""
    import torch

    gaps = []
    for request, sample in zip(requests, samples, strict=True):
        ids = torch.tensor([request.prompt + sample.tokens], device=weights.device.where)
        with torch.no_grad():
            logits = weights.model(ids).logits[0, len(request.prompt) - 1 : -1].float().cpu()
        table = torch.log_softmax(logits / (request.temperature or 1), -1)
        own = table[range(len(sample.tokens)), list(sample.tokens)]
        gaps.append((own - torch.tensor(sample.log_probs)).abs().max().item())
    return max(gaps)


def living(group):
    """The processes of a process group, apart from those that only wait to be reaped."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    assert group != os.getpgrp()
    return [int(pid) for pid, pgid, state in rows if int(pgid) == group and state[0] != "Z"]
