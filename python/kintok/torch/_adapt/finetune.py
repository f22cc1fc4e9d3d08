"""Trains a language model's new embeddings with its own objective, through the frozen model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .embeddings import NewEmbeddings
from .language_model import FrozenLanguageModel, linear
from .tasks import Watch
from .text import Batch, Batcher

STEP_TOKENS = 1024
# The share of source text in each step, which keeps the new tokens from being predicted in the source
# language.
SOURCE_SHARE = 1 / 8
# Adam's learning rate, relative to the root mean square of the embeddings. A higher one undoes the head's
# fit.
RATE = 0.005


class _Delta(nn.Module):
    """The trainable change of one matrix's new embeddings: a vector for each token, plus one that all
    share.
    """

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        self.size = embeddings.square().mean().sqrt()
        self.per_token = nn.Parameter(torch.zeros_like(embeddings))
        self.common = nn.Parameter(torch.zeros_like(embeddings[0]))

    def forward(self) -> Tensor:
        return (self.per_token + self.common) * self.size


class _Learner(nn.Module):
    def __init__(self, frozen: FrozenLanguageModel, embeddings: NewEmbeddings) -> None:
        super().__init__()
        self.frozen, self.embeddings = frozen, embeddings
        self.inputs = _Delta(embeddings.inputs())
        self.outputs = self.inputs
        if not embeddings.is_tied:
            self.outputs = _Delta(frozen.head.weight[embeddings.ids].float())
        self.slots = embeddings.slots()

    def add_input_change(self, layer: Any, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        # The last slot belongs to all original tokens, and stays zero.
        changes = F.pad(self.inputs(), (0, 0, 0, 1)) * getattr(layer, "embed_scale", 1.0)
        return embedded + F.embedding(self.slots[inputs[0]], changes).to(embedded.dtype)

    def forward(self, batch: Batch) -> Tensor:
        """The summed loss of the batch's targets."""
        with self.embeddings.model.get_input_embeddings().register_forward_hook(self.add_input_change):
            hidden, targets = self.frozen.read(batch)
        products = linear(hidden, self.frozen.head.weight, self.frozen.head.bias)
        products = products.index_add_(1, self.embeddings.ids, F.linear(hidden, self.outputs()))
        return F.cross_entropy(self.frozen.finish(products), targets, reduction="sum")

    @torch.no_grad()
    def write(self) -> None:
        outputs, change = self.embeddings.outputs(), self.outputs()
        outputs[:, : change.shape[1]] += change
        self.embeddings.set_inputs(self.embeddings.inputs() + self.inputs())
        self.embeddings.set_outputs(outputs)


def _steps(batcher: Batcher, target: list[str], source: list[str], tokens: int) -> Iterator[list[Batch]]:
    # Go through the target passages from the end, since the head was fitted on the first ones.
    target_texts, source_texts = itertools.cycle(reversed(target)), itertools.cycle(source)
    while True:
        source_tokens = math.ceil(tokens * SOURCE_SHARE)
        yield batcher.batches(
            batcher.take(target_texts, tokens - source_tokens) + batcher.take(source_texts, source_tokens)
        )


def train_embeddings(
    embeddings: NewEmbeddings,
    batcher: Batcher,
    texts: tuple[list[str], list[str]],
    steps: int,
    watch: Watch,
    step_tokens: int = STEP_TOKENS,
) -> None:
    """Trains for `steps` on `texts`, the target and the source passages. The model must be frozen."""
    learner = _Learner(FrozenLanguageModel(embeddings.model), embeddings)
    optimizer = torch.optim.Adam(learner.parameters(), RATE, (0.9, 0.99))
    bar = watch.over(range(steps), "training the new embeddings", "step")
    for step, batches in zip(bar, _steps(batcher, *texts, step_tokens), strict=False):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimizer.zero_grad()
        targets, total = sum(len(batch.previous) for batch in batches), 0.0
        for batch in batches:
            with torch.enable_grad():
                loss = learner(batch) / targets
            loss.backward()
            total += loss.item()
        if not math.isfinite(total):
            raise ValueError("the loss overflowed; convert the model to bfloat16 or float32, and run again")
        optimizer.step()
    learner.write()
