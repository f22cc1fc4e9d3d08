from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._grouping import Grouping
from ._grouped import IGNORED, GroupedEmbedding, GroupedHead, draw, normal


def _as_grouping(bases: Grouping | int) -> Grouping:
    return Grouping.flat(bases) if isinstance(bases, int) else bases


def _rms_norm(vectors: Tensor) -> Tensor:
    return F.rms_norm(vectors, vectors.shape[-1:], eps=1e-6)


class CoBPEEmbedding(nn.Module):
    """A position's embedding is its base's plus one for each slot's value. `bases` is a grouping or a
    size.
    """

    def __init__(
        self, bases: Grouping | int, slot_sizes: Sequence[int], dim: int, members: str = "token"
    ) -> None:
        super().__init__()
        self.base = GroupedEmbedding(_as_grouping(bases), dim, members)
        self.values = normal(sum(slot_sizes), dim)
        self.register_buffer(
            "starts", torch.tensor([0, *itertools.accumulate(slot_sizes)][:-1], dtype=torch.long)
        )

    def forward(self, ids: Tensor, modifiers: Tensor) -> Tensor:
        """`ids` is `[...]` and `modifiers` is `[..., slots]`."""
        return self.base(ids) + F.embedding(modifiers + self.starts, self.values).sum(-2)


class ModifierHead(nn.Module):
    """Scores every slot's values from the hidden state and the chosen base's embedding, as the paper does."""

    def __init__(self, slot_sizes: Sequence[int], dim: int) -> None:
        super().__init__()
        self.slot_sizes = list(slot_sizes)
        total = sum(slot_sizes)
        self.from_hidden, self.from_base = normal(total, dim, std=0.001), normal(total, dim, std=0.001)
        self.gates = nn.Parameter(torch.zeros(len(slot_sizes), dim))
        self.mixing = nn.Parameter(torch.zeros(total, total))
        self.register_buffer(
            "value_slot",
            torch.tensor(
                [slot for slot, size in enumerate(slot_sizes) for _ in range(size)], dtype=torch.long
            ),
        )

    def forward(self, hidden: Tensor, base: Tensor) -> list[Tensor]:
        """The log-probabilities of each slot."""
        gates = F.linear(hidden, self.gates).sigmoid()[..., self.value_slot]
        scores = F.linear(_rms_norm(hidden), self.from_hidden) + gates * F.linear(
            _rms_norm(base), self.from_base
        )
        scores = scores + F.linear(F.silu(scores), self.mixing)
        return [slot.log_softmax(-1) for slot in scores.float().split(self.slot_sizes, -1)]


class CoBPEHead(nn.Module):
    """Predicts the base, by group and member if `bases` is a grouping, then each slot given the base."""

    def __init__(
        self,
        bases: Grouping | int,
        slot_sizes: Sequence[int],
        dim: int,
        members: str = "token",
        *,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.base = GroupedHead(_as_grouping(bases), dim, members, bias=bias)
        self.modifiers = ModifierHead(slot_sizes, dim)

    def base_log_probs(self, hidden: Tensor) -> Tensor:
        """`[..., vocab_size]`."""
        return self.base.log_probs(hidden)

    def modifier_log_probs(self, hidden: Tensor, ids: Tensor) -> list[Tensor]:
        """For each slot, `[..., values]` given the bases `ids`."""
        return self.modifiers(hidden, self.base.vectors(ids))

    def log_prob(self, hidden: Tensor, ids: Tensor, modifiers: Tensor) -> Tensor:
        """The log-probability of each whole position."""
        result = self.base.log_prob(hidden, ids)
        for slot, values in zip(self.modifier_log_probs(hidden, ids), modifiers.unbind(-1), strict=True):
            result = result + slot.gather(-1, values.unsqueeze(-1)).squeeze(-1)
        return result

    def loss(self, hidden: Tensor, ids: Tensor, modifiers: Tensor) -> Tensor:
        """The mean cross-entropy of base and slots together. Ids of -100 are ignored."""
        kept = ids != IGNORED
        return -self.log_prob(hidden[kept], ids[kept], modifiers[kept]).sum() / kept.sum().clamp(min=1)

    def sample(
        self, hidden: Tensor, temperature: float = 1.0, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Draws the ids and their modifiers. A temperature of 0 takes the likeliest of each."""
        ids = self.base.sample(hidden, temperature, generator)
        return ids, torch.stack(
            [draw(slot, temperature, generator) for slot in self.modifier_log_probs(hidden, ids)], -1
        )
