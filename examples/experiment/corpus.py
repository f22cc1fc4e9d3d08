"""Much English and little of another language, and what kintok learns from their few pairs."""

from __future__ import annotations

import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import kintok
from kintok import GroupedTokenizer, InMemory, TokenizerConfig, Translation


class Language(NamedTuple):
    name: str
    pairs: str
    """The prefix of the parallel files, under the data folder."""
    dictionary: Path
    sentence: str
    """How it says "{name} saw the {noun}"."""
    stop: str = "."


LANGUAGES = {
    "fr": Language("French", "bible/bible", Path("dictionaries/en-fr.txt"), "{name} vit le {noun}"),
    "he": Language(
        "Hebrew", "distant/bible-he", Path("dictionaries/en-he.txt"), "{name} ראה {noun}", "\u05c3"
    ),
    # MUSE has no Swahili. This list is model-written, without a look at kintok's links.
    "sw": Language(
        "Swahili",
        "distant/news-sw",
        Path(__file__).resolve().with_name("nouns-en-sw.txt"),
        "{name} aliona {noun}",
    ),
}
MOST_HELD_OUT = 1000
TRANSLATED_SHARE = 0.1


@dataclass
class Corpus:
    code: str
    english: list[str]
    small: list[str]
    held_out: dict[str, list[str]]
    tokenizer: GroupedTokenizer
    lexicon: list[Translation]


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def load(data: Path, code: str, vocabulary: int, english_lines: int) -> Corpus:
    """The tokenizer and the lexicon see only the pairs whose two sides the model reads."""
    prefix = data / LANGUAGES[code].pairs
    pairs = list(zip(_lines(Path(f"{prefix}.en")), _lines(Path(f"{prefix}.{code}")), strict=True))
    # A repeated sentence could be both trained on and held out.
    pairs = list({pair[0]: pair for pair in pairs if all(pair)}.values())
    random.Random(0).shuffle(pairs)
    held = min(len(pairs) // 10, english_lines // 10, MOST_HELD_OUT)
    held_out, pairs = pairs[:held], pairs[held : held + english_lines]
    translated = pairs[: int(len(pairs) * TRANSLATED_SHARE)]
    english = [text for text, _ in pairs]
    tokenizer = GroupedTokenizer.train(
        InMemory(translated, ("en", code)),
        TokenizerConfig(vocabulary, balance=0, pretokenizer="multilingual"),
        text=InMemory(english[len(translated) :], "en"),
        progress=False,
    )
    return Corpus(
        code,
        english,
        small=[text for _, text in translated],
        held_out={"en": [text for text, _ in held_out], code: [text for _, text in held_out]},
        tokenizer=tokenizer,
        lexicon=kintok.lexicon(translated),
    )
