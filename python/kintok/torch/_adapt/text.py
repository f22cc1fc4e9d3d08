"""Prepares text for a language model: passages that fit its context, batched with their labels."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._grouped import IGNORED

PASSAGE_CHARACTERS = 300
BATCH_TOKENS = 512
MASKED_SHARE = 0.15
HELD_OUT_TOKENS = 2048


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
    previous: Tensor
    """The token that stands before each target in the text."""


class _Row(NamedTuple):
    inputs: list[int]
    targets: list[int]
    previous: list[int]


@dataclass
class Batcher:
    """Makes batches with a transformers tokenizer, for causal or masked language modelling."""

    tokenizer: Any
    is_masked: bool
    context: int

    def ids(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        return self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        ).input_ids

    def take(self, texts: Iterator[str], tokens: int) -> list[str]:
        """The next of `texts`, until they have that many tokens."""
        taken = []
        while tokens > 0 and (text := next(texts, None)) is not None:
            taken.append(text)
            tokens -= max(1, len(self.ids([text])[0]))
        return taken

    def batches(self, texts: list[str]) -> list[Batch]:
        """Batches passages of similar length together, to minimise padding."""
        chance = random.Random(0)
        batches, rows = [], []
        for ids in sorted(filter(None, self.ids(texts)), key=len, reverse=True):
            ids = ids[: self.context - 2]
            rows.append(self._masked(ids, chance) if self.is_masked else self._shifted(ids))
            if len(rows) * len(rows[0].inputs) >= BATCH_TOKENS:
                batches.append(_padded(rows))
                rows = []
        return [*batches, _padded(rows)] if rows else batches

    @property
    def start(self) -> int:
        """The token that stands before a passage."""
        starts = [self.tokenizer.cls_token_id, self.tokenizer.bos_token_id, self.tokenizer.eos_token_id]
        return next((start for start in starts if start is not None), 0)

    def _shifted(self, ids: list[int]) -> _Row:
        inputs = [self.start, *ids[:-1]]
        return _Row(inputs, ids, inputs)

    def _masked(self, ids: list[int], chance: random.Random) -> _Row:
        whole = [self.start, *ids, self.tokenizer.sep_token_id or self.start]
        inputs, targets = list(whole), [IGNORED] * len(whole)
        for place in chance.sample(range(1, len(ids) + 1), max(1, round(len(ids) * MASKED_SHARE))):
            inputs[place], targets[place] = self.tokenizer.mask_token_id, whole[place]
        return _Row(inputs, targets, [self.start, *whole[:-1]])


def _padded(rows: list[_Row]) -> Batch:
    inputs, targets, previous = (
        nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in part], True, IGNORED)
        for part in zip(*rows, strict=True)
    )
    return Batch(inputs.clamp(min=0), (inputs != IGNORED).long(), targets, previous[targets != IGNORED])


class Texts(NamedTuple):
    name: str
    training: list[str]
    held_out: list[str]


def split_off_held_out(name: str, texts: list[str], batcher: Batcher) -> Texts:
    if len(texts) < 2:
        raise ValueError(f"the {name} is too short to fit on and to measure on; give more")
    held_out = batcher.take(iter(texts[: max(1, len(texts) // 3)]), HELD_OUT_TOKENS)
    return Texts(name, texts[len(held_out) :], held_out)
