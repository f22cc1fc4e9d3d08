"""The `FitHead` stage of a language model from start to end, and `kintok.torch.adapt`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import transformers

from ... import _adapt, _corpus
from ..._config import PathLike
from ..._tokenizer import GroupedTokenizer
from .embeddings import NewEmbeddings, start_outputs
from .finetune import train_embeddings
from .head import fit_outputs
from .language_model import FrozenLanguageModel
from .tasks import Change, FitHeadTask, FittedHead, Watch, load, to_array
from .text import Batcher, Texts, passages, split_off_held_out


def _scores(model: Any, batcher: Batcher, texts: list[Texts]) -> list[tuple[int, float]]:
    """The number of tokens and the bits per byte of each text's held-out passages."""
    frozen = FrozenLanguageModel(model)
    return [
        (sum(map(len, batcher.ids(text.held_out))), frozen.bits_per_byte(batcher, text.held_out))
        for text in texts
    ]


def fit_head(task: FitHeadTask, watch: Watch) -> FittedHead:
    """Fits the new tokens' output embeddings, trains them for any steps, and measures the result."""
    config = transformers.AutoConfig.from_pretrained(task.original.folder)
    context = getattr(config.get_text_config(), "max_position_embeddings", None) or 1024
    before, after = (
        Batcher(model.tokenizer(), model.kind == "masked", context) for model in (task.original, task.adapted)
    )
    named = [("target text", task.target_text), (task.source_name, task.source_text)]
    texts = [split_off_held_out(name, passages(documents, context), before) for name, documents in named]
    original_scores = _scores(task.original.model(), before, texts)

    model = task.adapted.model()
    embeddings = NewEmbeddings(model, task.ids)
    start_outputs(embeddings, task.pieces.lists(), task.is_aligned)
    training = (texts[0].training, texts[1].training)
    fit_outputs(embeddings, after, training, task.fit_tokens, watch)
    if task.steps:
        train_embeddings(embeddings, after, training, task.steps, watch)

    scores = zip(texts, original_scores, _scores(model, after, texts), strict=True)
    changes = [Change(text.name, old[0], new[0], old[1], new[1]) for text, old, new in scores]
    outputs, width = embeddings.outputs(), model.get_output_embeddings().weight.shape[1]
    return FittedHead(
        to_array(embeddings.inputs()), to_array(outputs[:, :width]), to_array(outputs[:, width:]), changes
    )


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
