"""Text as a model reads it: passages that fit its context, in batches with their targets."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._grouped import IGNORED

PASSAGE_CHARACTERS = 300
BATCH_TOKENS = 512
MASKED_SHARE = 0.15


def english() -> list[str]:
    """Model-written English of many kinds, which stands for the old language if no text of it is given."""
    return Path(__file__).with_name("english.txt").read_text(encoding="utf-8").splitlines()


def passages(documents: Iterable[str], context: int) -> list[str]:
    """The distinct passages of `documents`, cut between words where there are any, in a seeded order."""
    # Unspaced scripts can take three tokens for a character.
    length = max(1, min(PASSAGE_CHARACTERS, (context - 2) // 3))
    cut = re.compile(rf"(?s).{{1,{length}}}(?=\s|$)|.{{1,{length}}}")
    found = dict.fromkeys(passage for document in documents for passage in cut.findall(document))
    kept = [passage for passage in found if passage.strip()]
    random.Random(0).shuffle(kept)
    return kept


class Batch(NamedTuple):
    """`targets` has what the model should predict at each position of `inputs`, or `IGNORED`."""

    inputs: Tensor
    attended: Tensor
    targets: Tensor


@dataclass
class Encoder:
    """A transformers tokenizer, and the task that its model was trained for."""

    tokenizer: Any
    is_masked: bool
    context: int

    def ids(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        return self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids

    def take(self, texts: Iterator[str], tokens: int) -> list[str]:
        """The next of `texts`, until they have that many tokens."""
        taken = []
        while tokens > 0 and (text := next(texts, None)) is not None:
            taken.append(text)
            tokens -= max(1, len(self.ids([text])[0]))
        return taken

    def batches(self, texts: list[str]) -> list[Batch]:
        """Passages of like length go together, so that little is padding."""
        chance = random.Random(0)
        batches, rows = [], []
        for ids in sorted(filter(None, self.ids(texts)), key=len, reverse=True):
            ids = ids[: self.context - 2]
            rows.append(self._masked(ids, chance) if self.is_masked else self._shifted(ids))
            if len(rows) * len(rows[0][0]) >= BATCH_TOKENS:
                batches.append(_padded(rows))
                rows = []
        return [*batches, _padded(rows)] if rows else batches

    def _shifted(self, ids: list[int]) -> tuple[list[int], list[int]]:
        starts = [self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, ids[0]]
        return [next(start for start in starts if start is not None), *ids[:-1]], ids

    def _masked(self, ids: list[int], chance: random.Random) -> tuple[list[int], list[int]]:
        inputs, targets = list(ids), [IGNORED] * len(ids)
        for place in chance.sample(range(len(ids)), max(1, round(len(ids) * MASKED_SHARE))):
            inputs[place], targets[place] = self.tokenizer.mask_token_id, ids[place]
        first, last = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        if first is None or last is None:
            return inputs, targets
        return [first, *inputs, last], [IGNORED, *targets, IGNORED]


def _padded(rows: list[tuple[list[int], list[int]]]) -> Batch:
    inputs = nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids, _ in rows], True, IGNORED)
    targets = nn.utils.rnn.pad_sequence([torch.tensor(ids) for _, ids in rows], True, IGNORED)
    return Batch(inputs.clamp(min=0), (inputs != IGNORED).long(), targets)
