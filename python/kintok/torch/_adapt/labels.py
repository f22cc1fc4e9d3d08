"""Carrying a tagger's labels to the words of a translation."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from .examples import Example

UNLINKED_WEIGHT = 0.3


class Labels:
    """A tagger's labels. Of those like `B-LOC` and `I-LOC`, the first begins a name and the second goes on with it."""

    def __init__(self, names: dict[int, str]) -> None:
        numbers = {name: number for number, name in names.items()}
        kinds = [name[2:] for name in numbers if name.startswith("B-") and f"I-{name[2:]}" in numbers]
        self.begins, self.goes_on = ([numbers[f"{mark}-{kind}"] for kind in kinds] for mark in "BI")

    def _names(self, labels: list[int], heads: list[int]) -> dict[int, int]:
        """For the first token of each word in a name, that of the name's first word."""
        kinds = {label: kind for own in (self.begins, self.goes_on) for kind, label in enumerate(own)}
        names: dict[int, int] = {}
        before = -1
        for head in dict.fromkeys(heads[: len(labels)]):
            label = labels[head]
            if before in names and label in self.goes_on and kinds[labels[before]] == kinds[label]:
                names[head] = names[before]
            elif label in kinds:
                names[head] = head
            before = head
        return names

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
        # A translation may turn a name's words around, so where it begins is decided anew.
        own = [names.get(source) for source in sources]
        goes_on = targets.new_tensor(
            [[name is not None and name == last] for last, name in pairwise([None, *own])]
        )
        either = targets[:, self.begins] + targets[:, self.goes_on]
        targets[:, self.begins], targets[:, self.goes_on] = either * (1 - goes_on), either * goes_on
        weights = targets.new_tensor([1.0 if source >= 0 else UNLINKED_WEIGHT for source in sources])
        return list(by_head), targets, weights

    def loss(self, example: Example, answer: Tensor, wanted: Tensor) -> Tensor:
        heads, targets, weights = self.carried(example, wanted, len(answer))
        return F.cross_entropy(answer[heads], targets, reduction="none") @ weights / weights.sum()
