"""Runs an encoder on token ids, and pools its hidden states as its `modules.json` says."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .tasks import Array, Checkpoint, Dense, EmbedTask, Item, Watch, to_array

BATCH_TOKENS = 512
# In training, longer sentences are truncated.
LONGEST = 128


def _mean(states: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ states)[:, 0] / weights.sum(1, keepdim=True)


# Each takes the padded states of a batch, and a mask with 1 for each token and 0 for padding.
POOLING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask[..., None] == 0, -math.inf).amax(1),
    "mean": _mean,
    "mean_sqrt_len_tokens": lambda states, mask: _mean(states, mask) * mask.sum(1, keepdim=True).sqrt(),
    "weightedmean": lambda states, mask: _mean(states, mask * mask.cumsum(1)),
    "lasttoken": lambda states, mask: states[torch.arange(len(states)), mask.sum(1).long() - 1],
}
ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "Relu": nn.ReLU}


class Output(NamedTuple):
    """An encoder's output for a batch of sentences."""

    embeddings: Tensor
    """The sentence embeddings, with unit length."""
    states: Tensor
    """The last hidden states of all sentences' tokens in one matrix, without special tokens and padding."""
    lengths: list[int]
    """Each sentence's number of rows in `states`."""
    logits: Sequence[Tensor] | None
    """For each sentence, a classifier's logits, or a tagger's for each token."""


def _cpu_has_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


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

    def __init__(self, checkpoint: Checkpoint, longest: int = LONGEST, is_training: bool = False) -> None:
        self.model, self.kind, self.pooling = checkpoint.model(), checkpoint.kind, checkpoint.pooling
        self.embeddings = self.model.get_input_embeddings().weight.data
        """The input embeddings as they are stored, whatever precision the model runs in."""
        if self.model.device.type == "cpu":
            # A CPU without instructions for 16-bit numbers multiplies them many times slower.
            self.model.to(torch.bfloat16 if is_training and _cpu_has_bf16() else torch.float32)
            if is_training:
                # On short sentences, the fused attention's backward pass would take as long as all the rest.
                self.model.set_attn_implementation("eager")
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
        self.longest = int(min(longest, positions - specials, tokenizer.model_max_length - specials))

    def embedding_layers(self) -> list[nn.Embedding]:
        """Every layer that looks up word embeddings. BART has one in its encoder and one in its decoder."""
        matrix = self.model.get_input_embeddings().weight
        layers = (layer for layer in self.model.modules() if isinstance(layer, nn.Embedding))
        return [layer for layer in layers if layer.weight is matrix]

    def __call__(self, sentences: Sequence[Sequence[int]]) -> Output:
        rows = [torch.tensor([*self.prefix, *ids[: self.longest], *self.suffix]) for ids in sentences]
        ids = nn.utils.rnn.pad_sequence(rows, True, self.pad_id).to(self.model.device)
        mask = nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True).to(ids.device)
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        if self.kind == "embedder":
            last = output.last_hidden_state
        else:
            last = (output.get("hidden_states") or output.decoder_hidden_states)[-1]

        last, weights = last.float(), mask.float()
        embeddings = self.after_pooling(torch.cat([POOLING[mode](last, weights) for mode in self.pooling], 1))
        positions = torch.arange(ids.shape[1], device=ids.device)
        is_word = (positions >= len(self.prefix)) & (positions < mask.sum(1, keepdim=True) - len(self.suffix))
        lengths = [len(row) - len(self.prefix) - len(self.suffix) for row in rows]
        logits = None
        if self.kind != "embedder":
            logits = output.logits.float()
            logits = logits[is_word].split(lengths) if self.kind == "tagger" else logits.unbind()
        return Output(embeddings, last[is_word], lengths, logits)


def batches(items: Iterable[Item], tokens: int, length: Callable[[Item], int]) -> Iterator[list[Item]]:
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
    values: dict[int, Tensor] = {}
    for batch in watch.over(list(batches(by_length, BATCH_TOKENS, lambda at: len(sentences[at]))), "running"):
        values.update(zip(batch, getattr(encoder([sentences[index] for index in batch]), field), strict=True))
    return to_array(torch.stack([values[index] for index in range(len(sentences))]))


def embed(task: EmbedTask, watch: Watch) -> Array:
    return _outputs(task, watch, "embeddings")


def classify(task: EmbedTask, watch: Watch) -> Array:
    return _outputs(task, watch, "logits")
