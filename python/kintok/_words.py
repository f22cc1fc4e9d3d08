"""Word links, and a lexicon from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, overload

from . import _corpus, _native
from ._aligner import Aligner, Linker, resolve_aligner
from ._config import AlignerConfig, PathLike, to_json


class Link(NamedTuple):
    """A word of the first sentence and one of the second, counted from 0."""

    first: int
    second: int
    confidence: float


class Span(NamedTuple):
    """The words from `start` up to `end`, counted from 0, and their label."""

    start: int
    end: int
    label: Any


class Projection(NamedTuple):
    """The projected spans, and the spans of the first sentence that have no confident link."""

    spans: list[Span]
    lost: list[Span]


class Alignment(NamedTuple):
    """One pair: each side's words and their characters, the links, and a score from 0 to 1."""

    words: list[list[str]]
    offsets: list[list[tuple[int, int]]]
    links: list[Link]
    score: float

    def pharaoh(self) -> str:
        """The links as `kintok align` prints them."""
        return " ".join(f"{link.first}-{link.second}" for link in self.links)

    def project(self, spans: Iterable[tuple[int, int, Any]]) -> Projection:
        """Projects labelled spans of the first sentence onto the second, contiguous and without overlaps."""
        given = [Span(*span) for span in spans]
        if any(min(span.start, span.end) < 0 for span in given):
            raise IndexError("a span is outside its sentence; count words from 0")
        placed = [(span.start, span.end, place) for place, span in enumerate(given)]
        found = _native.project(placed, self.links, [len(words) for words in self.words])
        return Projection(
            *([Span(start, end, given[place].label) for start, end, place in indexed] for indexed in found)
        )


class Translation(NamedTuple):
    """A row of `kintok lexicon`."""

    source: str
    target: str
    links: int
    target_given_source: float
    source_given_target: float


class ShownTranslation(NamedTuple):
    """A row of `kintok lexicon --examples`."""

    source: str
    target: str
    links: int
    target_given_source: float
    source_given_target: float
    example: tuple[str, str]


class WordAligner:
    """Fitted once on `pairs`, or read from the file `saved`, and then used on any number of other pairs.

    The other arguments are the flags of `kintok align`. `aligner` names one or more neural models, or is an
    object of your own.
    """

    def __init__(
        self,
        pairs: _corpus.Pairs | None = None,
        *,
        saved: PathLike | None = None,
        aligner: AlignerConfig | PathLike | Aligner | Linker | None = None,
        link_rule: str | None = None,
        symmetrize: str | None = None,
        words: str | None = None,
        dictionary: Sequence[PathLike] = (),
        progress: bool = False,
    ) -> None:
        if (pairs is None) == (saved is None):
            raise ValueError("give either pairs to fit on, or a saved aligner")
        settings, self._lent = resolve_aligner(aligner)
        linking = {
            **settings,
            **({"link_rule": link_rule} if link_rule else {}),
            **({"symmetrize": symmetrize} if symmetrize else {}),
        }
        options = {"aligner": linking, "words": words, "dictionary": dictionary, "load_aligner": saved}
        self._progress, self._resources = progress, to_json(options)
        self._own = None if pairs is None else _corpus.read(pairs, (), progress, self._resources, self._lent)
        self._native = _native.WordAligner(
            self._own or _native.Corpus(progress), to_json(options), self._lent
        )

    def _read(self, pairs: _corpus.Pairs | None) -> _native.Corpus:
        if pairs is not None:
            return _corpus.read(pairs, (), self._progress, self._resources, self._lent)
        if self._own is None:
            raise ValueError("a saved aligner has no pairs of its own; give some")
        return self._own

    def align(self, pairs: _corpus.Pairs | None = None) -> list[Alignment]:
        """One alignment for each of `pairs`, or for each of those that it was fitted on."""
        found = self._native.align(self._read(pairs))
        return [
            Alignment(words, offsets, [Link(*link) for link in links], score)
            for words, offsets, links, score in found
        ]

    @overload
    def lexicon(
        self,
        pairs: _corpus.Pairs | None = ...,
        *,
        min_links: int = ...,
        min_confidence: float = ...,
        examples: Literal[False] = ...,
        top: int | None = ...,
        min_score: float | None = ...,
    ) -> list[Translation]: ...

    @overload
    def lexicon(
        self,
        pairs: _corpus.Pairs | None = ...,
        *,
        min_links: int = ...,
        min_confidence: float = ...,
        examples: Literal[True],
        top: int | None = ...,
        min_score: float | None = ...,
    ) -> list[ShownTranslation]: ...

    @overload
    def lexicon(
        self,
        pairs: _corpus.Pairs | None = ...,
        *,
        min_links: int = ...,
        min_confidence: float = ...,
        examples: bool,
        top: int | None = ...,
        min_score: float | None = ...,
    ) -> list[Translation] | list[ShownTranslation]: ...

    def lexicon(
        self,
        pairs: _corpus.Pairs | None = None,
        *,
        min_links: int = 2,
        min_confidence: float = 0.1,
        examples: bool = False,
        top: int | None = None,
        min_score: float | None = None,
    ) -> list[Translation] | list[ShownTranslation]:
        """The words that translate each other: the commonest first, and for each its best translation first."""
        options = to_json(
            {"min_links": min_links, "min_confidence": min_confidence, "examples": examples, "top": top}
        )
        rows = self._native.lexicon(self._read(pairs), min_score, options)
        if examples:
            return [ShownTranslation(*row) for row in rows]
        return [Translation(*row[:-1]) for row in rows]

    def save(self, path: PathLike) -> None:
        """Writes what was fitted, as `--save-aligner` does."""
        if self._lent and not self._lent.can_be_saved:
            raise ValueError(
                f"aligner {self._lent.name} cannot be saved; have its fit return bytes for its load"
            )
        self._native.save(path)


def align(pairs: _corpus.Pairs, **options: Any) -> list[Alignment]:
    """Fits a `WordAligner` with these `options` on `pairs`, and aligns them."""
    return WordAligner(pairs, **options).align()


@overload
def lexicon(pairs: _corpus.Pairs, *, examples: Literal[False] = ..., **options: Any) -> list[Translation]: ...


@overload
def lexicon(pairs: _corpus.Pairs, *, examples: Literal[True], **options: Any) -> list[ShownTranslation]: ...


@overload
def lexicon(
    pairs: _corpus.Pairs, *, examples: bool, **options: Any
) -> list[Translation] | list[ShownTranslation]: ...


def lexicon(
    pairs: _corpus.Pairs,
    *,
    min_links: int = 2,
    min_confidence: float = 0.1,
    examples: bool = False,
    top: int | None = None,
    min_score: float | None = None,
    **options: Any,
) -> list[Translation] | list[ShownTranslation]:
    """Fits a `WordAligner` with these `options` on `pairs`, and returns their lexicon."""
    return WordAligner(pairs, **options).lexicon(
        min_links=min_links, min_confidence=min_confidence, examples=examples, top=top, min_score=min_score
    )
