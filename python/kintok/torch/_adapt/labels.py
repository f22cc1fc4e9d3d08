"""Turns a tagger's predictions for a source sentence into training targets for its translation.

The teacher's tags are decoded into spans, the Rust core projects those through the alignment links as
`kintok align --project` does, and the projected spans are tagged again in the model's own scheme.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from ... import _native
from .examples import Example

# The loss weight of a word that is tagged as outside only because no projected span reached it.
UNCERTAIN_WEIGHT = 0.3
_PREFIXES = {f"{prefix}-" for prefix in "BIESLU"}


class LabelProjector:
    """Handles IOB1, IOB2, BIOES and BILOU tags, and plain tags such as parts of speech."""

    def __init__(self, names: dict[int, str]) -> None:
        self.ids = {name: id for id, name in names.items()}
        # Each span tag's prefix and entity type, such as ("B", "LOC").
        self.parts = {id: (name[0], name[2:]) for id, name in names.items() if name[:2] in _PREFIXES}
        self.outside = self.ids.get("O", next((id for id in names if id not in self.parts), 0))

    def _spans(self, tags: list[int]) -> list[tuple[int, int, int]]:
        """Each span's first word, the word after its last, and its first word again as its label."""
        if not self.parts:
            return [(word, word + 1, word) for word in range(len(tags))]
        spans: list[tuple[int, int, int]] = []
        open_type = None
        for word, tag in enumerate(tags):
            prefix, entity = self.parts.get(tag, ("O", None))
            if entity is not None and entity == open_type and prefix in "IEL":
                spans[-1] = (spans[-1][0], word + 1, spans[-1][2])
            elif entity is not None:
                spans.append((word, word + 1, word))
            open_type = entity if prefix in "BI" else None
        return spans

    def _tags(self, first_tag: int, length: int) -> list[int]:
        """The tags of a projected span of `length` words, whose source span began with `first_tag`."""
        if first_tag not in self.parts:
            return [first_tag] * length
        first_prefix, entity = self.parts[first_tag]

        def tag(prefixes: str) -> int:
            known = (
                self.ids[f"{prefix}-{entity}"] for prefix in prefixes if f"{prefix}-{entity}" in self.ids
            )
            return next(known, first_tag)

        # An IOB1 tagger starts most spans with I, and the student must do as its teacher does.
        start = "I" if first_prefix == "I" else "B"
        if length == 1:
            return [tag("SU" + start)]
        return [tag(start), *[tag("I")] * (length - 2), tag("ELI")]

    def targets(self, example: Example, teacher: Tensor, length: int) -> tuple[list[int], Tensor, Tensor]:
        """The first token of each target word, its distribution over tags, and its weight in the loss."""
        starts = example.word_starts[0][: len(teacher)], example.word_starts[1][:length]
        source_words, target_words = (
            {start: word for word, start in enumerate(dict.fromkeys(side))} for side in starts
        )
        links = [
            (source_words[starts[0][source]], target_words[starts[1][target]], confidence)
            for source, target, confidence in example.links
            if source < len(starts[0]) and target < len(starts[1])
        ]
        probabilities = teacher[list(source_words)].softmax(-1).cpu()
        tags = probabilities.argmax(-1).tolist()
        spans, _ = _native.project(self._spans(tags), links, [len(source_words), len(target_words)])

        targets = F.one_hot(torch.full((len(target_words),), self.outside), teacher.shape[-1]).float()
        weights = torch.full((len(target_words),), UNCERTAIN_WEIGHT if self.parts else 0.0)
        weights[[target for source, target, _ in links if self.parts and tags[source] not in self.parts]] = (
            1.0
        )
        for start, end, source in spans:
            # The teacher's confidence carries over, and the rest of the probability goes to the outside tag.
            confidence = 1 - probabilities[source, self.outside] if self.parts else 1.0
            targets[start:end] *= 1 - confidence
            targets[range(start, end), self._tags(tags[source], end - start)] += confidence
            weights[start:end] = 1.0
        return list(target_words), targets.to(teacher), weights.to(teacher)

    def loss(self, example: Example, student: Tensor, teacher: Tensor) -> Tensor:
        positions, targets, weights = self.targets(example, teacher, len(student))
        return (
            F.cross_entropy(student[positions], targets, reduction="none")
            @ weights
            / weights.sum().clamp(min=1)
        )
