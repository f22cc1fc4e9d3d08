"""Aligned sentence pairs for distillation, with subword regularisation of their target side."""

from __future__ import annotations

import random
from collections import Counter
from typing import NamedTuple

from .tasks import AlignedPairs

# A token that occurs n times is split with probability RARE / (RARE + n). Chosen on held-out Twi pairs.
RARE = 4.0


class Example(NamedTuple):
    source: tuple[int, ...]
    target: tuple[int, ...]
    links: list[tuple[int, int, float]]
    """Each link's source position, target position and confidence."""
    word_starts: tuple[list[int], list[int]]
    """For each token of each side, the position of its word's first token."""


def unpack(pairs: AlignedPairs) -> list[Example]:
    columns = [*pairs.ids, *pairs.word_starts, pairs.link_sources, pairs.link_targets, pairs.link_confidences]
    return [
        Example(tuple(source), tuple(target), list(zip(*links, strict=True)), (source_starts, target_starts))
        for source, target, source_starts, target_starts, *links in zip(
            *(column.lists() for column in columns), strict=True
        )
    ]


class TokenDropout:
    """Randomly replaces a rare token with the pieces that would spell it if the vocabulary lacked it.

    Most words of the training pairs are one token, while unseen words are several. Without this, the pieces of
    unseen words would never be trained.
    """

    def __init__(self, pieces: dict[int, list[int]], examples: list[Example]) -> None:
        self.pieces = pieces
        self.counts = Counter(token for example in examples for token in example.target)

    def __call__(self, example: Example, chance: random.Random) -> Example:
        ids: list[int] = []
        positions = []
        for token in example.target:
            is_split = chance.random() < RARE / (RARE + self.counts[token])
            pieces = (is_split and self.pieces.get(token)) or [token]
            positions.append(range(len(ids), len(ids) + len(pieces)))
            ids += pieces
        links = [
            (source, position, confidence / len(positions[target]))
            for source, target, confidence in example.links
            for position in positions[target]
        ]
        source_starts, target_starts = example.word_starts
        starts = [
            positions[start].start for start, span in zip(target_starts, positions, strict=True) for _ in span
        ]
        return Example(example.source, tuple(ids), links, (source_starts, starts))
