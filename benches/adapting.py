"""What `kintok adapt` gains on real tasks, beside the baselines.

    python3 benches/adapting.py vectors|names|reading [--steps N] [--methods METHOD...]

The pairs and the tasks are in $KINTOK_DATA/tasks, where fetch_tasks.py puts them.
"""

from __future__ import annotations

import argparse
import itertools
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from common import ROOT, data_folder, kintok, lines_of, measure, use_peers

MODELS = {
    "vectors": "sentence-transformers/all-MiniLM-L6-v2",
    "names": "dslim/bert-base-NER",
    "reading": "HuggingFaceTB/SmolLM2-135M",
}
METHODS = {
    "vectors": ("untouched", "word_by_word", "subword_mean", "trans_tokenization", "keep_split", "kintok"),
    "names": ("untouched", "kintok"),
    "reading": ("untouched", "text_alone", "kintok"),
}
SENTENCES_FOR_BITS = 60
# For each new token, the weights of the source tokens whose mean is its embedding.
SourceWeights = dict[int, Counter[int]]


def tasks_folder() -> Path:
    return data_folder() / "tasks"


def subword_weights(folder: Path) -> SourceWeights:
    added = json.loads((folder / "new-tokens.json").read_bytes())["tokens"]
    return {token["id"]: Counter(token["pieces"]) for token in added if token["pieces"]}


def set_embeddings(folder: Path, original: str, weights: SourceWeights) -> None:
    """Gives the adapted model in `folder` the original's embeddings, and weighted means of them for new tokens."""
    import torch
    import transformers
    from safetensors.torch import load_file, save_file

    source = transformers.AutoModel.from_pretrained(original).get_input_embeddings().weight.detach()
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    matrix = next(tensor for name, tensor in tensors.items() if name.endswith("word_embeddings.weight"))
    matrix[: len(source)] = source
    for token, counts in weights.items():
        shares = torch.tensor(list(counts.values()), dtype=source.dtype)
        matrix[token] = shares @ source[list(counts)] / shares.sum()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def bits_per_byte(model: str | Path, sentences: list[str]) -> float:
    import transformers
    from kintok.torch._adapt.language_model import FrozenLanguageModel
    from kintok.torch._adapt.text import Batcher

    loaded = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    batcher = Batcher(tokenizer, False, loaded.config.max_position_embeddings)
    return FrozenLanguageModel(loaded).bits_per_byte(batcher, sentences)


class Comparison:
    """Each way returns its scores for one language."""

    def __init__(self, flags: argparse.Namespace, language: str, scratch: Path) -> None:
        self.flags, self.language, self.scratch = flags, language, scratch
        self.model = flags.model or MODELS[flags.task]
        self.tasks, self.out = tasks_folder() / language, scratch / "model"
        self.scored = tasks_folder() / (flags.score_on or language)
        self.english, self.target = (lines_of(self.tasks / f"pairs.{side}") for side in ("en", language))

    def score(self, model: str | Path, tasks: Path | None = None) -> dict[str, float]:
        from task_scores import SCORERS

        scores = SCORERS[self.flags.task](tasks or self.scored, str(model), self.model)
        if self.flags.task == "reading":
            scores["bits"] = bits_per_byte(model, lines_of(self.scored / "flores.txt")[:SENTENCES_FOR_BITS])
        return scores

    def adapt(self, steps: int = 0, keep_split: bool = False) -> float:
        from kintok import InMemory, Source, adapt

        started = time.perf_counter()
        pairs: list[InMemory | Source] = [
            InMemory(list(zip(self.english, self.target, strict=True)), ("en", self.language)),
            *map(Source, self.flags.also),
        ]
        word_lists = list(self.tasks.glob("words.tsv")) if self.flags.dictionary else []
        adapt(
            self.model,
            pairs,
            self.out,
            steps=steps,
            keep_split=keep_split,
            dictionary=word_lists,
            progress=False,
        )
        return time.perf_counter() - started

    def untouched(self) -> dict[str, float]:
        return self.score(self.model)

    def kintok(self) -> dict[str, float]:
        seconds = self.adapt(self.flags.steps)
        return {**self.score(self.out), "seconds": seconds}

    def text_alone(self) -> dict[str, float]:
        """Without the translations, the embeddings start as the mean of their pieces."""
        from kintok import Source, adapt

        text = Source(self.tasks / f"pairs.{self.language}", format="text")
        adapt(self.model, out=self.out, text=text, progress=False)
        return self.score(self.out)

    def keep_split(self) -> dict[str, float]:
        """One vocabulary for both languages, without the gate."""
        self.adapt(keep_split=True)
        return self.score(self.out)

    def subword_mean(self) -> dict[str, float]:
        """kintok's tokens, each initialised as the mean of the source tokens that spell it."""
        self.adapt(keep_split=True)
        set_embeddings(self.out, self.model, subword_weights(self.out))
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

        self.adapt(keep_split=True)
        new, old = (transformers.AutoTokenizer.from_pretrained(name) for name in (self.out, self.model))
        linked: SourceWeights = defaultdict(Counter)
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
        spelled = subword_weights(self.out)
        set_embeddings(
            self.out, self.model, {token: +linked[token] or pieces for token, pieces in spelled.items()}
        )
        return self.score(self.out)

    def word_by_word(self) -> dict[str, float]:
        """The untouched model reads the tasks with each word replaced by its commonest translation."""
        best = {word: translation for word, translation, *_ in self.lexicon("--top", 1)}

        def translate(text: str) -> str:
            return re.sub(r"[\w\u0300-\u036f'-]+", lambda word: best.get(word[0].lower(), word[0]), text)

        folder = self.scratch / self.language
        folder.mkdir()
        (self.scratch / "en").symlink_to((tasks_folder() / "en").resolve())
        files = {"flores.txt": [translate(line) for line in lines_of(self.tasks / "flores.txt")]}
        for name in ("topics.jsonl", "intents.jsonl"):
            rows = map(json.loads, lines_of(self.tasks / name))
            files[name] = [json.dumps({**row, "text": translate(row["text"])}) for row in rows]
        for name, lines in files.items():
            (folder / name).write_text("\n".join(lines), encoding="utf-8")
        return self.score(self.model, folder)


def report(method: str, language: str, scores: dict[str, float]) -> None:
    print(f"{method:20}{language:6}", *(f"{name} {value:.2f}" for name, value in scores.items()), flush=True)


def main(flags: argparse.Namespace) -> None:
    for method in flags.methods or METHODS[flags.task]:
        results = []
        for language in flags.languages:
            with tempfile.TemporaryDirectory() as scratch:
                run: Callable[[], dict[str, float]] = getattr(
                    Comparison(flags, language, Path(scratch)), method
                )
                results.append(run())
            report(method, language, results[-1])
        report(
            method,
            "mean",
            {name: sum(scores[name] for scores in results) / len(results) for name in results[0]},
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=MODELS)
    parser.add_argument("--model", help="another model, such as sentence-transformers/LaBSE")
    parser.add_argument("--languages", nargs="+", default=["sw", "zu", "yo", "tw"])
    parser.add_argument("--score-on", help="another language, to see what adapting costs it")
    parser.add_argument("--methods", nargs="+", choices=sorted({*itertools.chain(*METHODS.values())}))
    parser.add_argument("--dictionary", action="store_true", help="also learn from a language's words.tsv")
    parser.add_argument(
        "--also", nargs="+", default=[], help="files of pairs in further languages for the same run"
    )
    parser.add_argument("--steps", type=int, default=0)
    arguments = parser.parse_args()
    use_peers(f"{ROOT}[torch]", "sentence-transformers")
    main(arguments)
