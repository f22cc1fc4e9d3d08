"""The parameters that distillation trains, and their optimizer."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Adam's learning rates, relative to the root mean square of the embeddings.
TOKEN_RATE = 0.03
NGRAM_RATE = 0.01
LINEAR_RATE = 0.002
# Adam's decay rates for a table's rows. A row is seen seldom, so its momentum is short.
BETAS = (0.5, 0.99)


class SparseTable:
    """A matrix of which each step uses a few rows, with Adam's update for those rows alone.

    That is `torch.optim.SparseAdam`'s rule, without the cost of building sparse gradients.
    """

    def __init__(self, rows: int, like: Tensor, rate: float) -> None:
        self.values, self.mean, self.square = (like.new_zeros(rows, like.shape[1]) for _ in range(3))
        self.rate, self.steps = rate, 0

    def use(self, indices: Tensor) -> Tensor:
        """These distinct rows, as the tensor that the next `step` takes its gradient from."""
        self.indices, self.used = indices, self.values[indices].requires_grad_()
        return self.used

    @torch.no_grad()
    def step(self, schedule: float) -> None:
        gradient = self.used.grad
        if gradient is None:
            return
        self.steps += 1
        mean = self.mean[self.indices].lerp_(gradient, 1 - BETAS[0])
        square = self.square[self.indices].lerp_(gradient.square(), 1 - BETAS[1])
        self.mean.index_copy_(0, self.indices, mean)
        self.square.index_copy_(0, self.indices, square)
        rate = schedule * self.rate * math.sqrt(1 - BETAS[1] ** self.steps) / (1 - BETAS[0] ** self.steps)
        self.values.index_copy_(
            0, self.indices, self.used.addcdiv(mean, square.sqrt_().add_(1e-8), value=-rate)
        )


class EmbeddingDeltas:
    """The trainable change of each target embedding:

        delta(t) = token[t] + mean(ngram[g] for g in t) + W e(t) + b

    The n-gram and linear terms carry what is learned to the tokens that training never sees.
    """

    def __init__(self, initial: Tensor, ids: list[int], ngrams: list[list[int]]) -> None:
        self.initial, self.ngrams = initial, ngrams
        self.scale = initial.square().mean().sqrt()
        self.index_of = {id: index for index, id in enumerate(ids)}
        self.ids = torch.tensor(ids, device=initial.device)
        self.token = SparseTable(len(ids), initial, TOKEN_RATE)
        self.ngram = SparseTable(1 + max(itertools.chain([0], *ngrams)), initial, NGRAM_RATE)
        width = initial.shape[1]
        self.linear, self.bias = (
            nn.Parameter(initial.new_zeros(width, width)),
            nn.Parameter(initial.new_zeros(width)),
        )
        self.optimizer = torch.optim.Adam([self.linear, self.bias], LINEAR_RATE)

    def _deltas(self, listed: list[int]) -> Tensor:
        """The deltas of the tokens with these distinct indices."""
        indices = self.ids.new_tensor(listed)
        bags = [self.ngrams[index] for index in listed]
        ngrams, places = self.ids.new_tensor([*itertools.chain(*bags)]).unique(return_inverse=True)
        offsets = self.ids.new_tensor([0, *itertools.accumulate(map(len, bags))][: len(bags)])
        by_ngrams = F.embedding_bag(places, self.ngram.use(ngrams), offsets, mode="mean")
        mapped = F.linear(self.initial[indices], self.linear) / math.sqrt(len(self.linear))
        return (self.token.use(indices) + by_ngrams + self.bias) * self.scale + mapped

    def prepare(self, sentences: list[tuple[int, ...]]) -> None:
        """Computes the deltas that the next forward pass needs."""
        ids = sorted({id for sentence in sentences for id in sentence} & self.index_of.keys())
        self.present, self.deltas = self.ids.new_tensor(ids), self._deltas([self.index_of[id] for id in ids])

    def add_to_embeddings(self, layer: Any, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        """A forward hook for the model's input embedding layers."""
        is_trained = torch.isin(inputs[0], self.present)
        deltas = self.deltas[torch.searchsorted(self.present, inputs[0][is_trained])]
        scaled = (deltas * getattr(layer, "embed_scale", 1.0)).to(embedded.dtype)
        return embedded.index_put((is_trained,), scaled, accumulate=True)

    def step(self, schedule: float) -> None:
        """Updates all parameters, at this share of their learning rates."""
        self.token.step(schedule)
        self.ngram.step(schedule)
        self.optimizer.param_groups[0]["lr"] = schedule * LINEAR_RATE
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def trained(self) -> Tensor:
        parts = torch.arange(len(self.ids)).split(4096)
        return self.initial + torch.cat([self._deltas(part.tolist()) for part in parts])
