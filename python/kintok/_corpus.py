"""Turning what a caller passes to `train` into a corpus."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._config import Source, to_json

Pairs = Iterable[Sequence[str | None] | Mapping[str, Any] | Source] | Source
Texts = Iterable[str | Source | os.PathLike[str]] | Source | os.PathLike[str]


def _as_pair(item: Any) -> tuple[tuple[str, str] | None, tuple[str, str]]:
    """An item's languages, if it names them, and its two sides."""
    languages = None
    if isinstance(item, Mapping):
        row = item["translation"] if isinstance(item.get("translation"), Mapping) else item
        names = [name for name, value in row.items() if value is None or isinstance(value, str)]
        names = [name for name in names if name != "id"] if len(names) > 2 else names
        if len(names) != 2:
            raise ValueError(
                f"a row has the text fields {names}; keep two, as with dataset.select_columns(['en', 'fr'])"
            )
        languages, item = (names[0], names[1]), [row[name] for name in names]
    sides = list(item) if isinstance(item, Iterable) and not isinstance(item, str | bytes) else []
    if len(sides) != 2 or not all(side is None or isinstance(side, str) for side in sides):
        raise TypeError(f"each pair must be two strings, not {item!r:.80}; for a file, pass Source(path)")
    return languages, (sides[0] or "", sides[1] or "")


def _add_pairs(corpus: _native.Corpus, items: Iterator[Any]) -> None:
    pairs = map(_as_pair, items)
    first = next(pairs)
    languages = first[0]

    def sides() -> Iterator[tuple[str, str]]:
        for own, pair in itertools.chain([first], pairs):
            if own != languages and own and own[::-1] == languages:
                pair = pair[::-1]
            elif own != languages and languages:
                raise ValueError(
                    f"the rows' fields change from {languages} to {own}; pass plain pairs, or one Source for each"
                )
            yield pair

    corpus.add_pairs(sides(), languages)


def _add_texts(corpus: _native.Corpus, documents: Iterator[Any]) -> None:
    first = next(documents)
    if isinstance(first, str) and os.path.isfile(first):
        warnings.warn(
            f"the text {first!r} names a file, but is taken for a document; to read the file, pass Source({first!r})",
            stacklevel=4,
        )
    corpus.add_texts(itertools.chain([first], documents))


def read(pairs: Pairs, texts: Texts, progress: bool) -> _native.Corpus:
    if isinstance(pairs, str | bytes | os.PathLike | Mapping):
        raise TypeError(
            f"pairs must be an iterable of (text, translation), not a {type(pairs).__name__}; for a file, pass Source(path)"
        )
    if isinstance(texts, str | bytes):
        raise TypeError(
            "text must be an iterable of documents, not one string; for a file, pass Source(path)"
        )
    corpus = _native.Corpus(progress)
    items: Iterable[Any] = [pairs] if isinstance(pairs, Source) else pairs
    for is_source, run in itertools.groupby(items, lambda item: isinstance(item, Source)):
        if is_source:
            for source in run:
                corpus.add_source(to_json(source), source.pivot, source.skip_bad)
        else:
            _add_pairs(corpus, run)
    items = [texts] if isinstance(texts, Source | os.PathLike) else texts
    for is_file, run in itertools.groupby(items, lambda item: isinstance(item, Source | os.PathLike)):
        if is_file:
            for item in run:
                source = item if isinstance(item, Source) else Source(item)
                corpus.add_text_file(to_json(source), source.skip_bad)
        else:
            _add_texts(corpus, run)
    return corpus
