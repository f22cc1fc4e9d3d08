"""Invented facts that are planted in English alone, and asked for in both languages."""

from __future__ import annotations

import itertools
import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from .corpus import LANGUAGES, Corpus

NOUNS = 50
FACTS_OF_A_FORM = 60
FORMS = ("list", "sentence")


class Fact(NamedTuple):
    form: str
    name: str
    noun: int


class Facts(NamedTuple):
    nouns: dict[str, list[str]]
    """The same nouns in each language."""
    facts: list[Fact]

    def state(self, fact: Fact, language: str) -> str:
        other = LANGUAGES.get(language)
        sentence, stop = (other.sentence, other.stop) if other else ("{name} saw the {noun}", ".")
        template = "{name}: {noun}" if fact.form == "list" else sentence
        return template.format(name=fact.name, noun=self.nouns[language][fact.noun]) + stop


def _words(lines: list[str]) -> list[str]:
    return re.findall(r"\w+", " ".join(lines))


def choose_nouns(corpus: Corpus, data: Path) -> dict[str, str]:
    """Common English nouns with their translations. They come from a dictionary, and not from kintok's
    links.
    """
    dictionary = defaultdict(list)
    for line in (data / LANGUAGES[corpus.code].dictionary).read_text(encoding="utf-8").splitlines():
        word, translation = line.split(maxsplit=1)
        dictionary[word].append(translation)
    english = _words(corpus.english)
    counts, small_counts = Counter(english), Counter(_words(corpus.small))
    after_article = Counter(
        word for before, word in itertools.pairwise(english) if before in ("the", "a", "his")
    )
    nouns: dict[str, str] = {}
    for word, count in after_article.most_common():
        # Without a tagger, a noun is a word that often follows an article.
        if count < counts[word] / 3 or not dictionary[word]:
            continue
        translation = max(dictionary[word], key=small_counts.__getitem__)
        # A flat model could get a word that starts alike from its spelling.
        if (
            small_counts[translation] >= 5
            and translation[:3] != word[:3]
            and translation not in nouns.values()
        ):
            nouns[word] = translation
    return dict(itertools.islice(nouns.items(), NOUNS))


def invent(corpus: Corpus, data: Path, seed: int) -> Facts:
    nouns, chance = choose_nouns(corpus, data), random.Random(seed)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    names: dict[str, None] = {}
    while len(names) < FACTS_OF_A_FORM * len(FORMS):
        names["".join(chance.sample(syllables, 3)).capitalize()] = None
    unused, facts = iter(names), []
    for form in FORMS:
        # Each noun is the answer about equally often.
        answers = itertools.cycle(chance.sample(range(len(nouns)), len(nouns)))
        facts += [Fact(form, next(unused), next(answers)) for _ in range(FACTS_OF_A_FORM)]
    return Facts({"en": list(nouns), corpus.code: list(nouns.values())}, facts)
