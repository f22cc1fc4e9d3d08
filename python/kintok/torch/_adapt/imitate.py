"""Training the new rows of a model that only reads, so that it does for a sentence what the original does for its
translation. The model itself stays as it is."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from .examples import Example, Splitter, letter_groups
from .labels import Labels
from .task import StoredTables, Watch, load, pooling

STEP_TOKENS = 1024
BATCH_TOKENS = 512
# So many steps' sentences are sorted by length together, so that little is padding.
STEPS_SORTED = 16
LONGEST = 128
# The sizes of Adam's steps, against that of a row's entries.
OWN_RATE = 0.03
GROUP_RATE = 0.01
COMMON_RATE = 0.002
WARM_UP_STEPS = 5
# How much each aim counts beside the cosine of the two sentences' vectors.
LINKED_WEIGHT = 1.0
SEARCH_WEIGHT = 0.1
ANSWER_WEIGHT = 1.0
SHARPNESS = 20.0


class Reading(NamedTuple):
    """What a model makes of one sentence. `states` and a tagger's `answer` have a row for each token."""

    vector: Tensor
    states: Tensor
    answer: Tensor | None


class Runner:
    """Runs a model on sentences of ids, between the special tokens that its tokenizer adds."""

    def __init__(self, folder: str, task: dict[str, Any]) -> None:
        self.model = load(folder, task["kind"], task["device"])
        if self.model.device.type == "cpu":
            # Most CPUs multiply 16-bit numbers many times slower.
            self.model.float()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        marked = tokenizer("a", return_special_tokens_mask=True)
        start = marked.special_tokens_mask.index(0)
        end = start + marked.special_tokens_mask.count(0)
        self.before, self.after = marked.input_ids[:start], marked.input_ids[end:]
        self.pad_id = getattr(self.model.config, "pad_token_id", None) or 0
        self.kind, self.pooling = task["kind"], pooling(folder)
        # RoBERTa keeps two positions for itself.
        room = getattr(self.model.config, "max_position_embeddings", LONGEST) - 2
        self.longest = min(LONGEST, room - len(self.before) - len(self.after))

    def read(self, sentences: list[list[int]]) -> list[Reading]:
        rows = [torch.tensor([*self.before, *ids[: self.longest], *self.after]) for ids in sentences]
        ids = nn.utils.rnn.pad_sequence(rows, True, self.pad_id).to(self.model.device)
        attended = nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True).to(ids.device)
        output = self.model(input_ids=ids, attention_mask=attended, output_hidden_states=True)
        last = output.last_hidden_state if self.kind == "embedder" else output.hidden_states[-1]
        readings = []
        for index, (row, states) in enumerate(zip(rows, last.float().unbind(), strict=True)):
            words = slice(len(self.before), len(row) - len(self.after))
            answer = None if self.kind == "embedder" else output.logits[index].float()
            if answer is not None and self.kind == "tagger":
                answer = answer[words]
            readings.append(Reading(self._pooled(states[: len(row)]), states[words], answer))
        return readings

    def _pooled(self, states: Tensor) -> Tensor:
        vector = states.mean(0) if self.pooling == "mean" else states[0 if self.pooling == "cls" else -1]
        return F.normalize(vector, dim=0)


class RowChanges(nn.Module):
    """What training adds to the rows of `ids`: a change of each row's own, one for each group of letters that it
    holds, and a linear map of all. The last two reach the tokens that training never meets."""

    def __init__(self, table: Tensor, ids: list[int], tokens: list[str]) -> None:
        super().__init__()
        self.ids = torch.tensor(ids, device=table.device)
        self.start = table[self.ids].float()
        self.size = self.start.square().mean().sqrt()
        self.slots = self.ids.new_full((len(table),), -1).index_copy(
            0, self.ids, torch.arange(len(ids)).to(self.ids)
        )
        self.groups = nn.utils.rnn.pad_sequence(
            [torch.tensor(own) for own in letter_groups(tokens)], True
        ).to(self.ids)
        width = table.shape[1]
        self.own = nn.Embedding.from_pretrained(torch.zeros_like(self.start), freeze=False, sparse=True)
        shared = self.start.new_zeros(int(self.groups.max()) + 1, width)
        self.shared = nn.Embedding.from_pretrained(shared, freeze=False, padding_idx=0, sparse=True)
        self.map = nn.Parameter(self.start.new_zeros(width, width))
        self.bias = nn.Parameter(self.start.new_zeros(width))

    def of(self, slots: Tensor) -> Tensor:
        groups = self.groups[slots]
        by_letters = self.shared(groups).sum(1) / (groups > 0).sum(1, keepdim=True).clamp(min=1)
        mapped = F.linear(self.start[slots], self.map) / math.sqrt(len(self.map))
        return (self.own(slots) + by_letters + self.bias) * self.size + mapped

    def add_to_embeddings(self, layer: Any, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        slots = self.slots[inputs[0]]
        changes = self.of(slots[slots >= 0]) * getattr(layer, "embed_scale", 1.0)
        return embedded.index_put((slots >= 0,), changes.to(embedded.dtype), accumulate=True)

    def optimizers(self) -> list[Any]:
        rates = [
            {"params": [self.own.weight], "lr": OWN_RATE},
            {"params": [self.shared.weight], "lr": GROUP_RATE},
        ]
        return [
            torch.optim.SparseAdam(rates, betas=(0.5, 0.99)),
            torch.optim.Adam([self.map, self.bias], COMMON_RATE),
        ]

    @torch.no_grad()
    def write(self, table: Tensor) -> None:
        for slots in torch.arange(len(self.ids)).to(self.ids).split(1024):
            table[self.ids[slots]] = (self.start[slots] + self.of(slots)).to(table)


class Teacher:
    """The original model's readings of the old side. Each is made once."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.known: dict[tuple[int, ...], Reading] = {}

    @torch.no_grad()
    def readings(self, examples: list[Example]) -> list[Reading]:
        missing = sorted(
            {example.old for example in examples} - self.known.keys(), key=lambda ids: (len(ids), ids)
        )
        for batch in _by_tokens(missing, BATCH_TOKENS, len):
            for ids, reading in zip(batch, self.runner.read([list(ids) for ids in batch]), strict=True):
                self.known[ids] = reading._replace(states=reading.states.to("cpu", torch.bfloat16))
        return [self.known[example.old] for example in examples]


def _by_tokens(items: list[Any], tokens: int, length: Any) -> Iterator[list[Any]]:
    batch: list[Any] = []
    held = 0
    for item in items:
        batch.append(item)
        held += min(length(item), LONGEST)
        if held >= tokens:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _steps(
    examples: list[Example], splitter: Splitter, teacher: Teacher
) -> Iterator[tuple[list[Example], Tensor]]:
    """Each step's examples, and the vectors of other sentences that they must not be taken for."""
    chance = random.Random(0)
    while True:
        order = [splitter.split(example, chance) for example in chance.sample(examples, len(examples))]
        for pool in _by_tokens(order, STEP_TOKENS * STEPS_SORTED, lambda example: len(example.new)):
            rivals = torch.stack([reading.vector for reading in teacher.readings(pool)])
            steps = list(
                _by_tokens(
                    sorted(pool, key=lambda example: len(example.new)),
                    STEP_TOKENS,
                    lambda example: len(example.new),
                )
            )
            for step in chance.sample(steps, len(steps)):
                yield step, rivals


def _answer_loss(answer: Tensor, wanted: Tensor) -> Tensor:
    # A reranker's answer is one score.
    if answer.shape[-1] == 1:
        return F.smooth_l1_loss(answer, wanted)
    return F.cross_entropy(answer, wanted.softmax(-1))


def _loss(
    example: Example, reading: Reading, wanted: Reading, rivals: Tensor, labels: Labels | None
) -> Tensor:
    closeness = reading.vector @ wanted.vector
    loss = 1 - closeness
    links = [link for link in example.links if link[0] < len(wanted.states) and link[1] < len(reading.states)]
    if links:
        old, new, confidences = (list(part) for part in zip(*links, strict=True))
        cosines = F.cosine_similarity(reading.states[new], wanted.states[old].to(reading.states))
        loss = loss + LINKED_WEIGHT * (1 - cosines) @ cosines.new_tensor(confidences) / sum(confidences)
    if reading.answer is None or wanted.answer is None:
        return loss + SEARCH_WEIGHT * (
            (SHARPNESS * rivals @ reading.vector).logsumexp(0) - SHARPNESS * closeness
        )
    if labels is not None:
        return loss + ANSWER_WEIGHT * labels.loss(example, reading.answer, wanted.answer)
    return loss + ANSWER_WEIGHT * _answer_loss(reading.answer, wanted.answer)


@torch.no_grad()
def _found(student: Runner, teacher: Teacher, examples: list[Example]) -> float:
    """How often a sentence's vector is nearest to its translation's, in percent."""
    examples = sorted(examples, key=lambda example: len(example.new))
    batches = _by_tokens([list(example.new) for example in examples], BATCH_TOKENS, len)
    vectors = torch.stack([reading.vector for batch in batches for reading in student.read(batch)])
    cosines = vectors @ torch.stack([reading.vector for reading in teacher.readings(examples)]).T
    return round(100 * (cosines.diag() >= cosines.amax(1)).float().mean().item(), 1)


def imitate(task: dict[str, Any], watch: Watch) -> list[float] | None:
    """Trains for the task's steps. Returns how often a held-back sentence finds its translation, before and after."""
    teacher = Teacher(Runner(task["original"], task))
    student = Runner(task["draft"], task)
    stored = StoredTables(task["tables"], student.model)
    examples, held_back = (
        [Example.of(own) for own in task[key] if own["old"] and own["new"]]
        for key in ("examples", "held_back")
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(task["draft"])
    embeddings = student.model.get_input_embeddings()
    changes = RowChanges(embeddings.weight, task["trained"], tokenizer.convert_ids_to_tokens(task["trained"]))
    splitter = Splitter(tokenizer.get_vocab(), [token["id"] for token in task["added"]], examples)
    labels = Labels(student.model.config.id2label) if student.kind == "tagger" else None
    found_before = _found(student, teacher, held_back) if held_back else None

    steps = task["steps"]
    optimizers = changes.optimizers()
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(own, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps))
        for own in optimizers
    ]
    batches = _steps(examples, splitter, teacher)
    with embeddings.register_forward_hook(changes.add_to_embeddings), torch.enable_grad():
        for _ in watch.over(range(steps), "training the new rows", "step"):
            batch, rivals = next(batches)
            readings = student.read([list(example.new) for example in batch])
            lessons = zip(batch, readings, teacher.readings(batch), strict=True)
            # A long sentence has more to teach than a dictionary's entry.
            losses = [_loss(*own, rivals, labels) * math.sqrt(len(own[0].new)) for own in lessons]
            loss = torch.stack(losses).sum()
            if not math.isfinite(loss.item()):
                raise ValueError(
                    "the loss overflowed; convert the model to bfloat16 or float32, and run again"
                )
            changes.zero_grad()
            loss.backward()
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                schedule.step()
    changes.write(embeddings.weight)
    stored.write(task["trained"])
    return None if found_before is None else [found_before, _found(student, teacher, held_back)]
