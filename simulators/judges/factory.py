"""From a judge's name and settings to the judge."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.errors import InputError
from ...envs.parts import Benchmark
from ...models.cache import ResponseCache
from ...models.caller import Caller
from ...models.config import as_config
from ..reference import PREFIX
from .cases import judge_kind
from .llm import LLMJudge
from .reference import ReferenceJudge

AnyJudge = LLMJudge | ReferenceJudge


def open_judge(
    judge: Any,
    benchmark: Benchmark,
    kinds: Sequence[str],
    prompt: Mapping[str, Any] | str | os.PathLike[str] | None,
    reference: bool,
    cache: ResponseCache | None,
) -> AnyJudge:
    """Open a reference judge, or a model as a judge.

    `prompt` maps kinds to templates, or is the template of the first of `kinds`.
    """
    if isinstance(judge, str) and judge.startswith(PREFIX):
        return ReferenceJudge(judge, benchmark)
    if not isinstance(prompt, Mapping):
        prompt = {kinds[0]: prompt} if prompt else {}
    prompts = {judge_kind(kind): template for kind, template in prompt.items()}
    if unused := sorted(prompts.keys() - set(kinds)):
        raise InputError(
            f"There is a prompt for the {unused[0]} judge, which this run does not use."
        )
    return LLMJudge(Caller(as_config(judge), "judge", cache), prompts, reference)
