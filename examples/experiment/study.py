"""Which models are trained, and the rows of the table that they give."""

from __future__ import annotations

import json
import statistics
from pathlib import Path

import torch

from . import corpus, facts
from .model import Size
from .runs import Run, train_and_score

SIZES = {
    "smoke": Size(
        32, seeds=1, layers=1, steps=20, vocabulary=512, english_lines=500, plantings=1, negatives=64
    ),
    "small": Size(64, seeds=1),
    "wide": Size(128, seeds=3),
    "gpu": Size(512, 3, layers=8, context=128, steps=4000, rate=1e-3, negatives=None, device="cuda"),
}
FIRST_REPETITIONS = 8
MOST_REPETITIONS = 64
# The language for the ablation of each half of the recipe.
TAKEN_APART_IN = "fr"
Scores = dict[str, float]


class Study:
    """The models of one size for one language."""

    def __init__(self, data: Path, out: Path, size: str, language: str) -> None:
        self.data, self.size, self.folder = data, SIZES[size], out / size / language
        self.corpus = corpus.load(data, language, self.size.vocabulary, self.size.english_lines)
        self.folder.mkdir(parents=True, exist_ok=True)

    def scores(self, run: Run) -> Scores:
        path = self.folder / "{}-x{}-seed{}.json".format(*run)
        if not path.exists():
            invented = facts.invent(self.corpus, self.data, run.seed)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(train_and_score(self.corpus, invented, self.size, run)))
            print(partial.replace(path), path.read_text(), flush=True)
        return json.loads(path.read_text())

    def best_repetitions(self) -> int:
        """The repetitions of the small language that suit the flat model best. All variants then use them."""

        def bits(repetitions: int) -> float:
            return self.scores(Run("flat", repetitions, seed=1))["small bits"]

        best = FIRST_REPETITIONS
        while best < MOST_REPETITIONS and bits(best * 2) < bits(best):
            best *= 2
        while 1 < best <= FIRST_REPETITIONS and bits(best // 2) < bits(best):
            best //= 2
        return best


def _cell(scores: list[Scores], key: str) -> str:
    values = [score[key] for score in scores]
    scale, digits = (1, 3) if key.endswith("bits") else (100, 0)
    spread = f" ± {statistics.stdev(values) * scale:.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values) * scale:.{digits}f}{spread}"


COLUMNS = {
    "small bits": "Bits per byte",
    "small list": "Facts in a list, %",
    "small sentence": "Facts in a sentence, %",
    "english bits": "English bits per byte",
    "english list": "English list, %",
    "english sentence": "English sentence, %",
}


def table_rows(data: Path, out: Path, size: str, language: str) -> list[str]:
    torch.set_num_threads(1)
    study = Study(data, out, size, language)
    repetitions = study.best_repetitions()
    seeds = {"flat": study.size.seeds, "recipe": study.size.seeds}
    if study.size.seeds > 1:
        seeds["shuffled"] = 1
        if language == TAKEN_APART_IN:
            seeds |= {"sharing": 1, "swaps": 1}
    rows = []
    for variant, count in seeds.items():
        scores = [study.scores(Run(variant, repetitions, seed)) for seed in range(1, count + 1)]
        cells = [f"{corpus.LANGUAGES[language].name} \u00d7{repetitions}", str(study.size.width), variant]
        rows.append(f"| {' | '.join(cells + [_cell(scores, key) for key in COLUMNS])} |")
    return rows
