"""Scores a model on a target language's tasks. Every label that is learned from is English."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import transformers
from common import lines_of
from torch import Tensor

Scores = dict[str, float]
ENTITY_TYPES = {"PER", "ORG", "LOC"}
# The strength of the logistic regression's L2 penalty, and its number of L-BFGS iterations.
L2, ITERATIONS = 0.05, 60
# The slower tasks use every nth example.
NAMES_STRIDE, READING_STRIDE = 4, 3


def labelled(path: Path) -> tuple[list[str], list[str]]:
    rows = [json.loads(line) for line in lines_of(path)]
    return [row["text"] for row in rows], [row["label"] for row in rows]


def percent_equal(predicted: Sequence[object], gold: Sequence[object]) -> float:
    return 100 * sum(left == right for left, right in zip(predicted, gold, strict=True)) / len(gold)


def embedder(model: str) -> Callable[[list[str]], Tensor]:
    from sentence_transformers import SentenceTransformer

    loaded = SentenceTransformer(model, device="cpu")
    return lambda texts: loaded.encode(texts, normalize_embeddings=True, convert_to_tensor=True).clone()


def linear_probe(train: Tensor, labels: list[str], test: Tensor) -> list[str]:
    """Fits multinomial logistic regression on centred `train` embeddings, and predicts a label for each of `test`."""
    classes = sorted(set(labels))
    gold, mean = torch.tensor([classes.index(label) for label in labels]), train.mean(0)
    matrix = torch.zeros(train.shape[1], len(classes), requires_grad=True)
    solver = torch.optim.LBFGS([matrix], max_iter=ITERATIONS)

    def objective() -> Tensor:
        solver.zero_grad()
        log_probabilities = ((train - mean) @ matrix).log_softmax(1)
        value = L2 * matrix.square().sum() - log_probabilities[range(len(gold)), gold].sum()
        value.backward()
        return value

    solver.step(objective)
    return [classes[index] for index in ((test - mean) @ matrix).argmax(1).tolist()]


@functools.cache
def english_embeddings(english: Path, original: str) -> dict[str, Tensor]:
    """The original model's embeddings, as an index or a classifier that exists already would have them."""
    embed = embedder(original)
    tasks = {task: embed(labelled(english / f"{task}.jsonl")[0]) for task in ("topics", "intents")}
    return {"search": embed(lines_of(english / "flores.txt")), **tasks}


def intent_accuracy(folder: Path, model: str, original: str) -> float:
    english = (folder.parent / "en").resolve()
    texts, labels = labelled(folder / "intents.jsonl")
    train = english_embeddings(english, original)["intents"]
    return percent_equal(
        linear_probe(train, labelled(english / "intents.jsonl")[1], embedder(model)(texts)), labels
    )


def vectors(folder: Path, model: str, original: str) -> Scores:
    """Top-1 retrieval of each FLORES sentence's English translation, and linear probes for topics and intents."""
    english = (folder.parent / "en").resolve()
    embed, index = embedder(model), english_embeddings(english, original)
    nearest = (embed(lines_of(folder / "flores.txt")) @ index["search"].T).argmax(1).tolist()
    scores = {"search": percent_equal(nearest, range(len(nearest)))}

    # The topics are parallel, so two-fold cross-validation keeps a sentence's translation out of its probe.
    texts, labels = labelled(folder / "topics.jsonl")
    embedded, first, second = embed(texts), slice(len(texts) // 2), slice(len(texts) // 2, None)
    predicted = [
        label
        for test, train in ((first, second), (second, first))
        for label in linear_probe(index["topics"][train], labels[train], embedded[test])
    ]
    scores["topics"] = percent_equal(predicted, labels)

    if (folder / "intents.jsonl").exists():
        scores["intents"] = intent_accuracy(folder, model, original)
    return scores


def entities(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    """The type, first word and last word of each entity in a sentence's BIO tags."""
    found: list[tuple[str, int, int]] = []
    for position, tag in enumerate(tags):
        if found and found[-1][2] == position - 1 and tag == f"I-{found[-1][0]}":
            found[-1] = (*found[-1][:2], position)
        elif tag[2:] in ENTITY_TYPES:
            found.append((tag[2:], position, position))
    return set(found)


def tagger(model: str) -> Callable[[list[str]], list[str]]:
    """A function that tags each word with the prediction for its first token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    loaded = transformers.AutoModelForTokenClassification.from_pretrained(model)

    @torch.no_grad()
    def tag(words: list[str]) -> list[str]:
        inputs = tokenizer(words, is_split_into_words=True, truncation=True, return_tensors="pt")
        best = loaded(**inputs).logits[0].argmax(1).tolist()
        spans = [inputs.word_to_tokens(word) for word in range(len(words))]
        return [loaded.config.id2label[best[span.start]] if span else "O" for span in spans]

    return tag


def names(folder: Path, model: str, _original: str) -> Scores:
    """Entity-level F1 for persons, organisations and places."""
    tag, correct, total = tagger(model), 0, 0
    for sentence in (
        (folder / "names.conll").read_text(encoding="utf-8").strip().split("\n\n")[::NAMES_STRIDE]
    ):
        rows = [row.rsplit(" ", 1) for row in sentence.strip().split("\n")]
        predicted, gold = entities(tag([word for word, _ in rows])), entities([label for _, label in rows])
        correct += len(predicted & gold)
        total += len(predicted) + len(gold)
    return {"names": 200 * correct / total}


@torch.no_grad()
def reading(folder: Path, model: str, _original: str) -> Scores:
    """Zero-shot topic classification by a causal model, calibrated by each topic's mean log-probability."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    texts, labels = (column[::READING_STRIDE] for column in labelled(folder / "topics.jsonl"))
    topics = sorted(set(labels))
    answers = [
        tokenizer(f" {topic.partition('/')[0]}", add_special_tokens=False).input_ids[0] for topic in topics
    ]
    prompts = (tokenizer(f"Text: {text}\nThe topic of this text is", return_tensors="pt") for text in texts)
    scores = torch.stack(
        [loaded(**prompt, logits_to_keep=1).logits[0, -1, answers] for prompt in prompts]
    ).log_softmax(1)
    predicted = [topics[index] for index in (scores - scores.mean(0)).argmax(1).tolist()]
    return {"reading": percent_equal(predicted, labels)}


SCORERS = {"vectors": vectors, "names": names, "reading": reading}
