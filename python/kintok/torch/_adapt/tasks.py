"""The tasks that Rust hands to PyTorch, and their results. `src/traits/runtime.rs` documents each field."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import transformers
from torch import Tensor
from tqdm.auto import tqdm

Item = TypeVar("Item")
Array = Any
"""A NumPy array, or a buffer from Rust that `numpy.asarray` views."""

LOADERS = {
    "embedder": transformers.AutoModel,
    "classifier": transformers.AutoModelForSequenceClassification,
    "tagger": transformers.AutoModelForTokenClassification,
    "masked": transformers.AutoModelForMaskedLM,
    "causal": transformers.AutoModelForCausalLM,
}
_TEXT_ENCODERS = (transformers.T5Config, transformers.MT5Config, transformers.UMT5Config)


@dataclass(frozen=True)
class Watch:
    """Shows a loop's progress, and ends it on Ctrl-C."""

    check_for_stop: Callable[[], None] = lambda: None
    is_shown: bool = False

    def over(self, items: Iterable[Item], label: str, unit: str = "batch") -> Iterator[Item]:
        for item in tqdm(items, label, unit=unit, leave=False, disable=None if self.is_shown else True):
            self.check_for_stop()
            yield item


@dataclass(frozen=True)
class Ragged:
    """Lists of varying length. List `i` is `values[bounds[i] : bounds[i + 1]]`."""

    values: Array
    bounds: Array

    def lists(self) -> list[list[Any]]:
        values = np.asarray(self.values).tolist()
        return [values[start:end] for start, end in itertools.pairwise(np.asarray(self.bounds).tolist())]


@dataclass(frozen=True)
class Dense:
    weight: Array
    bias: Array
    activation: str


@dataclass(frozen=True)
class Normalize:
    pass


@contextlib.contextmanager
def _without_progress_bars() -> Iterator[None]:
    had_bars = transformers.utils.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


def load(folder: str | Path, kind: str, device: str | None = None) -> Any:
    """Loads a frozen model, in the precision that it was saved in, and on a GPU if there is one."""
    loader = LOADERS[kind]
    if kind == "embedder" and type(transformers.AutoConfig.from_pretrained(folder)) in _TEXT_ENCODERS:
        # For T5, `AutoModel` would add a decoder, whose weights an embedder lacks.
        loader = transformers.AutoModelForTextEncoding
    with _without_progress_bars():
        model, found = loader.from_pretrained(folder, dtype="auto", output_loading_info=True)
    # An embedder does not use the pooler that its class would have.
    if missing := [name for name in found["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(
            f"the model lacks the weights {min(missing)}; check the architecture in its config.json"
        )
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return model.to((device or best).replace("metal", "mps")).requires_grad_(False)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    kind: str
    pooling: list[str]
    layers: list[Dense | Normalize]
    device: str | None

    def model(self) -> Any:
        return load(self.folder, self.kind, self.device)

    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder)


@dataclass(frozen=True)
class EmbedTask:
    model: Checkpoint
    sentences: Ragged
    ids: list[int]
    embeddings: Array


@dataclass(frozen=True)
class AlignedPairs:
    """Each field has one list for each pair. The tuples have the source side first."""

    ids: tuple[Ragged, Ragged]
    word_starts: tuple[Ragged, Ragged]
    link_sources: Ragged
    link_targets: Ragged
    link_confidences: Ragged


@dataclass(frozen=True)
class DistillTask:
    teacher: Checkpoint
    student: Checkpoint
    ids: list[int]
    ngrams: Ragged
    pieces: Ragged
    pairs: AlignedPairs
    steps: int


@dataclass(frozen=True)
class FitHeadTask:
    original: Checkpoint
    adapted: Checkpoint
    ids: list[int]
    pieces: Ragged
    is_aligned: list[bool]
    target_text: list[str]
    source_text: list[str]
    source_name: str
    fit_tokens: int
    steps: int


@dataclass(frozen=True)
class Change:
    """How one text scores under the original and the adapted model. The head was not fitted on it."""

    text: str
    tokens_before: int
    tokens_after: int
    bits_per_byte_before: float
    bits_per_byte_after: float


@dataclass(frozen=True)
class FittedHead:
    inputs: Array
    outputs: Array
    biases: Array
    changes: list[Change]


def to_array(values: Tensor) -> Array:
    """The form in which Rust takes embeddings: a NumPy array of 32-bit floats."""
    return values.detach().float().cpu().numpy()
