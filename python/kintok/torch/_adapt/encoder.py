"""Runs an encoder on token ids, and pools its hidden states as its `modules.json` says."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .tasks import Array, Checkpoint, Dense, EmbedTask, Item, Watch, to_array

BATCH_TOKENS = 512
# In training, longer sentences are truncated.
LONGEST = 128


def _weighted_mean(states: Tensor) -> Tensor:
    weights = torch.arange(1, len(states) + 1).to(states)
    return weights @ states / weights.sum()


POOLING: dict[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / math.sqrt(len(states)),
    "weightedmean": _weighted_mean,
    "lasttoken": lambda states: states[-1],
}
ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "Relu": nn.ReLU}


class Output(NamedTuple):
    """An encoder's output for one sentence."""

    embedding: Tensor
    """The sentence embedding, with unit length."""
    states: Tensor
    """The last hidden state of each token, without the special tokens."""
    logits: Tensor | None
    """A classifier's logits, or a tagger's for each token."""


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1)


def _linear(dense: Dense) -> nn.Module:
    bias = torch.tensor(np.asarray(dense.bias))
    weight = torch.tensor(np.asarray(dense.weight)).view(len(bias), -1)
    linear = nn.Linear(weight.shape[1], len(bias), device="meta")
    linear.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return nn.Sequential(linear, ACTIVATIONS[dense.activation]())


class Encoder:
    """A frozen model that takes token ids, and adds its tokenizer's special tokens around them."""

    def __init__(self, checkpoint: Checkpoint, longest: int = LONGEST) -> None:
        self.model, self.kind, self.pooling = checkpoint.model(), checkpoint.kind, checkpoint.pooling
        if self.model.device.type == "cpu":
            # Most CPUs multiply 16-bit numbers many times slower.
            self.model.float()
        layers = [_linear(layer) if isinstance(layer, Dense) else _Normalize() for layer in checkpoint.layers]
        self.after_pooling = nn.Sequential(*layers, _Normalize()).to(self.model.device).requires_grad_(False)

        tokenizer = checkpoint.tokenizer()
        probe = tokenizer("a", return_special_tokens_mask=True)
        start = probe.special_tokens_mask.index(0)
        end = start + probe.special_tokens_mask.count(0)
        self.prefix, self.suffix = probe.input_ids[:start], probe.input_ids[end:]
        self.pad_id = getattr(self.model.config, "pad_token_id", None) or 0
        # RoBERTa reserves two position ids.
        positions = getattr(self.model.config, "max_position_embeddings", math.inf) - 2
        specials = len(self.prefix) + len(self.suffix)
        self.longest = min(longest, positions - specials, tokenizer.model_max_length - specials)

    def embedding_layers(self) -> list[nn.Embedding]:
        """Every layer that looks up word embeddings. BART has one in its encoder and one in its decoder."""
        matrix = self.model.get_input_embeddings().weight
        layers = (layer for layer in self.model.modules() if isinstance(layer, nn.Embedding))
        return [layer for layer in layers if layer.weight is matrix]

    def __call__(self, sentences: Sequence[Sequence[int]]) -> list[Output]:
        rows = [torch.tensor([*self.prefix, *ids[: self.longest], *self.suffix]) for ids in sentences]
        ids = nn.utils.rnn.pad_sequence(rows, True, self.pad_id).to(self.model.device)
        mask = nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True).to(ids.device)
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        if self.kind == "embedder":
            last = output.last_hidden_state
        else:
            last = (output.get("hidden_states") or output.decoder_hidden_states)[-1]

        outputs = []
        for index, (row, states) in enumerate(zip(rows, last.float().unbind(), strict=True)):
            pooled = torch.cat([POOLING[mode](states[: len(row)]) for mode in self.pooling])
            words = slice(len(self.prefix), len(row) - len(self.suffix))
            logits = None if self.kind == "embedder" else output.logits[index].float()
            if logits is not None and self.kind == "tagger":
                logits = logits[words]
            outputs.append(Output(self.after_pooling(pooled), states[words], logits))
        return outputs


def batches(items: Sequence[Item], tokens: int, length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Splits `items` into consecutive batches of about `tokens` tokens."""
    batch: list[Item] = []
    held = 0
    for item in items:
        batch.append(item)
        held += length(item)
        if held >= tokens:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


@torch.no_grad()
def _outputs(task: EmbedTask, watch: Watch, field: str) -> Array:
    """This field of the output for each of the task's sentences."""
    encoder, sentences = Encoder(task.model, sys.maxsize), task.sentences.lists()
    if task.ids:
        matrix = encoder.model.get_input_embeddings().weight
        grown = F.pad(matrix, (0, 0, 0, max(0, max(task.ids) + 1 - len(matrix))))
        grown[task.ids] = torch.tensor(np.asarray(task.embeddings)).view(len(task.ids), -1).to(grown)
        matrix.data = grown
    by_length = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    values = {}
    for batch in watch.over(list(batches(by_length, BATCH_TOKENS, lambda at: len(sentences[at]))), "running"):
        for index, output in zip(batch, encoder([sentences[index] for index in batch]), strict=True):
            values[index] = getattr(output, field)
    return to_array(torch.stack([values[index] for index in range(len(sentences))]))


def embed(task: EmbedTask, watch: Watch) -> Array:
    return _outputs(task, watch, "embedding")


def classify(task: EmbedTask, watch: Watch) -> Array:
    return _outputs(task, watch, "logits")
