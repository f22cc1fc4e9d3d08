"""Carrying a tagger's labels to the words of a translation."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .examples import Example

UNLINKED_WEIGHT = 0.3


class Kind(NamedTuple):
    """The labels of one kind of name, by a word's place in the name. Most taggers have only two different ones."""

    first: int
    inner: int
    last: int
    alone: int

    @classmethod
    def of(cls, kind: str, numbers: dict[str, int]) -> Kind:
        def first_known(marks: str) -> int:
            return next(numbers[f"{mark}-{kind}"] for mark in marks if f"{mark}-{kind}" in numbers)

        # BIOES has E and S where BILOU has L and U.
        return cls(first_known("B"), first_known("I"), first_known("ELI"), first_known("SUB"))

    def label(self, has_before: bool, has_after: bool) -> int:
        if has_before:
            return self.inner if has_after else self.last
        return self.first if has_after else self.alone


class Labels:
    """A tagger's labels. Those like `B-LOC` and `I-LOC` also say where in a name a word stands."""

    def __init__(self, names: dict[int, str]) -> None:
        numbers = {name: number for number, name in names.items()}
        self.kinds = [
            Kind.of(name[2:], numbers)
            for name in numbers
            if name.startswith("B-") and f"I-{name[2:]}" in numbers
        ]
        self.kind_of = {label: kind for kind in self.kinds for label in kind}

    def _names(self, labels: list[int], heads: list[int]) -> dict[int, int]:
        """For the first token of each word in a name, that of the name's first word."""
        names: dict[int, int] = {}
        before = -1
        for head in dict.fromkeys(heads[: len(labels)]):
            if kind := self.kind_of.get(labels[head]):
                is_open = before in names and labels[before] in (kind.first, kind.inner)
                names[head] = names[before] if is_open and labels[head] in (kind.inner, kind.last) else head
            before = head
        return names

    def _placed(self, targets: Tensor, names: list[int | None]) -> Tensor:
        """Moves each word's probability of a kind to the label for its place. `names` says which name it is in."""
        neighbours = [None, *names, None]
        places = [
            (name is not None and name == before, name is not None and name == after)
            for before, name, after in zip(neighbours, names, neighbours[2:], strict=False)
        ]
        placed = targets.clone()
        for kind in self.kinds:
            own = sorted(set(kind))
            placed[:, own] = 0
            placed[range(len(places)), [kind.label(*place) for place in places]] = targets[:, own].sum(1)
        return placed

    def carried(self, example: Example, wanted: Tensor, length: int) -> tuple[list[int], Tensor, Tensor]:
        """The first token of each new word, its labels' probabilities, and how much it counts.

        A word gets the label of the word that it is most surely linked to. One without a link gets the label that is
        usual in its sentence, which is mostly none.
        """
        by_head = example.word_sources(len(wanted), length)
        sources, best = list(by_head.values()), wanted.argmax(-1)
        names = self._names(best.tolist(), example.heads[0])
        for at, (before, after) in enumerate(zip(sources, sources[2:], strict=False), 1):
            # A name stays in one piece around a word without a link, such as a particle.
            if sources[at] < 0 and before in names and names[before] == names.get(after):
                sources[at] = before

        usual = F.one_hot(best.mode().values, wanted.shape[-1]).to(wanted)
        targets = torch.cat([wanted.softmax(-1), usual[None]])[sources]
        # A translation may turn a name's words around, or have more of them, so their places are decided anew.
        targets = self._placed(targets, [names.get(source) for source in sources])
        weights = targets.new_tensor([1.0 if source >= 0 else UNLINKED_WEIGHT for source in sources])
        return list(by_head), targets, weights

    def loss(self, example: Example, answer: Tensor, wanted: Tensor) -> Tensor:
        heads, targets, weights = self.carried(example, wanted, len(answer))
        return F.cross_entropy(answer[heads], targets, reduction="none") @ weights / weights.sum()
