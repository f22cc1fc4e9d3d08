"""What do groups do for a language model?

Trains one small transformer on the same English and French text with each kind of tokenizer, and
measures bits per byte on held-out text. Every run makes the same number of passes over the same text in
the same number of steps, so a tokenizer with fewer positions takes smaller ones.

    python examples/experiment.py PREFIX --out results    # reads PREFIX.en and PREFIX.fr
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from kintok import CoBPETokenizer, GroupedTokenizer, Grouping, TokenizerConfig
from kintok.torch import CoBPEEmbedding, CoBPEHead, GroupedEmbedding, GroupedHead
from torch import Tensor, nn
from torch.nn import functional as F


class Size(NamedTuple):
    pairs: int
    vocabulary: int
    dim: int
    layers: int
    context: int
    steps: int
    passes: int
    rate: float
    device: str = "cpu"


SIZES = {
    "smoke": Size(300, 512, 32, 1, 16, 4, 1, 5e-3),
    "cpu": Size(27_000, 4096, 64, 2, 32, 2000, 1, 6e-3),
    "gpu": Size(1_000_000, 16_384, 512, 8, 256, 20_000, 3, 1e-3, "cuda"),
}
# The share of the French text that the model reads. Its tokenizer sees only the pairs that have it.
SETTINGS = {"equal": 1.0, "little French": 0.1}
# The tokenizer, its groups, and how the layers treat members.
VARIANTS = {
    "flat BPE": ("bpe", "flat", "token"),
    "groups": ("bpe", "learned", "token"),
    "groups, shared members": ("bpe", "learned", "shared"),
    "random groups": ("bpe", "random", "token"),
    "CoBPE": ("cobpe", "flat", "token"),
    "CoBPE with groups": ("cobpe", "learned", "token"),
}
Tokenizer = GroupedTokenizer | CoBPETokenizer


class Block(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.heads = max(dim // 32, 1)
        self.project, self.mix = (
            nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim)),
            nn.Linear(dim, dim),
        )
        self.feed = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        query, key, value = self.project(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        hidden = hidden + self.mix(
            F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2)
        )
        return hidden + self.feed(hidden)


class Model(nn.Module):
    def __init__(self, size: Size, grouping: Grouping, slots: Sequence[int], members: str) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.randn(size.context, size.dim) * 0.02)
        self.body = nn.Sequential(*(Block(size.dim) for _ in range(size.layers)), nn.LayerNorm(size.dim))
        self.embedding: Any = (
            CoBPEEmbedding(grouping, slots, size.dim, members)
            if slots
            else GroupedEmbedding(grouping, size.dim, members)
        )
        self.head: Any = (
            CoBPEHead(grouping, slots, size.dim, members)
            if slots
            else GroupedHead(grouping, size.dim, members)
        )

    def forward(self, windows: Tensor) -> Tensor:
        """The log-probability of each position but the first. The last axis holds the id, then any modifiers."""
        parts = [windows[..., 0], windows[..., 1:]] if windows.shape[-1] > 1 else [windows[..., 0]]
        hidden = self.embedding(*(part[:, :-1] for part in parts))
        return self.head.log_prob(
            self.body(hidden + self.places[: hidden.shape[1]]), *(part[:, 1:] for part in parts)
        )


def encode(tokenizer: Tokenizer, lines: list[str]) -> Tensor:
    if isinstance(tokenizer, CoBPETokenizer):
        return torch.tensor(
            [
                (base, *values)
                for line in tokenizer.encode_batch(["", *lines], eos=True)
                for base, values in line
            ]
        )
    return torch.tensor(list(itertools.chain(*tokenizer.encode_batch(["", *lines], eos=True)))).unsqueeze(1)


def choose_grouping(learned: Grouping, kind: str, seed: int) -> Grouping:
    if kind == "random":
        ids = iter(random.Random(seed).sample(range(learned.vocab_size), learned.vocab_size))
        return Grouping.from_groups(
            [[next(ids) for _ in members] for members in learned.groups()], learned.max_group_size
        )
    return learned if kind == "learned" else Grouping.flat(learned.vocab_size)


def fit(model: Model, stream: Tensor, size: Size, seed: int) -> None:
    windows = stream.unfold(0, size.context + 1, size.context).transpose(1, 2)
    generator = torch.Generator().manual_seed(seed)
    order = torch.cat([torch.randperm(len(windows), generator=generator) for _ in range(size.passes)])
    optimizer = torch.optim.AdamW(model.parameters(), size.rate, (0.9, 0.95), weight_decay=0.1, fused=True)
    for step, batch in enumerate(order.tensor_split(min(size.steps, len(order)))):
        optimizer.param_groups[0]["lr"] = size.rate * min(
            (step + 1) / (0.05 * size.steps), 1 - step / size.steps
        )
        optimizer.zero_grad()
        (-model(windows[batch]).mean()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


def bits(model: Model, stream: Tensor, context: int) -> float:
    """Scores every position once."""
    whole = (len(stream) - 1) // context * context
    batches = [
        *stream[: whole + 1].unfold(0, context + 1, context).transpose(1, 2).split(64),
        stream[whole:].unsqueeze(0),
    ]
    with torch.no_grad():
        return -sum(model(batch).sum().item() for batch in batches if batch.shape[1] > 1) / math.log(2)


class Job(NamedTuple):
    setting: str
    variant: str
    seed: int
    tokenizer: Tokenizer
    lines: list[str]
    held_out: dict[str, list[str]]


def jobs(pairs: list[tuple[str, str]], size: Size, seeds: int) -> Iterator[Job]:
    random.Random(0).shuffle(pairs)
    held = min(len(pairs) // 10, 1000)
    held_out = {"en": [en for en, _ in pairs[:held]], "fr": [fr for _, fr in pairs[:held]]}
    pairs = pairs[held : held + size.pairs]
    for setting, share in SETTINGS.items():
        parallel = pairs[: int(len(pairs) * share)]
        english = [en for en, _ in pairs[len(parallel) :]]
        lines = [*itertools.chain(*parallel), *english]
        random.Random(0).shuffle(lines)
        tokenizers: dict[str, Tokenizer] = {
            "bpe": GroupedTokenizer.train(
                parallel, TokenizerConfig(size.vocabulary), text=english, progress=False
            ),
            "cobpe": CoBPETokenizer.train(
                parallel, TokenizerConfig(size.vocabulary, modifiers="en,fr"), text=english, progress=False
            ),
        }
        for seed, (variant, (name, _, _)) in itertools.product(range(seeds), VARIANTS.items()):
            yield Job(setting, variant, seed, tokenizers[name], lines, held_out)


def run(job: Job, size: Size) -> dict[str, Any]:
    _, groups, members = VARIANTS[job.variant]
    grouping = choose_grouping(job.tokenizer.grouping, groups, job.seed)
    torch.set_num_threads(1)
    torch.manual_seed(job.seed)
    model = Model(size, grouping, getattr(job.tokenizer, "slot_sizes", ()), members).to(size.device)
    clock = time.process_time if size.device == "cpu" else time.perf_counter
    stream, started = encode(job.tokenizer, job.lines).to(size.device), clock()
    fit(model, stream, size, job.seed)
    result = {
        "setting": job.setting,
        "variant": job.variant,
        "seed": job.seed,
        "seconds": clock() - started,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "grouped": sum(len(members) for members in grouping.groups() if len(members) > 1),
    }
    for language, text in job.held_out.items():
        length = sum(len(line.encode()) + 1 for line in text)
        result[language] = bits(model, encode(job.tokenizer, text).to(size.device), size.context) / length
    print(json.dumps(result), flush=True)
    return result


def run_all(all_jobs: Iterator[Job], size: Size) -> list[dict[str, Any]]:
    """Models this small train fastest side by side, one on each core."""
    # glibc would hand each step's logits back to the system, and fault them in again.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 30), MALLOC_TRIM_THRESHOLD_=str(1 << 30))
    workers = None if size.device == "cpu" else 1
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(run, all_jobs, itertools.repeat(size)))


def report(results: list[dict[str, Any]], out: Path) -> None:
    from matplotlib.figure import Figure

    def spread(setting: str, variant: str, key: str) -> tuple[float, float]:
        values = [
            result[key] for result in results if (result["setting"], result["variant"]) == (setting, variant)
        ]
        return statistics.mean(values), statistics.stdev(values) if len(values) > 1 else 0.0

    rows = ["| Text | Model | English | French | Tokens grouped | Parameters | Seconds |", "|---" * 7 + "|"]
    for setting, variant in itertools.product(SETTINGS, VARIANTS):
        scores = ["{:.3f} ± {:.3f}".format(*spread(setting, variant, language)) for language in ("en", "fr")]
        counts = [f"{spread(setting, variant, key)[0]:,.0f}" for key in ("grouped", "parameters", "seconds")]
        rows.append(f"| {' | '.join([setting, variant, *scores, *counts])} |")
    (out / "experiment.md").write_text("\n".join(rows) + "\n", encoding="utf-8")
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    for axes, (setting, language) in zip(
        figure.subplots(1, 4, sharey=True), itertools.product(SETTINGS, ("en", "fr")), strict=True
    ):
        means, errors = zip(
            *(spread(setting, variant, language) for variant in reversed(VARIANTS)), strict=True
        )
        axes.errorbar(means, list(reversed(VARIANTS)), xerr=errors, fmt="o", capsize=3)
        axes.set(title=f"{setting}: {language}", xlabel="bits per byte")
    figure.savefig(out / "experiment.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", help="PREFIX.en and PREFIX.fr, parallel line by line")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    english, french = (
        Path(f"{arguments.prefix}.{suffix}").read_text(encoding="utf-8").rstrip("\n").split("\n")
        for suffix in ("en", "fr")
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    size, pairs = SIZES[arguments.size], list(zip(english, french, strict=True))
    results = run_all(jobs(pairs, size, arguments.seeds), size)
    (arguments.out / "experiment.json").write_text(json.dumps(results, indent=1))
    report(results, arguments.out)


if __name__ == "__main__":
    main()
