"""A local entailment classifier, made to answer the question that any comparer is asked."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...models.protocol import Reply, Request, encodable

# Each must hold in both directions, since native's reply entails one that leaves a fact out.
ENTAILED, CONTRADICTED = 0.5, 0.9
_MOST_TOKENS = 512


def is_classifier(source: str, version: str) -> bool:
    """Return whether the model in a folder, or on the hub, classifies text and writes none."""
    import transformers

    revision = None if os.path.isdir(source) else version
    path = transformers.utils.cached_file(source, "config.json", revision=revision)  # pyright: ignore[reportPrivateImportUsage]
    try:
        names = json.loads(Path(str(path)).read_bytes()).get("architectures") or ()
    except (ValueError, AttributeError):
        raise InputError(f"The config.json of {source} is not a JSON object.") from None
    return any(str(name).endswith("ForSequenceClassification") for name in names)


class EntailmentModel:
    """Meets the `Model` protocol, so that its answers are logged, cached and budgeted as calls are.

    It is loaded from safetensors at its first call, and its code is never run.
    """

    def __init__(self, name: str, source: str, version: str) -> None:
        import transformers

        self.name, self.version, self._source = name, version, source
        revision = None if os.path.isdir(source) else version
        self._options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            labels = transformers.AutoConfig.from_pretrained(source, **self._options).id2label
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {name}: {error}") from None
        self._classes = {str(label).lower(): int(at) for at, label in (labels or {}).items()}
        if "entailment" not in self._classes:
            raise InputError(
                f"{name} is a classifier with no class called entailment. Name a chat model, or "
                "an entailment model such as hf/cross-encoder/nli-deberta-v3-xsmall."
            )
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def generate(self, request: Request) -> Reply:
        """Answer `same`, `different` or `unsure` for the pair in the last message."""
        import torch

        pair = json.loads(request.messages[-1].content)
        texts = [encodable(pair["first"]), encodable(pair["second"])]
        with self._lock, torch.inference_mode():
            tokenizer, model = self._loaded = self._loaded or self._load()
            batch = tokenizer(texts, texts[::-1], padding=True, return_tensors="pt", verbose=False)
            if batch["input_ids"].shape[1] > _MOST_TOKENS:
                return Reply("unsure")  # cutting the replies could hide their difference
            least = model(**batch).logits.softmax(-1).min(0).values.tolist()
        answer = "unsure"
        if least[self._classes["entailment"]] > ENTAILED:
            answer = "same"
        elif (at := self._classes.get("contradiction")) is not None and least[at] > CONTRADICTED:
            answer = "different"
        return Reply(answer, prompt_tokens=int(batch["attention_mask"].sum()))

    def _load(self) -> tuple[Any, Any]:
        import torch
        import transformers

        transformers.utils.logging.disable_progress_bar()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, **self._options)
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                self._source, dtype=torch.float32, use_safetensors=True, **self._options
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {self.name} as a classifier: {error}") from None
        return tokenizer, model.eval()
