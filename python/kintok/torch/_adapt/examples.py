"""Linked pairs in tokens, and showing training the tokens that unseen words will fall into."""

from __future__ import annotations

import random
from collections import Counter
from typing import Any, NamedTuple

# A token that was seen this often is taken apart half of the time, and commoner ones less. Chosen on held-back Twi.
RARE = 4.0
CONTINUES = "##"
GROUP_LENGTHS = (4, 5, 6)


class Example(NamedTuple):
    """Each link is a place on the old side, one on the new, and its confidence."""

    old: tuple[int, ...]
    new: tuple[int, ...]
    links: list[tuple[int, int, float]]
    heads: list[list[int]]
    """For each token of each side, the place of its word's first token."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Example:
        return cls(tuple(fields["old"]), tuple(fields["new"]), fields["links"], fields["heads"])

    def word_sources(self, old_length: int, new_length: int) -> dict[int, int]:
        """For the first token of each new word, that of the old word which it is most surely linked to, or -1."""
        sources = {head: -1 for head in self.heads[1][:new_length]}
        for old, new, _ in sorted(self.links, key=lambda link: link[2]):
            if old < old_length and new < new_length:
                sources[self.heads[1][new]] = self.heads[0][old]
        return sources


class Splitter:
    """Most words of the pairs are one token. Words that the pairs lack are several, which training would never
    meet. So a rare token is sometimes taken apart, as it would be if the vocabulary lacked it."""

    def __init__(self, vocabulary: dict[str, int], added: list[int], examples: list[Example]) -> None:
        self.counts = Counter(token for example in examples for token in example.new)
        self.vocabulary = vocabulary
        self.prefix = CONTINUES if f"{CONTINUES}s" in vocabulary else ""
        spellings = {token: spelling for spelling, token in vocabulary.items()}
        self.parts = {token: self._longest_parts(spellings[token]) for token in added if token in self.counts}

    def _longest_parts(self, spelling: str) -> list[int]:
        parts, rest, longest = [], spelling, len(spelling) - 1
        while rest != self.prefix:
            shortest = len(self.prefix) if rest.startswith(self.prefix) else 0
            end = next((end for end in range(longest, shortest, -1) if rest[:end] in self.vocabulary), None)
            if end is None:
                return []
            parts.append(self.vocabulary[rest[:end]])
            rest = self.prefix + rest[end:]
            longest = len(rest)
        return parts

    def split(self, example: Example, chance: random.Random) -> Example:
        ids: list[int] = []
        places = []
        for token in example.new:
            is_split = chance.random() < RARE / (RARE + self.counts[token])
            parts = (is_split and self.parts.get(token)) or [token]
            places.append(range(len(ids), len(ids) + len(parts)))
            ids += parts
        links = [
            (old, place, confidence / len(places[new]))
            for old, new, confidence in example.links
            for place in places[new]
        ]
        heads = [places[head].start for head, own in zip(example.heads[1], places, strict=True) for _ in own]
        return Example(example.old, tuple(ids), links, [example.heads[0], heads])


def letter_groups(tokens: list[str]) -> list[list[int]]:
    """For each token, a 0 and then the numbers of the groups of letters that it shares with another."""
    groups = []
    for token in tokens:
        spelling = token.removeprefix(CONTINUES).lower()
        groups.append(
            {
                spelling[at : at + length]
                for length in GROUP_LENGTHS
                for at in range(len(spelling) - length + 1)
            }
        )
    counts = Counter(group for own in groups for group in own)
    numbers = {
        group: number
        for number, group in enumerate(sorted(group for group in counts if counts[group] > 1), 1)
    }
    return [[0, *sorted(numbers[group] for group in own if group in numbers)] for own in groups]
