from __future__ import annotations

import contextlib
import importlib.util
import sys
from typing import Any, Protocol

from . import _native
from ._config import AlignerConfig, to_json


class Aligner(Protocol):
    """Anything that turns sentences into vectors of word pieces."""

    def encode(self, texts: list[str]) -> tuple[Any, Any]:
        """Returns vectors `[batch, length, dim]` and character spans `[batch, length, 2]`.

        Either may be a numpy array or a torch tensor. Special and padding positions have empty spans.
        """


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


class Adapter:
    """Hands a user's aligner to the Rust core."""

    def __init__(self, aligner: Aligner) -> None:
        if isinstance(aligner, str) or not callable(getattr(aligner, "encode", None)):
            raise TypeError(
                "aligner= takes an object with encode(texts); name a model with TokenizerConfig(aligner=AlignerConfig(...))"
            )
        self.aligner = aligner
        self.name = type(aligner).__qualname__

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
