"""Training the new rows through the whole model, which itself stays as it is."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .reader import Reader, linear
from .rows import NewRows
from .task import Watch
from .text import Batch, Encoder

STEP_TOKENS = 1024
# The old language gets this share of each step, so that its text does not start to predict the new tokens.
OLD_SHARE = 1 / 8
# The size of Adam's steps, against that of a row's entries. Larger ones undo the fitted start.
RATE = 0.005


class _Change(nn.Module):
    """What training adds to one table's new rows.

    A row has a change of its own, and one that all new rows have in common.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.size = rows.square().mean().sqrt()
        self.own = nn.Parameter(torch.zeros_like(rows))
        self.common = nn.Parameter(torch.zeros_like(rows[0]))

    def forward(self) -> Tensor:
        return (self.own + self.common) * self.size


class _Learner(nn.Module):
    def __init__(self, reader: Reader, rows: NewRows) -> None:
        super().__init__()
        self.reader, self.rows = reader, rows
        self.inputs = _Change(rows.inputs())
        self.outputs = self.inputs
        if not rows.is_tied:
            self.outputs = _Change(reader.head.weight[rows.ids].float())
        self.slots = rows.slots()

    def add_input_change(self, layer: Any, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        # The last slot is that of all old tokens.
        changes = F.pad(self.inputs(), (0, 0, 0, 1)) * getattr(layer, "embed_scale", 1.0)
        return embedded + F.embedding(self.slots[inputs[0]], changes).to(embedded.dtype)

    def forward(self, batch: Batch) -> Tensor:
        """The summed loss of the batch's targets."""
        with self.rows.model.get_input_embeddings().register_forward_hook(self.add_input_change):
            hidden, targets = self.reader.read(batch)
        products = linear(hidden, self.reader.head.weight, self.reader.head.bias)
        products = products.index_add_(1, self.rows.ids, F.linear(hidden, self.outputs()))
        return F.cross_entropy(self.reader.finish(products), targets, reduction="sum")

    @torch.no_grad()
    def write(self) -> None:
        outputs, change = self.rows.outputs(), self.outputs()
        outputs[:, : change.shape[1]] += change
        self.rows.set_inputs(self.rows.inputs() + self.inputs())
        self.rows.set_outputs(outputs)


def _steps(encoder: Encoder, new: list[str], old: list[str], tokens: int) -> Iterator[list[Batch]]:
    # From the end, since the start was fitted on the first passages.
    new_texts, old_texts = itertools.cycle(reversed(new)), itertools.cycle(old)
    while True:
        old_tokens = math.ceil(tokens * OLD_SHARE)
        yield encoder.batches(
            encoder.take(new_texts, tokens - old_tokens) + encoder.take(old_texts, old_tokens)
        )


def train_rows(
    rows: NewRows,
    encoder: Encoder,
    texts: tuple[list[str], list[str]],
    steps: int,
    watch: Watch,
    step_tokens: int = STEP_TOKENS,
) -> None:
    """`texts` are passages of the new language and of the old. The model's parameters must be frozen."""
    learner = _Learner(Reader(rows.model), rows)
    optimizer = torch.optim.Adam(learner.parameters(), RATE, (0.9, 0.99))
    bar = watch.over(range(steps), "training the new rows", "step")
    for step, batches in zip(bar, _steps(encoder, *texts, step_tokens), strict=False):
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
