"""`kintok adapt`, as a function."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Sequence
from typing import Any

from . import _corpus, _native
from ._aligner import AlignerChoice, resolve_aligner
from ._config import PathLike, Source, to_json


def adapt(
    model: PathLike,
    pairs: _corpus.Pairs = (),
    out: PathLike | None = None,
    *,
    text: _corpus.Texts = (),
    dictionary: Sequence[PathLike | Source] = (),
    glossary: Sequence[PathLike | Source] = (),
    source_language: str | None = None,
    no_eval: bool = False,
    add: int | None = None,
    steps: int = 0,
    aligner: AlignerChoice = None,
    keep: _corpus.Texts | None = None,
    old: _corpus.Texts | None = None,
    replace: bool = False,
    keep_split: bool = False,
    fit_tokens: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Saves in `out` a copy of `model`, a folder or a Hub name, that works in the new languages of `pairs`.

    The keywords are the flags of `kintok adapt`, and the result is what its `--json` prints.
    """
    if out is None:
        raise TypeError("adapt needs out=, the folder to save in")
    linking, adapter = resolve_aligner(aligner)
    options = {
        "add": add,
        "replace": replace,
        "keep_split": keep_split,
        "dictionary": dictionary,
        "glossary": glossary,
        "source_language": source_language,
        "no_eval": no_eval,
        "steps": steps,
        "fit_tokens": fit_tokens,
        "aligner": {**linking, **({"device": device} if device else {})},
    }
    _native.check_adapt(model, out, to_json(options), progress)
    kept, known = (None if texts is None else _corpus.read((), texts, progress) for texts in (keep, old))
    resources = to_json({"aligner": linking, "dictionary": [*dictionary, *glossary]})
    new = _corpus.read(pairs, text, progress, resources, adapter)
    return json.loads(_native.run_adapt(model, new, kept, known, out, to_json(options), adapter))


def has_torch() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))
