"""`eval model` beside sentence-transformers, what `suggest` gains, and how well a glossary is obeyed.

usage: shipping.py [evaluation] [suggestions] [glossary]      (all by default)

The translator is simulated. Sentences get their translations from the pairs that were left out, and words from the
lexicon of all the pairs.
"""

from __future__ import annotations

import json
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import data_folder, kintok, lines_of, measure, use_peers

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SUGGESTED = 300
PEER = """
import sys
from sentence_transformers import SentenceTransformer
model = SentenceTransformer(sys.argv[1], device="cpu")
sides = (open(path, encoding="utf-8").read().splitlines() for path in sys.argv[2:])
english, zulu = (model.encode(side, normalize_embeddings=True) for side in sides)
print(100 * ((zulu @ english.T).argmax(1) == range(len(zulu))).mean())
"""


def run(*arguments: object) -> str:
    return measure(kintok(), "-q", *arguments).output


def write_pairs(path: Path, language: str, pairs: list[tuple[str, str]]) -> Path:
    path.write_text("".join(json.dumps({"en": source, language: target}) + "\n" for source, target in pairs))
    return path


def evaluation(scratch: Path) -> None:
    """kintok also runs the unadapted model, and the peer does not."""
    for language in ("en", "zu"):
        shutil.copy(data_folder() / "tasks" / language / "flores.txt", scratch / f"test.{language}")
    run("adapt", MINILM, "--pairs", data_folder() / "tasks/zu/pairs:en,zu", "--out", scratch / "model")
    ours = measure(
        kintok(), "-q", "--json", "eval", "model", scratch / "model", "--pairs", scratch / "test:en,zu"
    )
    theirs = measure(sys.executable, "-c", PEER, scratch / "model", scratch / "test.en", scratch / "test.zu")
    accuracy = json.loads(ours.output)["languages"][0]["accuracy"]
    print(f"kintok: {accuracy:.1f}% in {ours.seconds:.1f} s and {ours.megabytes:.0f} MB")
    print(
        f"sentence-transformers: {float(theirs.output):.1f}% in {theirs.seconds:.1f} s and {theirs.megabytes:.0f} MB"
    )


def translations(language: str) -> dict[str, str]:
    rows = run(
        "lexicon", "--pairs", data_folder() / f"tasks/{language}/pairs:en,{language}", "--top", 1
    ).splitlines()
    return {source: target for source, target, *_ in (row.split("\t") for row in rows[1:])}


def additions(
    scratch: Path, language: str, rest: list[tuple[str, str]], lexicon: dict[str, str]
) -> dict[str, list[object]]:
    """The flags that add each kind of translator's work to the model in `scratch`."""
    translated = {" ".join(source.split()): target for source, target in rest}
    (scratch / "pool.txt").write_text("\n".join(translated), encoding="utf-8")
    suggest = ["--json", "suggest", scratch / "start", "--text", data_folder() / "tasks/en/intents.jsonl"]
    sentences = json.loads(run(*suggest, "--sentences", SUGGESTED, "--from", scratch / "pool.txt"))[
        "sentences"
    ]
    words = [entry["word"] for entry in json.loads(run(*suggest, "--words", SUGGESTED))["words"]]
    # A glossary gives each target word one meaning, and the more useful word keeps it.
    meanings = {lexicon[word]: word for word in reversed(words) if word in lexicon}
    return {
        "nothing": [],
        "random sentences": [write_pairs(scratch / "random.jsonl", language, rest[:SUGGESTED])],
        "suggested sentences": [
            write_pairs(
                scratch / "suggested.jsonl", language, [(line, translated[line]) for line in sentences]
            )
        ],
        "suggested words": [
            "--glossary",
            write_pairs(
                scratch / "words.jsonl", language, [(word, target) for target, word in meanings.items()]
            ),
        ],
    }


def suggestions(scratch: Path) -> None:
    from task_scores import intent_accuracy

    for language, count in (("sw", 3000), ("yo", 2000)):
        tasks, lexicon = data_folder() / "tasks" / language, translations(language)
        pairs = list(zip(*(lines_of(tasks / f"pairs.{side}") for side in ("en", language)), strict=True))
        scores: dict[str, list[float]] = {}
        for seed in range(3):
            shuffled = random.Random(seed).sample(pairs, len(pairs))
            adapt = [
                "adapt",
                MINILM,
                "--no-eval",
                "--pairs",
                write_pairs(scratch / "start.jsonl", language, shuffled[:count]),
            ]
            run(*adapt, "--out", scratch / "start")
            for name, flags in additions(scratch, language, shuffled[count:], lexicon).items():
                run(*adapt, *flags, "--out", scratch / "model")
                scores.setdefault(name, []).append(intent_accuracy(tasks, str(scratch / "model"), MINILM))
        for name, values in scores.items():
            print(
                f"{language}, {name}: intents {statistics.mean(values):.1f}, at worst {min(values):.1f}",
                flush=True,
            )


def glossary(scratch: Path) -> None:
    from sentence_transformers import SentenceTransformer

    rows = [line.split("\t") for line in lines_of(data_folder() / "tasks/tw/words.tsv")]
    entries = list(
        {
            target.lower(): (source, target) for source, target, *_ in random.Random(0).sample(rows, 500)
        }.values()
    )
    flags = ["--glossary", write_pairs(scratch / "words.jsonl", "tw", entries), "--out", scratch / "model"]
    report = json.loads(
        run("--json", "adapt", MINILM, "--pairs", data_folder() / "tasks/tw/pairs:en,tw", *flags)
    )
    named = {entry["entry"] for entry in report["unobeyed"]}
    sources, targets = zip(*(entry for entry in entries if entry[1] not in named), strict=True)
    model = SentenceTransformer(str(scratch / "model"))
    cosines = model.similarity_pairwise(
        model.encode(list(targets)), SentenceTransformer(MINILM).encode(list(sources))
    )
    print(f"{len(named)} of {len(entries)} entries are named as not obeyed")
    print(
        f"the others: mean cosine {cosines.mean():.2f}, lowest {cosines.min():.2f} ({targets[cosines.argmin()]})"
    )


if __name__ == "__main__":
    use_peers("sentence-transformers")
    parts = {part.__name__: part for part in (evaluation, suggestions, glossary)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](Path(folder))
