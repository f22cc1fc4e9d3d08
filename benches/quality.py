"""How good the links, the groups, the lexicon and the pairs' scores are, with eflomal's links beside ours.

    python3 benches/quality.py [PART...]

The corpora are in $KINTOK_DATA. The parts are groups, links, models, trust, lexicon
and scores.
"""

from __future__ import annotations

import bisect
import json
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from common import ROOT, data_folder, kintok, lines_of, measure, use_peers

GOLD = ("enfr", "roen", "zhen")
MBERT, XLM_R = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LABSE = "sentence-transformers/LaBSE"
CORPORA = [
    ("bible/bible", "fr"), ("bible/bible", "de"), ("tatoeba/tatoeba", "fr"), ("distant/bible-he", "he"),
    ("distant/news-sw", "sw"), ("distant/news-yo", "yo"), ("distant/news-zu", "zu"), ("news/news", "de"),
]  # fmt: skip


def run(*arguments: object) -> str:
    return measure(kintok(), "-q", *arguments).output


def result(*arguments: object) -> Any:
    return json.loads(run(*arguments, "--json"))


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def pairs_of(prefix: Path, language: str) -> list[tuple[str, str]]:
    return list(zip(lines_of(Path(f"{prefix}.en")), lines_of(Path(f"{prefix}.{language}")), strict=True))


def groups(data: Path, scratch: Path) -> None:
    for prefix, language in CORPORA:
        dictionary, test = data / f"dictionaries/en-{language}.txt", data / f"{prefix}-test.en"
        against: list[object] = ["--dictionary", dictionary] if dictionary.exists() else []
        against += ["--pairs", f"{data / prefix}-test:en,{language}"] if test.exists() else []
        run("train", "--pairs", f"{data / prefix}:en,{language}", "--out", scratch / "default")
        run("regroup", scratch / "default", "--classic", "--out", scratch / "classic")
        for rule in ("default", "classic"):
            scores = result("eval", "groups", scratch / rule, *against)
            print(
                f"{prefix} {language}, {rule} rule: F1 {scores.get('f1')}, reach {scores.get('reach')}",
                flush=True,
            )


def eflomal_links(pairs: Path, scratch: Path, *flags: object) -> Path:
    """The links that its two directions share, which score best on the French gold."""
    forward, reverse = scratch / "forward", scratch / "reverse"
    measure("eflomal-align", "-i", pairs, "-f", forward, "-r", reverse, "--overwrite", *flags)
    both = zip(lines_of(forward), lines_of(reverse), strict=True)
    return write_lines(scratch / "links", (" ".join(set(a.split()) & set(b.split())) for a, b in both))


def as_gold(text: str) -> str:
    """In lower case and with punctuation split off, as the gold sentences are."""
    return " ".join(re.findall(r"\w+'?|[^\w\s]", text.lower().replace("’", "'")))


def links(data: Path, scratch: Path) -> None:
    for gold, more in [
        ("roen", []),
        ("zhen", []),
        ("enfr", ["ntrex/ntrex"]),
        ("enfr", ["bible/bible", "tatoeba/tatoeba"]),
    ]:
        added = [
            f"{as_gold(a)} ||| {as_gold(b)}" for prefix in more for a, b in pairs_of(data / prefix, "fr")
        ]
        pairs = write_lines(scratch / "pairs", lines_of(data / f"gold/{gold}.src-tgt") + added)
        score = ["eval", "alignment", "--gold", data / f"gold/{gold}.gold"]
        ours = result(*score, "--pairs", pairs)["aer"]
        stems = ["--source-prefix", 4, "--target-prefix", 4]
        theirs = [
            result(*score, "--links", eflomal_links(pairs, scratch, *flags))["aer"] for flags in ([], stems)
        ]
        print(f"{gold} with {more}: AER {ours}; eflomal on words and on stems {theirs}", flush=True)


def models(data: Path, _: Path) -> None:
    both = f"{LABSE},{XLM_R}"
    for model, precision in [*((model, "int8") for model in (MINILM, MBERT, LABSE, both)), (both, "f32")]:
        flags = ["--aligner", model, "--precision", precision]
        files = [
            ["--gold", data / f"gold/{gold}.gold", "--pairs", data / f"gold/{gold}.src-tgt"] for gold in GOLD
        ]
        rates = [result("eval", "alignment", *file_flags, *flags)["aer"] for file_flags in files]
        print(f"{model} in {precision}: AER {rates}", flush=True)


def trust(data: Path, scratch: Path) -> None:
    """Reach after training on 400 pairs, with external aligners that know the language and ones that do
    not.
    """
    plugin = scratch / "cognates.so"
    measure(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        "-I",
        ROOT / "plugins/include",
        ROOT / "plugins/c/cognates.c",
        "-o",
        plugin,
    )
    advisers: dict[str, list[object]] = {
        "none": [],
        "cognates": ["--plugin", plugin],
        "MiniLM": ["--aligner", MINILM, "--precision", "int8"],
        "mBERT": ["--aligner", MBERT, "--precision", "int8"],
    }
    for language in ("yo", "zu", "tw", "sw", "hi", "ar", "th"):
        prefix = data / f"tasks/{language}/pairs"
        pairs = pairs_of(prefix if prefix.parent.exists() else data / "ntrex/ntrex", language)
        few, test = (
            write_lines(scratch / name, map(json.dumps, rows))
            for name, rows in [("few", pairs[:400]), ("test", pairs[-1200:])]
        )
        reach = {}
        for name, flags in advisers.items():
            run("train", "--pairs", f"{few}:en,{language}", "--out", scratch / name, *flags)
            reach[name] = result("eval", "groups", scratch / name, "--pairs", f"{test}:en,{language}")[
                "reach"
            ]
        print(f"{language}: reach {reach}", flush=True)


def lexicon(data: Path, _: Path) -> None:
    listed = defaultdict(set)
    for source, target in map(str.split, lines_of(data / "dictionaries/en-fr.txt")):
        listed[source].add(target)
    words = Counter(
        word.strip(".,!?;:\"'()")
        for line in lines_of(data / "tatoeba/tatoeba.en")
        for word in line.lower().split()
    )
    commonest = [word for word, _ in words.most_common() if word in listed][:3000]
    rows = run("lexicon", "--pairs", f"{data}/tatoeba/tatoeba:en,fr", "--top", 1).splitlines()[1:]
    first = dict(row.split("\t")[:2] for row in rows)
    print(
        f"first translations that MUSE lists: {sum(first.get(word) in listed[word] for word in commonest) / 30:.1f}%"
    )


def area_under_curve(good: list[float], bad: list[float]) -> float:
    bad = sorted(bad)
    below = sum(bisect.bisect_left(bad, score) + bisect.bisect_right(bad, score) for score in good)
    return below / 2 / len(good) / len(bad)


def scores(data: Path, scratch: Path) -> None:
    """Corrupts a tenth of each corpus, and measures how well the pair scores detect that."""
    for language in ("sw", "zu", "yo"):
        pairs, draw = pairs_of(data / f"distant/news-{language}", language), random.Random(0)
        kinds = draw.choices(["real", "mismatched", "copied"], [90, 7, 3], k=len(pairs))
        targets = [
            {"real": b, "mismatched": draw.choice(pairs)[1], "copied": a}[kind]
            for (a, b), kind in zip(pairs, kinds, strict=True)
        ]
        mixed = write_lines(
            scratch / "mixed.jsonl", (json.dumps([a, b]) for (a, _), b in zip(pairs, targets, strict=True))
        )
        found = defaultdict(list)
        for kind, line in zip(kinds, run("align", "--json", "--pairs", mixed).split("\n")[:-1], strict=True):
            found[kind].append(json.loads(line)["score"])
        areas = {
            kind: round(area_under_curve(found["real"], found[kind]), 4) for kind in ("mismatched", "copied")
        }
        kept = {
            kind: f"{sum(score >= 0.5 for score in found_scores) / len(found_scores):.1%}"
            for kind, found_scores in found.items()
        }
        print(f"{language}: AUC {areas}; kept at 0.5: {kept}", flush=True)


if __name__ == "__main__":
    use_peers("eflomal", "onnxruntime")
    parts = {part.__name__: part for part in (groups, links, models, trust, lexicon, scores)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](data_folder(), Path(folder))
