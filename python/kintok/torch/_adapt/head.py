"""Fits the new tokens' output embeddings to the model's hidden states, with no gradient through the model.

The model is run once on a sample. What is left is a multinomial logistic regression over the new tokens,
in which all original tokens together form one class with a fixed logit:

    p(t | h) = exp(w_t . h) / (sum(exp(w_u . h) for new u) + sum(exp(logit_s(h)) for original s))

An L2 penalty keeps each w_t near its initial value.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .embeddings import NewEmbeddings
from .language_model import FrozenLanguageModel
from .tasks import Watch
from .text import Batcher

# The number of source tokens in the sample for each target token.
SOURCE_SHARE = 1 / 4
# The weight of the source examples. It favours the source language in a context that could be either.
SOURCE_PRIOR = 8.0
SHIFT_ROUNDS = 8
EPOCHS = 4
BATCH_STATES = 512
RATE = 0.1
# When whitening, a direction's variance is floored at this share of the median, so that noise is not
# amplified.
LEAST_VARIANCE = 0.05


class States(NamedTuple):
    """The head's input at each predicted position."""

    hidden: Tensor
    source_logsumexp: Tensor
    """The log-sum-exp of the original tokens' logits."""
    targets: Tensor
    previous: Tensor


class _Examples(NamedTuple):
    hidden: Tensor
    source_logsumexp: Tensor
    shares: Tensor
    """The sparse target distribution over the new tokens. Its last column stands for all original tokens."""
    weights: Tensor

    def select(self, places: Tensor) -> _Examples:
        return _Examples(*(part.index_select(0, places) for part in self))


@torch.no_grad()
def read_states(embeddings: NewEmbeddings, batcher: Batcher, texts: list[str], watch: Watch) -> States:
    frozen, parts = FrozenLanguageModel(embeddings.model), []
    for batch in watch.over(batcher.batches(texts), "reading"):
        hidden, targets = frozen.read(batch)
        source_logsumexp = frozen.logits(hidden).index_fill_(1, embeddings.ids, -math.inf).logsumexp(1)
        parts.append(
            (embeddings.like_outputs(hidden), source_logsumexp, targets, batch.previous.to(targets.device))
        )
    return States(*map(torch.cat, zip(*parts, strict=True)))


def _sparse(rows: Tensor, columns: Tensor, values: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.sparse_coo_tensor(
        torch.stack([rows, columns]), values, size, check_invariants=False
    ).coalesce()


def count_successors(embeddings: NewEmbeddings, batcher: Batcher, texts: list[str]) -> Tensor:
    """Sparse bigram counts: how often each new token follows each token. The last column is for original
    tokens.
    """
    encoded = list(filter(None, batcher.ids(texts)))
    before = torch.tensor([*itertools.chain(*([batcher.start, *ids[:-1]] for ids in encoded))])
    slots = embeddings.slots().cpu()
    after = slots[torch.tensor([*itertools.chain(*encoded)])]
    return _sparse(before, after, torch.ones(len(after)), (len(slots), len(embeddings.ids) + 1)).to(
        embeddings.ids.device
    )


def _examples(target: States, source: States, successors: Tensor, slots: Tensor) -> _Examples:
    """Builds the training examples, with the bigram distribution as the label of each target position.

    The sample has most new tokens once or never, while the bigram counts cover all of the text.
    """
    counts = successors.index_select(0, target.previous).coalesce()
    (states, columns), values = counts.indices(), counts.values()
    totals = values.new_zeros(len(target.previous)).index_add_(0, states, values)
    size = (len(target.previous) + len(source.previous), successors.shape[1])
    shares = _sparse(
        torch.cat([states, torch.arange(len(target.previous), size[0], device=states.device)]),
        torch.cat([columns, slots[source.targets]]),
        torch.cat([values / totals[states], torch.ones_like(source.source_logsumexp)]),
        size,
    )
    source_weight = SOURCE_PRIOR * len(target.source_logsumexp) / len(source.source_logsumexp)
    weights = torch.cat(
        [torch.ones_like(target.source_logsumexp), torch.full_like(source.source_logsumexp, source_weight)]
    ) / len(target.source_logsumexp)
    return _Examples(
        torch.cat([target.hidden, source.hidden]),
        torch.cat([target.source_logsumexp, source.source_logsumexp]),
        shares,
        weights,
    )


class _Head(NamedTuple):
    finish: Callable[[Tensor], Tensor]

    def log_probabilities(self, outputs: Tensor, hidden: Tensor, source_logsumexp: Tensor) -> Tensor:
        """The log-probability of each new token, followed by that of all original tokens together."""
        return torch.cat(
            [self.finish(F.linear(hidden, outputs)), source_logsumexp[:, None]], dim=1
        ).log_softmax(1)


def _along_mean(states: States) -> Tensor:
    """A vector that, added to an output embedding, raises its logit by 1 on average, as a bias would."""
    mean = states.hidden.mean(0)
    return mean / mean.square().sum()


def _shift_to_frequencies(
    head: _Head, outputs: Tensor, target: States, slots: Tensor, frequencies: Tensor
) -> Tensor:
    """Shifts each token's logit until its mean predicted probability equals its frequency."""
    best, least_loss = outputs, math.inf
    for _ in range(SHIFT_ROUNDS):
        sums, loss = torch.full_like(frequencies, -math.inf), 0.0
        for hidden, source_logsumexp, targets in zip(
            *(part.split(BATCH_STATES) for part in target[:3]), strict=True
        ):
            predicted = head.log_probabilities(outputs, hidden, source_logsumexp)
            sums = sums.logaddexp(predicted.logsumexp(0))
            loss += F.nll_loss(predicted, slots[targets], reduction="sum").item()
        # Keep the best round. If the states have a small mean, moving along it is not like a bias and can do
        # harm.
        if loss < least_loss:
            best, least_loss = outputs, loss
        gaps = frequencies.log() - (sums - math.log(len(target.source_logsumexp)))
        # All tokens move at once and compete in the softmax, so a full step would overshoot.
        outputs = outputs + 0.8 * gaps[:-1, None] * _along_mean(target)
    return best


def _directions(target: States, source: States) -> Tensor:
    """A whitening basis for the updates, in which a step along any direction changes the logits about
    equally.
    """
    hidden, along_mean = torch.cat([target.hidden, source.hidden]), _along_mean(target)
    centred = hidden - (hidden @ along_mean)[:, None] * target.hidden.mean(0)
    variances, axes = torch.linalg.eigh((centred.T @ centred / len(centred)).cpu().double())
    variances = variances.clamp(min=LEAST_VARIANCE * max(variances.median(), 1e-3 * variances.mean()))
    whitened = (axes / variances.sqrt()).float().to(hidden.device)
    whitened -= along_mean[:, None] * (target.hidden.mean(0) @ whitened)
    whitened /= (hidden @ whitened).square().sum(1).mean().sqrt()
    return torch.cat([whitened.T, LEAST_VARIANCE * along_mean[None]])


def _descend(
    head: _Head, start: Tensor, examples: _Examples, directions: Tensor, frequencies: Tensor
) -> Tensor:
    chance = torch.Generator().manual_seed(0)
    order = torch.randperm(len(examples.source_logsumexp), generator=chance).to(start.device)
    batches = [examples.select(places) for places in order.split(BATCH_STATES)]
    # The L2 penalty matters because a tied embedding is also an input, which degrades as it moves.
    penalty = (frequencies[:-1] + 0.5 / len(order)) / start.square().sum(1).mean()
    moves = start.new_zeros(len(start), len(directions), requires_grad=True)
    optimizer = torch.optim.Adam([moves], RATE)
    for step, batch in enumerate(batches * EPOCHS):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / (len(batches) * EPOCHS))
        optimizer.zero_grad()
        with torch.enable_grad():
            change = moves @ directions
            predicted = head.log_probabilities(start + change, batch.hidden, batch.source_logsumexp)
            cross_entropy = -(predicted * batch.shares.to_dense()).sum(1) @ batch.weights * len(batches)
            (cross_entropy + change.square().sum(1) @ penalty).backward()
        optimizer.step()
    return start + moves.detach() @ directions


@torch.no_grad()
def fitted(embeddings: NewEmbeddings, target: States, source: States, successors: Tensor) -> Tensor:
    head = _Head(FrozenLanguageModel(embeddings.model).finish)
    counts = successors.sum(0).to_dense() + 0.5
    frequencies = counts / counts.sum()
    start = _shift_to_frequencies(head, embeddings.outputs(), target, embeddings.slots(), frequencies)
    return _descend(
        head,
        start,
        _examples(target, source, successors, embeddings.slots()),
        _directions(target, source),
        frequencies,
    )


def fit_outputs(
    embeddings: NewEmbeddings, batcher: Batcher, texts: tuple[list[str], list[str]], tokens: int, watch: Watch
) -> None:
    """Fits on `texts`, the target and the source passages. The model is run on `tokens` tokens of the
    target.
    """
    samples = (
        batcher.take(iter(texts[0]), tokens),
        batcher.take(iter(texts[1]), math.ceil(tokens * SOURCE_SHARE)),
    )
    target = read_states(embeddings, batcher, samples[0], watch)
    source = read_states(embeddings, batcher, samples[1], watch)
    embeddings.set_outputs(
        fitted(embeddings, target, source, count_successors(embeddings, batcher, texts[0]))
    )
