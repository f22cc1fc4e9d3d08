"""Fitting the head of a model that predicts tokens, and training the new rows of any."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import transformers

from ... import _adapt, _corpus
from ..._config import PathLike
from ..._tokenizer import GroupedTokenizer
from .fit import fit_outputs
from .imitate import imitate
from .reader import Reader
from .rows import NewRows, start_outputs
from .task import StoredTables, Watch, load
from .text import Encoder, Texts, passages, split_off_held_out
from .train import train_rows


@dataclass(frozen=True)
class Change:
    """One text under the old model and the adapted one. The head was not fitted on it."""

    text: str
    tokens_before: int
    tokens_after: int
    bits_per_byte_before: float
    bits_per_byte_after: float


def refine(task: dict[str, Any], check_for_stop: Callable[[], None], progress: bool) -> dict[str, Any]:
    """`task` is as `src/jobs/adapt/refine.rs` describes it."""
    watch = Watch(check_for_stop, progress)
    had_bars = transformers.utils.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        if task["kind"] in ("masked", "causal"):
            return {"changes": [asdict(change) for change in _fit_head(task, watch)]}
        return {"found": imitate(task, watch)}
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


def _scores(model: Any, encoder: Encoder, texts: list[Texts]) -> list[tuple[int, float]]:
    """The tokens and the bits per byte of each text's held-out passages."""
    reader = Reader(model)
    return [
        (sum(map(len, encoder.ids(own.held_out))), reader.bits_per_byte(encoder, own.held_out))
        for own in texts
    ]


def _fit_head(task: dict[str, Any], watch: Watch) -> list[Change]:
    config = transformers.AutoConfig.from_pretrained(task["original"])
    context = getattr(config.get_text_config(), "max_position_embeddings", None) or 1024
    before, after = (
        Encoder(transformers.AutoTokenizer.from_pretrained(task[folder]), task["kind"] == "masked", context)
        for folder in ("original", "draft")
    )
    named = [("new text", task["new_text"]), task["old_text"]]
    texts = [split_off_held_out(name, passages(documents, context), before) for name, documents in named]
    old_scores = _scores(load(task["original"], task["kind"], task["device"]), before, texts)

    model = load(task["draft"], task["kind"], task["device"])
    stored = StoredTables(task["tables"], model)
    ids = [token["id"] for token in task["added"]]
    rows = NewRows(model, ids)
    pieces = [token["pieces"] for token in task["added"]]
    start_outputs(rows, pieces, [bool(token.get("taught")) for token in task["added"]])
    fitting = (texts[0].fitting, texts[1].fitting)
    fit_outputs(rows, after, fitting, task["fit_tokens"], watch)
    if task["steps"]:
        train_rows(rows, after, fitting, task["steps"], watch)
    stored.write(ids)

    scores = zip(texts, old_scores, _scores(model, after, texts), strict=True)
    return [Change(own.name, old[0], new[0], old[1], new[1]) for own, old, new in scores]


class Adapted(NamedTuple):
    """A plain transformers model, its tokenizer, and what changed for the new language and for the old."""

    model: Any
    tokenizer: GroupedTokenizer
    changes: list[Change]


def adapt(
    model: PathLike,
    text: _corpus.Texts = (),
    add: int | None = None,
    out: PathLike | None = None,
    *,
    pairs: _corpus.Pairs | None = None,
    **options: Any,
) -> Adapted:
    """Does what `kintok.adapt` does, and loads the result. Without `out` it is not saved."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "model") if out is None else Path(out)
        report = _adapt.adapt(model, () if pairs is None else pairs, folder, text=text, add=add, **options)
        loaded = load(folder, report["kind"], options.get("device")).requires_grad_(True)
        changes = [Change(**change) for change in report["changes"]]
        return Adapted(loaded, GroupedTokenizer.from_pretrained(folder), changes)
