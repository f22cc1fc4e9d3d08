"""`kintok pairs --documents`, as a function."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from . import _corpus
from ._aligner import AlignerChoice, resolve_aligner
from ._config import Documents, PathLike, Source, to_json


class SentencePair(NamedTuple):
    """A sentence, or a few, with the translation. The fields are those that `kintok pairs --json` prints."""

    first: str
    second: str
    documents: list[str]
    lines: list[int]
    sentences: list[list[int]]
    confidence: float


def sentence_pairs(
    documents: Documents,
    *,
    pairs: _corpus.Pairs = (),
    dictionary: Sequence[PathLike | Source] = (),
    aligner: AlignerChoice = None,
    saved: PathLike | None = None,
    progress: bool = True,
) -> list[SentencePair]:
    """Aligns the sentences of `documents`. Any `pairs`, word lists, `aligner` or `saved` aligner help."""
    linking, adapter = resolve_aligner(aligner)
    resources = to_json({"aligner": linking, "dictionary": dictionary, "load_aligner": saved})
    found = _corpus.read(pairs, (), progress).align_documents(to_json(documents), resources, adapter)
    return [SentencePair(**pair) for pair in json.loads(found)]
