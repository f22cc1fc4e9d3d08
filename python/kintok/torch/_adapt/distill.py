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

import contextlib
import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .deltas import EmbeddingDeltas
from .encoder import Encoder, Output, batches
from .examples import Example, TokenDropout, unpack
from .labels import LabelProjector
from .tasks import Array, DistillTask, Watch, to_array

STEP_TOKENS = 1024
# The sentences of this many steps are sorted by length together, to minimise padding. They are also the negatives.
STEPS_SORTED = 16
WARM_UP_STEPS = 5
INFO_NCE_WEIGHT = 0.1
# The inverse temperature of InfoNCE.
SCALE = 20.0
CACHE_BYTES = 512 << 20


class Taught(NamedTuple):
    """The teacher's output for one source sentence."""

    embedding: Tensor
    states: Tensor
    logits: Tensor | None


class Teacher:
    """The original model's outputs for source sentences. It caches the first that it sees, up to `CACHE_BYTES`."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.cache: dict[tuple[int, ...], Taught] = {}
        self.cached_bytes = 0

    @torch.no_grad()
    def __call__(self, examples: list[Example]) -> list[Taught]:
        missing = sorted(
            {example.source for example in examples} - self.cache.keys(), key=lambda ids: (len(ids), ids)
        )
        computed: dict[tuple[int, ...], Taught] = {}
        for batch in batches(missing, STEP_TOKENS, len):
            output = self.encoder(batch)
            states = output.states.to("cpu", torch.bfloat16)
            logits = output.logits or [None] * len(batch)
            taught = dict(
                zip(batch, map(Taught, output.embeddings, states.split(output.lengths), logits), strict=True)
            )
            computed.update(taught)
            if self.cached_bytes < CACHE_BYTES:
                self.cache.update(taught)
                self.cached_bytes += states.nbytes + output.embeddings.nbytes
        return [computed.get(example.source) or self.cache[example.source] for example in examples]


def _target_length(example: Example) -> int:
    return len(example.target)


def _steps(
    examples: list[Example], dropout: TokenDropout, teacher: Teacher, count: int
) -> Iterator[tuple[list[Example], list[Taught], Tensor]]:
    """Each step's examples, with the teacher's outputs for them and its embeddings of the negatives."""
    chance = random.Random(0)
    # The pools have equal sizes, so that the teacher runs on no sentence that `count` steps do not reach.
    pool_steps = math.ceil(count / math.ceil(count / STEPS_SORTED))
    while True:
        epoch = (dropout(example, chance) for example in chance.sample(examples, len(examples)))
        for pool in batches(epoch, (STEP_TOKENS + STEP_TOKENS // 32) * pool_steps, _target_length):
            pool.sort(key=_target_length)
            taught = teacher(pool)
            negatives = torch.stack([output.embedding for output in taught])
            steps = list(batches(range(len(pool)), STEP_TOKENS, [*map(_target_length, pool)].__getitem__))
            for step in chance.sample(steps, len(steps)):
                yield [pool[index] for index in step], [taught[index] for index in step], negatives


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

    def _link_losses(self, examples: list[Example], student: Output, taught: list[Taught]) -> Tensor:
        """For each pair, the mean over its links of 1 - cos(h_i, h'_j), weighted by their confidence."""
        lengths = [[len(output.states) for output in taught], student.lengths]
        source_starts, target_starts = ([0, *itertools.accumulate(side)] for side in lengths)
        links = [
            (pair, source_starts[pair] + source, target_starts[pair] + target, confidence)
            for pair, example in enumerate(examples)
            for source, target, confidence in example.links
            if source < lengths[0][pair] and target < lengths[1][pair]
        ]
        table = student.states.new_tensor(links).view(-1, 4)
        (pairs, sources, targets), confidences = table[:, :3].long().T, table[:, 3]
        teacher_states = torch.cat([output.states for output in taught]).to(student.states)
        cosines = torch.linalg.vecdot(
            F.normalize(student.states)[targets], F.normalize(teacher_states)[sources]
        )
        zeros = confidences.new_zeros(len(examples))
        sums = zeros.index_add(0, pairs, (1 - cosines) * confidences)
        return sums / zeros.index_add(0, pairs, confidences).clamp(min=1e-6)

    def __call__(
        self, examples: list[Example], student: Output, taught: list[Taught], negatives: Tensor
    ) -> Tensor:
        """The loss of each pair."""
        cosines = torch.linalg.vecdot(
            student.embeddings, torch.stack([output.embedding for output in taught])
        )
        losses = 1 - cosines + self._link_losses(examples, student, taught)
        if student.logits is None:
            return losses + INFO_NCE_WEIGHT * (
                (SCALE * student.embeddings @ negatives.T).logsumexp(1) - SCALE * cosines
            )
        teacher_logits = [output.logits for output in taught if output.logits is not None]
        return losses + torch.stack([*map(self._task_loss, examples, student.logits, teacher_logits)])


def distill(task: DistillTask, watch: Watch) -> Array:
    """Trains for the task's steps, and returns the embeddings of its tokens."""
    teacher, student = (
        Teacher(Encoder(task.teacher, is_training=True)),
        Encoder(task.student, is_training=True),
    )
    examples, pair_losses = unpack(task.pairs), Loss(student)
    deltas = EmbeddingDeltas(student.embeddings[task.ids].float(), task.ids, task.ngrams.lists())
    dropout = TokenDropout(dict(zip(task.ids, task.pieces.lists(), strict=True)), examples)
    steps = _steps(examples, dropout, teacher, task.steps)

    with contextlib.ExitStack() as hooks, torch.enable_grad():
        for layer in student.embedding_layers():
            hooks.enter_context(layer.register_forward_hook(deltas.add_to_embeddings))
        for step in watch.over(range(task.steps), "distilling", "step"):
            batch, taught, negatives = next(steps)
            targets = [example.target for example in batch]
            deltas.prepare(targets)
            losses = pair_losses(batch, student(targets), taught, negatives)
            # A long sentence carries more information than a dictionary entry, so it gets more weight.
            loss = losses @ losses.new_tensor([math.sqrt(len(target)) for target in targets])
            if not torch.isfinite(loss):
                raise ValueError(
                    "the loss overflowed; convert the model to bfloat16 or float32, and run again"
                )
            loss.backward()
            deltas.step(min((step + 1) / WARM_UP_STEPS, 1 - step / task.steps))
    return to_array(deltas.trained())
