"""A small transformer with tied embeddings, and how it is trained and scored."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Size(NamedTuple):
    width: int
    seeds: int
    layers: int = 2
    context: int = 32
    steps: int = 2000
    rate: float = 6e-3
    vocabulary: int = 8192
    english_lines: int = 27_000
    plantings: int = 150
    negatives: int | None = 1024
    """The number of negatives for the sampled softmax, or None for the full softmax."""
    device: str = "cpu"


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = max(width // 32, 1)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        query, key, value = self.project(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + self.mix(attended.transpose(1, 2).flatten(2))
        return hidden + self.feed(hidden)


class Candidates(NamedTuple):
    """The sampled softmax's ids, in order. Each represents `exp(log_weight)` tokens of the vocabulary."""

    ids: Tensor
    log_weights: Tensor


class Head(nn.Module):
    def __init__(self, weight: nn.Parameter) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, hidden: Tensor, targets: Tensor, candidates: Candidates | None) -> Tensor:
        if candidates is None:
            return F.cross_entropy(F.linear(hidden, self.weight), targets, reduction="none")
        logits = F.linear(hidden, F.embedding(candidates.ids, self.weight), candidates.log_weights)
        return F.cross_entropy(logits, torch.searchsorted(candidates.ids, targets), reduction="none")


class Model(nn.Module):
    def __init__(self, size: Size, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.randn(tokens, size.width) * 0.02, freeze=False)
        self.places = nn.Parameter(torch.randn(size.context, size.width) * 0.02)
        self.body = nn.Sequential(*(Block(size.width) for _ in range(size.layers)), nn.LayerNorm(size.width))
        self.head = Head(self.embedding.weight)

    # These two are all that `share` asks of a model.
    def get_input_embeddings(self) -> nn.Module:
        return self.embedding

    def get_output_embeddings(self) -> nn.Module:
        return self.head

    def forward(self, windows: Tensor, candidates: Candidates | None = None) -> Tensor:
        """The loss at each position but the first."""
        inputs, targets = windows[:, :-1], windows[:, 1:]
        hidden = self.body(self.embedding(inputs) + self.places[: inputs.shape[1]])
        return self.head(hidden.flatten(0, 1), targets.flatten(), candidates).view_as(targets)


def _draw(chances: Tensor, batch: Tensor) -> Candidates:
    """The batch's tokens plus random negatives, importance-weighted so that the softmax's sum is unbiased."""
    chances = chances.index_fill(0, batch.flatten(), 1)
    ids = (torch.rand_like(chances) < chances).nonzero().flatten()
    return Candidates(ids, -chances[ids].log())


def fit(model: Model, stream: Tensor, size: Size) -> None:
    """Trains for one pass over `stream`. A longer stream increases the batch size, and not the step count."""
    batches = stream.unfold(0, size.context + 1, size.context).tensor_split(size.steps)
    commonness = (stream.bincount(minlength=model.embedding.num_embeddings) + 1).sqrt()
    chances = (commonness * (size.negatives or 0) / commonness.sum()).clamp(max=1)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, size.rate, (0.9, 0.95), weight_decay=0.1, fused=True)
    for step, batch in enumerate(batches):
        warming, cooling = (step + 1) / (0.05 * size.steps), 1 - step / size.steps
        optimizer.param_groups[0]["lr"] = size.rate * min(warming, cooling)
        optimizer.zero_grad()
        model(batch, _draw(chances, batch) if size.negatives else None).mean().backward()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()


@torch.no_grad()
def bits(model: Model, stream: Tensor, context: int) -> float:
    """Scores every position once, under the whole softmax."""
    whole = (len(stream) - 1) // context * context
    batches = [*stream[: whole + 1].unfold(0, context + 1, context).split(16), stream[whole:].unsqueeze(0)]
    return sum(model(batch).sum().item() for batch in batches if batch.shape[1] > 1) / math.log(2)


@torch.no_grad()
def losses(model: Model, sentences: list[list[int]]) -> Tensor:
    """The loss of each of some short sentences."""
    rows = [torch.tensor(ids, device=model.places.device) for ids in sentences]
    padded = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    return (model(padded.clamp(min=0)) * (padded[:, 1:] >= 0)).sum(1)
