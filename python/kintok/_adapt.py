"""`kintok adapt`, as a function."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Sequence
from typing import Any

from . import _corpus, _native
from ._config import AlignerConfig, PathLike, Source, to_json


def adapt(
    model: PathLike,
    pairs: _corpus.Pairs = (),
    out: PathLike | None = None,
    *,
    text: _corpus.Texts = (),
    dictionary: Sequence[PathLike | Source] = (),
    add: int | None = None,
    steps: int = 0,
    aligner: AlignerConfig | PathLike | None = None,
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
    linking = AlignerConfig(aligner) if isinstance(aligner, str | os.PathLike) else aligner
    options = {
        "add": add,
        "replace": replace,
        "keep_split": keep_split,
        "dictionary": dictionary,
        "steps": steps,
        "fit_tokens": fit_tokens,
        "aligner": {**(linking._settings() if linking else {}), **({"device": device} if device else {})},
    }
    _native.check_adapt(model, out, to_json(options), progress)
    kept, known = (None if texts is None else _corpus.read((), texts, progress) for texts in (keep, old))
    new = _corpus.read(pairs, text, progress)
    return json.loads(_native.run_adapt(model, new, kept, known, out, to_json(options)))


def has_torch() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))
