from __future__ import annotations

import contextlib
import importlib.util
import operator
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from . import _native
from ._config import AlignerConfig, PathLike, to_json


class Aligner(Protocol):
    """Anything that turns sentences into vectors of word pieces."""

    def encode(self, texts: list[str]) -> tuple[Any, Any]:
        """Returns vectors `[batch, length, dim]` and character spans `[batch, length, 2]`.

        Either may be a numpy array or a torch tensor. Special and padding positions have empty spans.
        """


class Sentence(NamedTuple):
    """One side of a pair: its language's name, and its words, or a tokenizer's tokens with any space before them."""

    language: str
    tokens: list[str]


class Linker(Protocol):
    """Anything that links the tokens of sentence pairs.

    It may also have `fit(pairs)`, which is called once before. If that returns bytes, they are what it learned, and
    `load(learned)` takes them over in another process.
    """

    def link(self, pairs: list[tuple[Sentence, Sentence]]) -> Iterable[Iterable[Sequence[float]]]:
        """Returns each pair's links, as `(first, second)` or `(first, second, confidence)`, counted from 0."""


class HFAligner:
    """A built-in neural aligner. It returns torch tensors if torch is installed, else numpy arrays."""

    def __init__(self, config: AlignerConfig | None = None) -> None:
        self.config = config or AlignerConfig()
        self._native = _native.ModelAligner(to_json(self.config))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.config,)

    def encode(self, texts: list[str]) -> tuple[Any, Any]:
        import numpy as np

        length, dim, values, ends = self._native.encode(texts)
        vectors = np.frombuffer(values, np.float32).reshape(len(texts), length, dim).copy()
        spans = np.frombuffer(ends, np.uint32).reshape(len(texts), length, 2).astype(np.int64)
        if importlib.util.find_spec("torch") is None:
            return vectors, spans
        import torch

        return torch.from_numpy(vectors), torch.from_numpy(spans)


def _as_sentences(pairs: list[Any]) -> list[tuple[Sentence, Sentence]]:
    return [(Sentence(*first), Sentence(*second)) for first, second in pairs]


def _as_link(first: int, second: int, confidence: float = 1.0) -> tuple[int, int, float]:
    return operator.index(first), operator.index(second), float(confidence)


class Adapter:
    """Wraps a user's aligner for the Rust core."""

    def __init__(self, aligner: Aligner | Linker) -> None:
        self.gives_links = callable(getattr(aligner, "link", None))
        if isinstance(aligner, str) or not (self.gives_links or callable(getattr(aligner, "encode", None))):
            raise TypeError(
                "aligner= takes an object with encode(texts) or link(pairs); "
                "name a model with TokenizerConfig(aligner=AlignerConfig(...))"
            )
        self.aligner: Any = aligner
        self.name = type(aligner).__qualname__
        # Whether all of the aligner's state is in the bytes that `fit` returned.
        self.can_be_saved = True
        self._turn = threading.Lock()

    def fit(self, pairs: list[Any]) -> bytes:
        learned = self.aligner.fit(_as_sentences(pairs)) if hasattr(self.aligner, "fit") else b""
        self.can_be_saved = isinstance(learned, bytes)
        if self.can_be_saved and learned and not hasattr(self.aligner, "load"):
            raise TypeError(f"aligner {self.name}: fit returned bytes, so it needs load(learned) too")
        return learned if self.can_be_saved else b""

    def load(self, learned: bytes) -> None:
        if learned:
            self.aligner.load(learned)

    def link(self, pairs: list[Any]) -> list[list[tuple[int, int, float]]]:
        with self._turn:
            found = self.aligner.link(_as_sentences(pairs))
            if not isinstance(found, Iterable):
                raise ValueError(f"aligner {self.name}: link must return a list of links for each pair")
            return [self._checked(links) for links in found]

    def _checked(self, links: Any) -> list[tuple[int, int, float]]:
        try:
            checked = [_as_link(*link) for link in links]
        except (TypeError, ValueError) as error:
            shape = "(first, second) or (first, second, confidence)"
            raise ValueError(f"aligner {self.name}: each link must be {shape}: {error}") from error
        if not all(0 <= position < 2**32 for link in checked for position in link[:2]):
            raise ValueError(f"aligner {self.name}: a link is out of range; count tokens from 0")
        return checked

    def encode_padded(self, texts: list[str]) -> tuple[int, int, bytes, bytes]:
        import numpy as np

        torch = sys.modules.get("torch")
        with torch.no_grad() if torch else contextlib.nullcontext():
            result = self.aligner.encode(texts)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError(f"aligner {self.name}: encode must return (vectors, spans)")
        vectors, spans = (
            np.asarray(part.detach().cpu().float() if hasattr(part, "detach") else part) for part in result
        )
        if vectors.ndim != 3 or len(vectors) != len(texts) or spans.shape != (*vectors.shape[:2], 2):
            raise ValueError(
                f"aligner {self.name}: wrong shape: vectors {vectors.shape} and spans {spans.shape} for {len(texts)} texts; "
                "they must be [batch, length, dim] and [batch, length, 2]"
            )
        spans = np.where(spans[..., :1] == spans[..., 1:], 0, spans)
        if not ((spans >= 0) & (spans < 2**32)).all():
            raise ValueError(f"aligner {self.name}: a span is negative or outside its text")
        return (
            vectors.shape[1],
            vectors.shape[2],
            vectors.astype(np.float32).tobytes(),
            spans.astype(np.uint32).tobytes(),
        )


AlignerChoice = AlignerConfig | PathLike | Aligner | Linker | None


def resolve_aligner(aligner: AlignerChoice) -> tuple[dict[str, Any], Adapter | None]:
    """The settings of a built-in aligner, or else an adapter for the caller's own object."""
    if isinstance(aligner, str | os.PathLike):
        aligner = AlignerConfig(aligner)
    elif isinstance(aligner, HFAligner):
        aligner = aligner.config
    if aligner is None or isinstance(aligner, AlignerConfig):
        return aligner._settings() if aligner else {}, None
    return {}, Adapter(aligner)
