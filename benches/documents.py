"""Sentence alignment: strict F1 and speed, beside lengths alone and beside Vecalign with LaBSE.

usage: documents.py [quality] [peer] [matching] [scale] [adapt]      (all by default)

A pair is right only if both its sides are a gold pair's, apart from white space.
"""

from __future__ import annotations

import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from common import data_folder, kintok, lines_of, measure, use_peers

GOLD_SETS = {"textberg": ("de", "fr"), "news-zu": ("en", "zu"), "news-am": ("en", "am")}
LABSE = "sentence-transformers/LaBSE"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
Pair = Sequence[str]


def f1(gold: Iterable[Pair], found: Iterable[Pair]) -> float:
    expected, given = (
        Counter(tuple("".join(text.split()) for text in pair) for pair in pairs) for pairs in (gold, found)
    )
    return 200 * (expected & given).total() / (expected.total() + given.total())


def parsed(output: str) -> list[Pair]:
    return [json.loads(line) for line in output.split("\n") if line]


def folders(name: str) -> list[Path]:
    return [data_folder() / "documents" / name / language for language in GOLD_SETS[name]]


def gold(name: str) -> list[Pair]:
    return parsed((data_folder() / "documents" / name / "gold.jsonl").read_text(encoding="utf-8"))


def document_pairs(name: str) -> list[tuple[list[str], list[str]]]:
    first, second = folders(name)
    return [(lines_of(path), lines_of(second / path.name)) for path in sorted(first.iterdir())]


def by_lengths(name: str) -> list[Pair]:
    """Gale and Church's method as NLTK has it, with the ratio of the two languages' lengths."""
    from nltk.translate import gale_church

    documents, pairs = document_pairs(name), []
    sizes = [sum(len(line) for document in documents for line in document[side]) for side in (0, 1)]
    for first, second in documents:
        scaled = [max(1, round(len(line) * sizes[0] / sizes[1])) for line in second]
        beads: list[tuple[set[int], set[int]]] = []
        for i, j in gale_church.align_blocks([len(line) for line in first], scaled):
            if not beads or (i not in beads[-1][0] and j not in beads[-1][1]):
                beads.append((set(), set()))
            beads[-1][0].add(i)
            beads[-1][1].add(j)
        pairs += [joined(first, second, *bead) for bead in beads]
    return pairs


def joined(first: list[str], second: list[str], rows: Iterable[int], columns: Iterable[int]) -> Pair:
    return " ".join(first[row] for row in sorted(rows)), " ".join(
        second[column] for column in sorted(columns)
    )


def quality(_: Path) -> None:
    for name in GOLD_SETS:
        print(f"{name}: lengths alone {f1(gold(name), by_lengths(name)):.1f}")
        for label, flags in {"no model": [], "with LaBSE": ["--aligner", LABSE]}.items():
            run = measure(kintok(), "-q", "pairs", "--documents", *folders(name), "--lines", *flags)
            print(f"  kintok, {label}: F1 {f1(gold(name), parsed(run.output)):.1f} in {run.seconds:.1f} s")


def peer(_: Path) -> None:
    """Vecalign's search as the `sentalign` package has it, on LaBSE's sentence embeddings. Loading is not timed."""
    import torch
    from sentalign import sentalign
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(LABSE, device="cpu")
    started, pairs = time.perf_counter(), []
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        for first, second in document_pairs("textberg"):
            beads = sentalign(first, second, encoder=encoder, alignment_max_size=5).alignments
            pairs += [joined(first, second, bead.src_indices, bead.tgt_indices) for bead in beads]
    seconds = time.perf_counter() - started
    print(
        f"textberg: Vecalign with LaBSE, F1 {f1(gold('textberg'), filter(all, pairs)):.1f} in {seconds:.0f} s"
    )


def matching(scratch: Path) -> None:
    """The second folder's files swap their names at random, so that every name points to a wrong document."""
    for name in ("news-zu", "news-am"):
        first, second = folders(name)
        names = sorted(path.name for path in second.iterdir())
        true_names = dict(zip(random.Random(0).sample(names, len(names)), names, strict=True))
        (scratch / name).mkdir()
        for new, old in true_names.items():
            shutil.copy(second / old, scratch / name / new)
        run = measure(kintok(), "-q", "--json", "pairs", "--documents", first, scratch / name, "--lines")
        found = [json.loads(line) for line in run.output.split("\n") if line]
        matched = {tuple(Path(path).name for path in pair["documents"]) for pair in found}
        right = sum(true_names[new] == old for old, new in matched)
        score = f1(gold(name), [(pair["first"], pair["second"]) for pair in found])
        print(
            f"{name}: {right} of {len(names)} matched, {len(matched) - right} wrongly; F1 {score:.1f} in {run.seconds:.1f} s"
        )


def scale(scratch: Path) -> None:
    """A Bible as two files, each without 1% of its lines."""
    for stem, language, copies in [
        ("bible/bible", "fr", 1),
        ("bible/bible", "fr", 10),
        ("distant/bible-he", "he", 1),
    ]:
        sides = [lines_of(data_folder() / f"{stem}.{code}") * copies for code in ("en", language)]
        draw = random.Random(0)
        kept = [[draw.random() >= 0.01 for _ in side] for side in sides]
        paths = [scratch / "first.txt", scratch / "second.txt"]
        for path, side, keeps in zip(paths, sides, kept, strict=True):
            path.write_text(
                "".join(f"{line}\n" for line, keep in zip(side, keeps, strict=True) if keep), encoding="utf-8"
            )
        expected = [
            (first, second) for first, second, *keeps in zip(*sides, *kept, strict=True) if all(keeps)
        ]
        run = measure(kintok(), "-q", "pairs", "--documents", *paths, "--lines")
        score = f1(expected, parsed(run.output))
        print(
            f"{copies} Bible(s), en and {language}: F1 {score:.1f} in {run.seconds:.1f} s and {run.megabytes:.0f} MB"
        )


def adapt(scratch: Path) -> None:
    """Zulu search after `adapt`, from documents and from clean pairs."""
    tasks, speeches = data_folder() / "tasks", data_folder() / "documents" / "speeches-zu"
    for folder in folders("news-zu"):
        (scratch / folder.name).mkdir()
        for path in folder.iterdir():
            (scratch / folder.name / path.name).write_text(" ".join(lines_of(path)), encoding="utf-8")
    for language in ("en", "zu"):
        shutil.copy(tasks / language / "flores.txt", scratch / f"flores.{language}")
    pairs = ["--pairs", f"{tasks}/zu/pairs:en,zu"]
    runs: dict[str, list[object]] = {
        "the articles' gold pairs": [
            "--pairs",
            data_folder() / "documents/news-zu/gold.jsonl",
            "--languages",
            "en,zu",
        ],
        "the articles as running text": ["--documents", scratch / "en", scratch / "zu"],
        "the Zulu pairs": [*pairs],
        "those and the raw speeches": [*pairs, "--documents", speeches / "en", speeches / "zu"],
    }
    for label, flags in runs.items():
        measure(kintok(), "-q", "adapt", MINILM, *flags, "--no-eval", "--out", scratch / "model")
        run = measure(
            kintok(), "-q", "--json", "eval", "model", scratch / "model", "--pairs", f"{scratch}/flores:en,zu"
        )
        print(f"{label}: search {json.loads(run.output)['languages'][0]['accuracy']:.1f}")


if __name__ == "__main__":
    use_peers("nltk", "sentence-transformers", "sentalign")
    parts = {part.__name__: part for part in (quality, peer, matching, scale, adapt)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](Path(folder))
