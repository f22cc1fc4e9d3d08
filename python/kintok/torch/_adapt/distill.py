"""Cross-lingual knowledge distillation into an encoder's target embeddings. All other weights stay frozen.

The teacher is the original model on a source sentence, and the student is the adapted model on its translation.
With sentence embeddings s and t, the loss of one pair is

    (1 - cos(s, t))                                     the sentence embeddings
    + mean over links (i, j) of (1 - cos(h_i, h'_j))    the hidden states of aligned tokens
    + a term for the model's task

That term is 0.1 * InfoNCE against other source sentences for an embedder, cross-entropy with the teacher's
distribution for a classifier, and cross-entropy with the teacher's projected tags for a tagger.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoder import BATCH_TOKENS, Encoder, Output, batches
from .examples import Example, TokenDropout, unpack
from .labels import LabelProjector
from .tasks import Array, DistillTask, Watch, to_array

STEP_TOKENS = 1024
# The sentences of this many steps are sorted by length together, to minimise padding. They are also the negatives.
STEPS_SORTED = 16
# Adam's learning rates, relative to the root mean square of the embeddings.
TOKEN_RATE = 0.03
NGRAM_RATE = 0.01
LINEAR_RATE = 0.002
WARM_UP_STEPS = 5
INFO_NCE_WEIGHT = 0.1
# The inverse temperature of InfoNCE.
SCALE = 20.0


class EmbeddingDeltas(nn.Module):
    """The trainable change of each target embedding:

        delta(t) = token[t] + mean(ngram[g] for g in t) + W e(t) + b

    The n-gram and linear terms carry what is learned to the tokens that training never sees.
    """

    def __init__(self, matrix: Tensor, ids: list[int], ngrams: list[list[int]]) -> None:
        super().__init__()
        self.ids = torch.tensor(ids, device=matrix.device)
        self.initial = matrix[self.ids].float()
        self.scale = self.initial.square().mean().sqrt()
        # For each token id, its index among the trained tokens, or -1.
        self.indices = self.ids.new_full((len(matrix),), -1).index_copy(
            0, self.ids, torch.arange(len(ids)).to(self.ids)
        )
        # The n-grams are numbered from 1 here, since 0 is padding.
        numbered = [torch.tensor([0, *(ngram + 1 for ngram in token)]) for token in ngrams]
        self.ngram_ids = nn.utils.rnn.pad_sequence(numbered, True).to(self.ids)

        width = matrix.shape[1]
        self.token = nn.Embedding.from_pretrained(torch.zeros_like(self.initial), freeze=False, sparse=True)
        zeros = self.initial.new_zeros(int(self.ngram_ids.max()) + 1, width)
        self.ngram = nn.Embedding.from_pretrained(zeros, freeze=False, padding_idx=0, sparse=True)
        self.linear = nn.Parameter(self.initial.new_zeros(width, width))
        self.bias = nn.Parameter(self.initial.new_zeros(width))

    def forward(self, indices: Tensor) -> Tensor:
        ngrams = self.ngram_ids[indices]
        by_ngrams = self.ngram(ngrams).sum(1) / (ngrams > 0).sum(1, keepdim=True).clamp(min=1)
        mapped = F.linear(self.initial[indices], self.linear) / math.sqrt(len(self.linear))
        return (self.token(indices) + by_ngrams + self.bias) * self.scale + mapped

    def add_to_embeddings(self, layer: Any, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        """A forward hook for the model's input embedding layer."""
        indices = self.indices[inputs[0]]
        deltas = self(indices[indices >= 0]) * getattr(layer, "embed_scale", 1.0)
        return embedded.index_put((indices >= 0,), deltas.to(embedded.dtype), accumulate=True)

    def optimizers(self) -> list[Any]:
        rates = [
            {"params": [self.token.weight], "lr": TOKEN_RATE},
            {"params": [self.ngram.weight], "lr": NGRAM_RATE},
        ]
        return [
            torch.optim.SparseAdam(rates, betas=(0.5, 0.99)),
            torch.optim.Adam([self.linear, self.bias], LINEAR_RATE),
        ]

    @torch.no_grad()
    def trained(self) -> Tensor:
        return torch.cat(
            [self.initial[part] + self(part) for part in torch.arange(len(self.ids)).to(self.ids).split(1024)]
        )


class Teacher:
    """The original model's outputs for source sentences, each computed once."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.cache: dict[tuple[int, ...], Output] = {}

    @torch.no_grad()
    def __call__(self, examples: list[Example]) -> list[Output]:
        missing = sorted(
            {example.source for example in examples} - self.cache.keys(), key=lambda ids: (len(ids), ids)
        )
        for batch in batches(missing, BATCH_TOKENS, len):
            for ids, output in zip(batch, self.encoder(batch), strict=True):
                self.cache[ids] = output._replace(states=output.states.to("cpu", torch.bfloat16))
        return [self.cache[example.source] for example in examples]


def _target_length(example: Example) -> int:
    return len(example.target)


def _steps(
    examples: list[Example], dropout: TokenDropout, teacher: Teacher
) -> Iterator[tuple[list[Example], Tensor]]:
    """Each step's examples, with the teacher's embeddings of the negatives."""
    chance = random.Random(0)
    while True:
        epoch = [dropout(example, chance) for example in chance.sample(examples, len(examples))]
        for pool in batches(epoch, STEP_TOKENS * STEPS_SORTED, _target_length):
            negatives = torch.stack([output.embedding for output in teacher(pool)])
            steps = list(batches(sorted(pool, key=_target_length), STEP_TOKENS, _target_length))
            for step in chance.sample(steps, len(steps)):
                yield step, negatives


class Loss:
    """The module's loss, for one kind of model."""

    def __init__(self, student: Encoder) -> None:
        config = student.model.config
        self.projector = LabelProjector(config.id2label) if student.kind == "tagger" else None
        self.problem_type = getattr(config, "problem_type", None)

    def _task_loss(self, example: Example, student: Tensor, teacher: Tensor) -> Tensor:
        if self.projector is not None:
            return self.projector.loss(example, student, teacher)
        if self.problem_type == "multi_label_classification":
            return F.binary_cross_entropy_with_logits(student, teacher.sigmoid())
        # A reranker has a single score.
        if self.problem_type == "regression" or student.shape[-1] == 1:
            return F.smooth_l1_loss(student, teacher)
        return F.cross_entropy(student, teacher.softmax(-1))

    def __call__(self, example: Example, student: Output, teacher: Output, negatives: Tensor) -> Tensor:
        cosine = student.embedding @ teacher.embedding
        loss = 1 - cosine
        links = [
            link for link in example.links if link[0] < len(teacher.states) and link[1] < len(student.states)
        ]
        if links:
            sources, targets, confidences = (list(part) for part in zip(*links, strict=True))
            cosines = F.cosine_similarity(student.states[targets], teacher.states[sources].to(student.states))
            loss = loss + (1 - cosines) @ cosines.new_tensor(confidences) / sum(confidences)
        if student.logits is None or teacher.logits is None:
            return loss + INFO_NCE_WEIGHT * (
                (SCALE * negatives @ student.embedding).logsumexp(0) - SCALE * cosine
            )
        return loss + self._task_loss(example, student.logits, teacher.logits)


def distill(task: DistillTask, watch: Watch) -> Array:
    """Trains for the task's steps, and returns the embeddings of its tokens."""
    teacher, student = Teacher(Encoder(task.teacher)), Encoder(task.student)
    examples = unpack(task.pairs)
    layer = student.model.get_input_embeddings()
    deltas = EmbeddingDeltas(layer.weight, task.ids, task.ngrams.lists())
    steps = _steps(
        examples, TokenDropout(dict(zip(task.ids, task.pieces.lists(), strict=True)), examples), teacher
    )
    pair_loss = Loss(student)

    optimizers = deltas.optimizers()
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / task.steps)
        )
        for optimizer in optimizers
    ]
    with layer.register_forward_hook(deltas.add_to_embeddings), torch.enable_grad():
        for _ in watch.over(range(task.steps), "distilling", "step"):
            batch, negatives = next(steps)
            outputs = zip(batch, student([example.target for example in batch]), teacher(batch), strict=True)
            # A long sentence carries more information than a dictionary entry, so it gets more weight.
            losses = [
                pair_loss(example, student_output, teacher_output, negatives) * math.sqrt(len(example.target))
                for example, student_output, teacher_output in outputs
            ]
            loss = torch.stack(losses).sum()
            if not torch.isfinite(loss):
                raise ValueError(
                    "the loss overflowed; convert the model to bfloat16 or float32, and run again"
                )
            deltas.zero_grad()
            loss.backward()
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                schedule.step()
    return to_array(deltas.trained())
