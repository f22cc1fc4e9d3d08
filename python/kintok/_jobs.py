"""`kintok pack` and `kintok stats`, as functions."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _native
from ._config import PathLike, Source, to_json
from ._tokenizer import CoBPETokenizer, GroupedTokenizer

Files = PathLike | Source | Iterable[PathLike | Source]
AnyTokenizer = GroupedTokenizer | CoBPETokenizer | PathLike


def as_sources(files: Files) -> list[Source]:
    listed = [files] if isinstance(files, str | os.PathLike | Source) else files
    return [file if isinstance(file, Source) else Source(file) for file in listed]


def _opened(tokenizer: AnyTokenizer) -> _native.Tokenizer:
    if isinstance(tokenizer, str | os.PathLike):
        return _native.Tokenizer.load(tokenizer, False)
    return tokenizer._current()


def pack(
    tokenizer: AnyTokenizer,
    files: Files,
    out: PathLike,
    *,
    layout: str = "npy",
    pairs_out: bool = False,
    start_token: str | None = None,
    end_token: str | None = None,
    weights: Sequence[float] | Mapping[PathLike, float] = (),
    balance: float | None = None,
    shuffle: bool | None = None,
    validation: float | None = None,
    switch: float | None = None,
    lexicon: Files = (),
    shard: tuple[int, int] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> dict[str, Any]:
    """Encodes the documents of `files` under the prefix `out`, and returns what `PREFIX.json` holds.

    The keywords are the flags of `kintok pack`. `shard` is (I, N).
    """
    sources = as_sources(files)
    if isinstance(weights, Mapping):
        written = [f"{os.fspath(name)}={share}" for name, share in weights.items()]
    else:
        written = [str(share) for share in weights]
    options = {
        "layout": layout,
        "pairs_out": pairs_out,
        "start_token": start_token,
        "end_token": end_token,
        "weights": written,
        "balance": balance,
        "shuffle": shuffle,
        "validation": validation,
        "switch": switch,
        "lexicon": as_sources(lexicon),
        "shard": shard,
        "seed": seed,
    }
    return json.loads(_native.pack(_opened(tokenizer), to_json(sources), out, to_json(options), progress))


def stats(
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer] | Mapping[str, AnyTokenizer],
    text: Files = (),
    *,
    pairs: Files = (),
) -> list[dict[str, Any]]:
    """The rows of `kintok stats --json`: each tokenizer on each file of `text` and each column of `pairs`."""
    if isinstance(tokenizers, Mapping):
        named = list(tokenizers.items())
    else:
        is_one = isinstance(tokenizers, str) or not isinstance(tokenizers, Sequence)
        listed: Any = [tokenizers] if is_one else tokenizers
        named = [(str(getattr(given, "source", None) or given), given) for given in listed]
    options = {"text": as_sources(text), "pairs": as_sources(pairs)}
    opened = [(name, _opened(tokenizer)) for name, tokenizer in named]
    return json.loads(_native.stats(opened, to_json(options)))
