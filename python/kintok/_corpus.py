"""Turning what a caller passes to `train` into a corpus."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._config import Documents, Source, to_json


@dataclass(frozen=True)
class InMemory:
    """Pairs or documents that are in no file, with their languages: two for pairs, and one for documents."""

    items: Iterable[Any]
    languages: str | Sequence[str]

    def _named(self, count: int) -> list[str]:
        names = [self.languages] if isinstance(self.languages, str) else list(self.languages)
        if len(names) != count:
            raise ValueError(f"pairs have two languages and documents one, but these have {names}")
        if isinstance(self.items, str | bytes):
            raise TypeError("InMemory takes an iterable of pairs or documents, not one string")
        return names


Pairs = (
    Iterable[Sequence[str | None] | Mapping[str, Any] | Source | InMemory | Documents]
    | Source
    | InMemory
    | Documents
)
Texts = Iterable[str | Source | os.PathLike[str] | InMemory] | Source | os.PathLike[str] | InMemory


def _as_pair(item: Any) -> tuple[tuple[str, str] | None, tuple[str, str]]:
    """Returns an item's languages, if it names them, and its two sides."""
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
        for named, pair in itertools.chain([first], pairs):
            if named != languages and named and named[::-1] == languages:
                pair = pair[::-1]
            elif named != languages and languages:
                raise ValueError(
                    f"the rows' fields change from {languages} to {named}; pass plain pairs, or one Source for each"
                )
            yield pair

    corpus.add_pairs(sides(), languages)


def _add_texts(corpus: _native.Corpus, documents: Iterator[Any]) -> None:
    first = next(documents)
    if isinstance(first, str) and os.path.isfile(first):
        raise ValueError(
            f"the text {first!r} names a file; pass Source({first!r}) to read it, or InMemory for a document"
        )
    corpus.add_texts(itertools.chain([first], documents), None)


def _add_pair_source(corpus: _native.Corpus, source: Source | InMemory) -> None:
    if isinstance(source, Source):
        corpus.add_source(to_json(source))
        return
    first, second = source._named(2)
    rows = (_in_order(item, (first, second)) for item in _rows(source.items))
    corpus.add_pairs(rows, (first, second))


def _in_order(item: Any, languages: tuple[str, str]) -> tuple[str, str]:
    named, pair = _as_pair(item)
    return pair[::-1] if named == languages[::-1] else pair


def _add_text_source(corpus: _native.Corpus, source: Source | os.PathLike[str] | InMemory) -> None:
    if isinstance(source, InMemory):
        corpus.add_texts(source.items, *source._named(1))
        return
    file = source if isinstance(source, Source) else Source(source)
    corpus.add_text_file(to_json(file))


def _rows(pairs: Any) -> Any:
    """Iterates over the rows of a pandas or polars table. Iterating over the table itself gives its
    columns.
    """
    if hasattr(pairs, "iter_rows"):
        return pairs.iter_rows(named=True)
    if not hasattr(pairs, "itertuples"):
        return pairs
    rows = pairs.astype(object).where(pairs.notna(), None).itertuples(index=False, name=None)
    names = list(pairs.columns)
    is_named = all(isinstance(name, str) for name in names)
    return (dict(zip(names, row, strict=True)) for row in rows) if is_named else rows


def read(
    pairs: Pairs, texts: Texts, progress: bool, resources: str = "{}", adapter: object = None
) -> _native.Corpus:
    """`resources`, as JSON, and the `adapter` of the caller's aligner help to align any `Documents`."""
    if isinstance(pairs, str | bytes | os.PathLike | Mapping):
        raise TypeError(
            f"pairs must be an iterable of (text, translation), not a {type(pairs).__name__}; for a file, pass Source(path)"
        )
    if isinstance(texts, str | bytes):
        raise TypeError(
            "text must be an iterable of documents, not one string; for a file, pass Source(path)"
        )
    corpus = _native.Corpus(progress)
    items: Iterable[Any] = [pairs] if isinstance(pairs, Source | InMemory | Documents) else _rows(pairs)
    documents = []
    for is_whole, run in itertools.groupby(
        items, lambda item: isinstance(item, Source | InMemory | Documents)
    ):
        if is_whole:
            for source in run:
                if isinstance(source, Documents):
                    documents.append(source)
                else:
                    _add_pair_source(corpus, source)
        else:
            _add_pairs(corpus, run)
    # The documents come last, so that all other pairs help to align them.
    for source in documents:
        corpus.add_documents(to_json(source), resources, adapter)
    items = [texts] if isinstance(texts, Source | os.PathLike | InMemory) else texts
    for is_whole, run in itertools.groupby(
        items, lambda item: isinstance(item, Source | os.PathLike | InMemory)
    ):
        if is_whole:
            for source in run:
                _add_text_source(corpus, source)
        else:
            _add_texts(corpus, run)
    return corpus
