"""One model, from its text to its scores."""

from __future__ import annotations

import dataclasses
import itertools
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import kintok
import numpy as np
import torch
from kintok import Sharing, Source
from kintok.torch import fold, share
from torch import Tensor

from .corpus import Corpus
from .facts import FORMS, Facts
from .model import Model, Size, bits, fit, losses

SWITCH_RATE = 0.05


class Variant(NamedTuple):
    shares: bool
    switches: bool
    shuffled: bool = False
    """A control: as many links and swaps, between the wrong words."""


VARIANTS = {
    "flat": Variant(shares=False, switches=False),
    "swaps": Variant(shares=False, switches=True),
    "sharing": Variant(shares=True, switches=False),
    "recipe": Variant(shares=True, switches=True),
    "shuffled": Variant(shares=True, switches=True, shuffled=True),
}


class Run(NamedTuple):
    variant: str
    repetitions: int
    seed: int


def _shuffled_links(sharing: Sharing, code: str, chance: random.Random) -> Sharing:
    """Permutes the low-resource language's tokens, in both the rows and the columns.

    Permuting only the columns would not be a control, since a word and its translation would still share
    entries.
    """
    language = sharing.languages.index(code)
    tokens = [token for token, index in enumerate(sharing.token_languages) if index == language]
    place = dict(zip(tokens, chance.sample(tokens, len(tokens)), strict=True))
    rows = {place.get(token, token): sharing.row(token) for token in range(len(sharing))}
    row_starts = [0]
    columns: list[int] = []
    weights: list[float] = []
    for _, row in sorted(rows.items()):
        columns += [place.get(other, other) for other in row]
        weights += row.values()
        row_starts.append(len(columns))
    return dataclasses.replace(sharing, row_starts=row_starts, columns=columns, weights=weights)


def _write(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _lexicon(corpus: Corpus, shuffled: bool, chance: random.Random, folder: Path) -> Source:
    best = {row.source: row.target for row in reversed(corpus.lexicon)}
    targets = chance.sample(list(best.values()), len(best)) if shuffled else best.values()
    rows = [f"{source}\t{target}" for source, target in zip(best, targets, strict=True)]
    path = _write(folder / "lexicon.tsv", rows)
    return Source(path, languages=("en", corpus.code), header=False, quoted=False)


def _stream(corpus: Corpus, planted: list[str], run: Run, folder: Path) -> Tensor:
    """The training text, packed as the recipe says."""
    variant = VARIANTS[run.variant]
    texts = {"en": corpus.english + planted, corpus.code: corpus.small * run.repetitions}
    sources = [
        Source(_write(folder / f"text.{code}.txt", lines), format="text") for code, lines in texts.items()
    ]
    lexicon = _lexicon(corpus, variant.shuffled, random.Random(run.seed), folder)
    kintok.pack(
        corpus.tokenizer,
        sources,
        folder / "train",
        shuffle=True,
        switch=SWITCH_RATE if variant.switches else None,
        lexicon=[lexicon] if variant.switches else [],
        seed=run.seed,
        progress=False,
    )
    return torch.from_numpy(np.load(folder / "train.ids.npy").astype(np.int64))


def _recall(model: Model, corpus: Corpus, facts: Facts, form: str, language: str) -> float:
    """The share of the facts for which the right noun is the likeliest."""
    asked = [fact for fact in facts.facts if fact.form == form]
    table = []
    for fact in asked:
        choices = [facts.state(fact._replace(noun=noun), language) for noun in range(len(facts.nouns["en"]))]
        encoded = corpus.tokenizer.encode_batch(choices)
        table.append(losses(model, [[corpus.tokenizer.eos_id or 0, *ids] for ids in encoded]).cpu())
    # Correct for each noun's prior: a common noun, or one that suits the article, is likely after any name.
    by_fact = torch.stack(table)
    answers = (by_fact - by_fact.mean(0)).argmin(1)
    return (answers == torch.tensor([fact.noun for fact in asked])).float().mean().item()


def train_and_score(corpus: Corpus, facts: Facts, size: Size, run: Run) -> dict[str, float]:
    variant = VARIANTS[run.variant]
    planted = [facts.state(fact, "en") for fact in facts.facts] * size.plantings
    with tempfile.TemporaryDirectory() as folder:
        stream = _stream(corpus, planted, run, Path(folder)).to(size.device)
    torch.manual_seed(run.seed)
    model = Model(size, corpus.tokenizer.vocab_size).to(size.device)
    if variant.shares:
        sharing = corpus.tokenizer.sharing()
        if variant.shuffled:
            sharing = _shuffled_links(sharing, corpus.code, random.Random(run.seed))
        share(model, sharing)
    fit(model, stream, size)
    if variant.shares:
        fold(model)

    scores = {}
    for role, language in [("english", "en"), ("small", corpus.code)]:
        lines = corpus.held_out[language]
        ids = list(itertools.chain(*corpus.tokenizer.encode_batch(["", *lines], eos=True)))
        length = sum(len(line.encode()) + 1 for line in lines)
        scores[f"{role} bits"] = bits(model, torch.tensor(ids, device=size.device), size.context) / length
        for form in FORMS:
            scores[f"{role} {form}"] = _recall(model, corpus, facts, form, language)
    return scores
