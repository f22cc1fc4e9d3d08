"""Fitting the new output rows to the model's hidden states, with no gradient through the model.

The model reads a sample once. What is left is a small convex problem: a softmax over the new rows, in which
all old tokens together are one fixed rival.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .reader import Reader
from .rows import NewRows
from .task import Watch
from .text import Encoder

# The model reads this much of the old language for each token of the new.
OLD_SHARE = 1 / 4
# Where a context could be either language, as at the start of a text, the old one counts this much more.
OLD_PRIOR = 8.0
SHIFT_ROUNDS = 8
EPOCHS = 4
BATCH_STATES = 512
RATE = 0.1
# Directions in which the states hardly vary are not blown up beyond this share of the median variance.
LEAST_VARIANCE = 0.05


class States(NamedTuple):
    """What the head saw at each predicted position."""

    hidden: Tensor
    rival: Tensor
    """The log of the old tokens' summed weight in the softmax."""
    targets: Tensor
    previous: Tensor


class _Examples(NamedTuple):
    hidden: Tensor
    rival: Tensor
    shares: Tensor
    """Sparse: the probability that each new token should get. The last column is the old tokens'."""
    weights: Tensor

    def select(self, places: Tensor) -> _Examples:
        return _Examples(*(part.index_select(0, places) for part in self))


@torch.no_grad()
def read_states(rows: NewRows, encoder: Encoder, texts: list[str], watch: Watch) -> States:
    reader, parts = Reader(rows.model), []
    for batch in watch.over(encoder.batches(texts), "reading"):
        hidden, targets = reader.read(batch)
        rival = reader.logits(hidden).index_fill_(1, rows.ids, -math.inf).logsumexp(1)
        parts.append((rows.like_outputs(hidden), rival, targets, batch.previous.to(targets.device)))
    return States(*map(torch.cat, zip(*parts, strict=True)))


def _sparse(rows: Tensor, columns: Tensor, values: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.sparse_coo_tensor(
        torch.stack([rows, columns]), values, size, check_invariants=False
    ).coalesce()


def count_successors(rows: NewRows, encoder: Encoder, texts: list[str]) -> Tensor:
    """Sparse: how often each new token follows each token in all of `texts`. The last column is the old tokens'."""
    encoded = list(filter(None, encoder.ids(texts)))
    before = torch.tensor([*itertools.chain(*([encoder.start, *ids[:-1]] for ids in encoded))])
    slots = rows.slots().cpu()
    after = slots[torch.tensor([*itertools.chain(*encoded)])]
    return _sparse(before, after, torch.ones(len(after)), (len(slots), len(rows.ids) + 1)).to(rows.ids.device)


def _examples(new: States, old: States, successors: Tensor, slots: Tensor) -> _Examples:
    """A sample shows most new tokens once or never. So in place of the one token that came, a state of the new
    language is taught all that follow its previous token anywhere in the text."""
    counts = successors.index_select(0, new.previous).coalesce()
    (states, columns), values = counts.indices(), counts.values()
    totals = values.new_zeros(len(new.previous)).index_add_(0, states, values)
    size = (len(new.previous) + len(old.previous), successors.shape[1])
    shares = _sparse(
        torch.cat([states, torch.arange(len(new.previous), size[0], device=states.device)]),
        torch.cat([columns, slots[old.targets]]),
        torch.cat([values / totals[states], torch.ones_like(old.rival)]),
        size,
    )
    old_weight = OLD_PRIOR * len(new.rival) / len(old.rival)
    weights = torch.cat([torch.ones_like(new.rival), torch.full_like(old.rival, old_weight)]) / len(new.rival)
    return _Examples(torch.cat([new.hidden, old.hidden]), torch.cat([new.rival, old.rival]), shares, weights)


class _Head(NamedTuple):
    finish: Callable[[Tensor], Tensor]

    def log_probabilities(self, outputs: Tensor, hidden: Tensor, rival: Tensor) -> Tensor:
        """Of each new token, and last of any old one."""
        return torch.cat([self.finish(F.linear(hidden, outputs)), rival[:, None]], dim=1).log_softmax(1)


def _along_mean(states: States) -> Tensor:
    """Adding this to a row raises its logit by 1 on average, as a bias would."""
    mean = states.hidden.mean(0)
    return mean / mean.square().sum()


def _shift_to_frequencies(
    head: _Head, outputs: Tensor, new: States, slots: Tensor, frequencies: Tensor
) -> Tensor:
    """Moves each row until its mean probability is its token's frequency."""
    best, least_loss = outputs, math.inf
    for _ in range(SHIFT_ROUNDS):
        sums, loss = torch.full_like(frequencies, -math.inf), 0.0
        for hidden, rival, targets in zip(*(part.split(BATCH_STATES) for part in new[:3]), strict=True):
            predicted = head.log_probabilities(outputs, hidden, rival)
            sums = sums.logaddexp(predicted.logsumexp(0))
            loss += F.nll_loss(predicted, slots[targets], reduction="sum").item()
        # Where the states have little in common, their mean is no bias, and moving along it does harm.
        if loss < least_loss:
            best, least_loss = outputs, loss
        gaps = frequencies.log() - (sums - math.log(len(new.rival)))
        # All rows move at once and compete, so whole steps would overshoot.
        outputs = outputs + 0.8 * gaps[:-1, None] * _along_mean(new)
    return best


def _directions(new: States, old: States) -> Tensor:
    """The directions in which rows may move, scaled so that a step along any changes the logits about as much."""
    hidden, along_mean = torch.cat([new.hidden, old.hidden]), _along_mean(new)
    centred = hidden - (hidden @ along_mean)[:, None] * new.hidden.mean(0)
    variances, axes = torch.linalg.eigh((centred.T @ centred / len(centred)).cpu().double())
    variances = variances.clamp(min=LEAST_VARIANCE * max(variances.median(), 1e-3 * variances.mean()))
    whitened = (axes / variances.sqrt()).float().to(hidden.device)
    whitened -= along_mean[:, None] * (new.hidden.mean(0) @ whitened)
    whitened /= (hidden @ whitened).square().sum(1).mean().sqrt()
    return torch.cat([whitened.T, LEAST_VARIANCE * along_mean[None]])


def _descend(
    head: _Head, start: Tensor, examples: _Examples, directions: Tensor, frequencies: Tensor
) -> Tensor:
    chance = torch.Generator().manual_seed(0)
    order = torch.randperm(len(examples.rival), generator=chance).to(start.device)
    batches = [examples.select(places) for places in order.split(BATCH_STATES)]
    # A tied row is also the token's input, which suffers as the row leaves its start.
    stiffness = (frequencies[:-1] + 0.5 / len(order)) / start.square().sum(1).mean()
    moves = start.new_zeros(len(start), len(directions), requires_grad=True)
    optimizer = torch.optim.Adam([moves], RATE)
    for step, batch in enumerate(batches * EPOCHS):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / (len(batches) * EPOCHS))
        optimizer.zero_grad()
        with torch.enable_grad():
            change = moves @ directions
            predicted = head.log_probabilities(start + change, batch.hidden, batch.rival)
            surprise = -(predicted * batch.shares.to_dense()).sum(1) @ batch.weights * len(batches)
            (surprise + change.square().sum(1) @ stiffness).backward()
        optimizer.step()
    return start + moves.detach() @ directions


@torch.no_grad()
def fitted(rows: NewRows, new: States, old: States, successors: Tensor) -> Tensor:
    head = _Head(Reader(rows.model).finish)
    counts = successors.sum(0).to_dense() + 0.5
    frequencies = counts / counts.sum()
    start = _shift_to_frequencies(head, rows.outputs(), new, rows.slots(), frequencies)
    return _descend(
        head, start, _examples(new, old, successors, rows.slots()), _directions(new, old), frequencies
    )


def fit_outputs(
    rows: NewRows, encoder: Encoder, texts: tuple[list[str], list[str]], tokens: int, watch: Watch
) -> None:
    """`texts` are passages of the new language and of the old. The model reads `tokens` of the first."""
    samples = (
        encoder.take(iter(texts[0]), tokens),
        encoder.take(iter(texts[1]), math.ceil(tokens * OLD_SHARE)),
    )
    new = read_states(rows, encoder, samples[0], watch)
    old = read_states(rows, encoder, samples[1], watch)
    rows.set_outputs(fitted(rows, new, old, count_successors(rows, encoder, texts[0])))
