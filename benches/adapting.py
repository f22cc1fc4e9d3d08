"""What `kintok adapt` gains on real tasks, beside the plain ways to do without it.

    python3 benches/adapting.py TASKS SCORER vectors|names|reading [--steps N] [--ways WAY...]

TASKS has a folder for each language, with `pairs.en`, `pairs.LANGUAGE` and the tasks that docs/benchmarks.md
credits. SCORER is the program that scores a model on such a folder, and prints JSON.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import itertools
import json
import random
import re
import runpy
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from common import ROOT, kintok, lines_of, measure, use_peers

MODELS = {
    "vectors": "sentence-transformers/all-MiniLM-L6-v2",
    "names": "dslim/bert-base-NER",
    "reading": "HuggingFaceTB/SmolLM2-135M",
}
WAYS = {
    "vectors": ("untouched", "word_by_word", "spelling", "shuffled", "trans_tokenization", "kintok"),
    "names": ("untouched", "kintok"),
    "reading": ("untouched", "text_alone", "kintok"),
}
SENTENCES_FOR_BITS = 60
# For each new token, the old tokens whose mean is its row, with their weights.
Mixes = dict[int, Counter[int]]


def spelling_mixes(folder: Path) -> Mixes:
    added = json.loads((folder / "new-tokens.json").read_bytes())["tokens"]
    return {token["id"]: Counter(token["pieces"]) for token in added if token["pieces"]}


def set_rows(folder: Path, original: str, mixes: Mixes) -> None:
    """Gives the adapted model in `folder` the original's rows for old tokens, and `mixes` for new ones."""
    import torch
    import transformers
    from safetensors.torch import load_file

    old = transformers.AutoModel.from_pretrained(original).get_input_embeddings().weight.detach()
    path = folder / "model.safetensors"
    name, table = next(own for own in load_file(path).items() if own[0].endswith("word_embeddings.weight"))
    table = table.clone()
    table[: len(old)] = old
    for token, mix in mixes.items():
        weights = torch.tensor(list(mix.values()), dtype=old.dtype)
        table[token] = weights @ old[list(mix)] / weights.sum()
    # In place, since a draft's tables are found by their offsets.
    with path.open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        file.seek(header[name]["data_offsets"][0], io.SEEK_CUR)
        file.write(table.numpy().tobytes())


def bits_per_byte(model: str | Path, sentences: list[str]) -> float:
    import transformers
    from kintok.torch._adapt.reader import Reader
    from kintok.torch._adapt.text import Encoder

    loaded = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    encoder = Encoder(tokenizer, False, loaded.config.max_position_embeddings)
    return Reader(loaded).bits_per_byte(encoder, sentences)


class Contest:
    """Each way returns its scores for one language."""

    def __init__(self, flags: argparse.Namespace, language: str, scratch: Path) -> None:
        self.flags, self.language, self.scratch = flags, language, scratch
        self.model = flags.model or MODELS[flags.task]
        self.tasks, self.out = flags.tasks / language, scratch / "model"
        self.scored = flags.tasks / (flags.score_on or language)
        self.english, self.own = (lines_of(self.tasks / f"pairs.{side}") for side in ("en", language))

    def score(self, model: str | Path, tasks: Path | None = None) -> dict[str, float]:
        # In this process, which saves importing torch each time.
        arguments = ["", self.flags.task, str(tasks or self.scored), str(model), self.model]
        with mock.patch("sys.argv", arguments), contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(str(self.flags.scorer))
        scores = json.loads(printed.getvalue())
        if self.flags.task == "reading":
            scores["bits"] = bits_per_byte(model, lines_of(self.scored / "flores.txt")[:SENTENCES_FOR_BITS])
        return scores

    def adapt(self, english: list[str], steps: int) -> float:
        from kintok import InMemory, adapt

        started = time.perf_counter()
        pairs = InMemory(list(zip(english, self.own, strict=True)), ("en", self.language))
        word_lists = list(self.tasks.glob("words.tsv")) if self.flags.dictionary else []
        adapt(self.model, pairs, self.out, steps=steps, dictionary=word_lists, progress=False)
        return time.perf_counter() - started

    def untouched(self) -> dict[str, float]:
        return self.score(self.model)

    def kintok(self) -> dict[str, float]:
        seconds = self.adapt(self.english, self.flags.steps)
        return {**self.score(self.out), "seconds": seconds}

    def text_alone(self) -> dict[str, float]:
        """Without the translations, the rows start from their spelling."""
        from kintok import Source, adapt

        text = Source(self.tasks / f"pairs.{self.language}", format="text")
        adapt(self.model, out=self.out, text=text, progress=False)
        return self.score(self.out)

    def shuffled(self) -> dict[str, float]:
        """Each sentence is paired with another's translation, so that the links mean nothing."""
        self.adapt(random.Random(0).sample(self.english, len(self.english)), 0)
        return self.score(self.out)

    def spelling(self) -> dict[str, float]:
        """kintok's tokens and training, from rows that are the mean of their old pieces."""
        from kintok.torch._adapt import job
        from kintok.torch._adapt.imitate import imitate

        def from_spelling(task: dict[str, Any], watch: Any) -> Any:
            set_rows(Path(task["draft"]), self.model, spelling_mixes(Path(task["draft"])))
            return imitate(task, watch)

        with mock.patch.object(job, "imitate", from_spelling):
            self.adapt(self.english, self.flags.steps)
        if not self.flags.steps:
            set_rows(self.out, self.model, spelling_mixes(self.out))
        return self.score(self.out)

    def lexicon(self, *flags: object) -> list[list[str]]:
        pairs = f"{self.tasks}/pairs:{self.language},en"
        printed = measure(
            kintok(), "lexicon", "-q", "--pairs", pairs, "--min-links", 1, "--min-confidence", 0, *flags
        ).output
        return [line.split("\t") for line in printed.splitlines()[1:]]

    def trans_tokenization(self) -> dict[str, float]:
        """Remy et al. (2024): whole words are linked, and their counts are spread over their tokens, half from each
        to each and half in order. The tokens and the word links are kintok's."""
        import transformers

        self.adapt(self.english, 0)
        new, old = (transformers.AutoTokenizer.from_pretrained(own) for own in (self.out, self.model))
        linked: Mixes = defaultdict(Counter)
        for word, translation, count, *_ in self.lexicon():
            ours = new.encode(word, add_special_tokens=False)
            theirs = old.encode(translation, add_special_tokens=False)
            for at, token in enumerate(ours):
                for other, source in enumerate(theirs):
                    start = max(at * len(theirs), other * len(ours))
                    end = min((at + 1) * len(theirs), (other + 1) * len(ours))
                    linked[token][source] += (
                        int(count) * (1 + max(0, end - start)) * 1000 // (len(ours) * len(theirs))
                    )
        spelled = spelling_mixes(self.out)
        set_rows(self.out, self.model, {token: +linked[token] or mix for token, mix in spelled.items()})
        return self.score(self.out)

    def word_by_word(self) -> dict[str, float]:
        """The untouched model reads the tasks with each word replaced by its commonest translation."""
        best = {word: translation for word, translation, *_ in self.lexicon("--top", 1)}

        def translate(text: str) -> str:
            return re.sub(r"[\w\u0300-\u036f'-]+", lambda word: best.get(word[0].lower(), word[0]), text)

        folder = self.scratch / self.language
        folder.mkdir()
        (self.scratch / "en").symlink_to((self.flags.tasks / "en").resolve())
        files = {"flores.txt": [translate(line) for line in lines_of(self.tasks / "flores.txt")]}
        for name in ("topics.jsonl", "intents.jsonl"):
            rows = map(json.loads, lines_of(self.tasks / name))
            files[name] = [json.dumps({**row, "text": translate(row["text"])}) for row in rows]
        for name, lines in files.items():
            (folder / name).write_text("\n".join(lines), encoding="utf-8")
        return self.score(self.model, folder)


def report(way: str, language: str, scores: dict[str, float]) -> None:
    print(f"{way:20}{language:6}", *(f"{name} {value:.2f}" for name, value in scores.items()), flush=True)


def main(flags: argparse.Namespace) -> None:
    for way in flags.ways or WAYS[flags.task]:
        results = []
        for language in flags.languages:
            with tempfile.TemporaryDirectory() as scratch:
                run: Callable[[], dict[str, float]] = getattr(Contest(flags, language, Path(scratch)), way)
                results.append(run())
            report(way, language, results[-1])
        report(way, "mean", {name: sum(own[name] for own in results) / len(results) for name in results[0]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("task", choices=MODELS)
    parser.add_argument("--model", help="another model, such as sentence-transformers/LaBSE")
    parser.add_argument("--languages", nargs="+", default=["sw", "zu", "yo", "tw"])
    parser.add_argument("--score-on", help="another language, to see what adapting costs it")
    parser.add_argument("--ways", nargs="+", choices=sorted({*itertools.chain(*WAYS.values())}))
    parser.add_argument("--dictionary", action="store_true", help="also learn from a language's words.tsv")
    parser.add_argument("--steps", type=int, default=0)
    arguments = parser.parse_args()
    use_peers(f"{ROOT}[torch]", "sentence-transformers")
    main(arguments)
