"""From a pretrained model and text in a new language, to a model with tokens for it."""

from __future__ import annotations

import json
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import transformers

from ... import _corpus, _native
from ..._config import PathLike
from ..._tokenizer import GroupedTokenizer
from . import folder
from .fit import FIT_TOKENS, fit_outputs
from .reader import Reader
from .rows import NewRows, make_room, start_from_pieces
from .text import Encoder, Texts, english, passages, split_off_held_out
from .train import train_rows

# The model reads a sample of a larger text. The vocabulary is learned from all of it.
SAMPLE_BYTES = 32 << 20


@dataclass(frozen=True)
class Change:
    """One text under the old model and the adapted one. The rows were not fitted on it."""

    text: str
    tokens_before: int
    tokens_after: int
    bits_per_byte_before: float
    bits_per_byte_after: float


class Adapted(NamedTuple):
    """A plain transformers model, its tokenizer, and what changed for the new language and for the old."""

    model: Any
    tokenizer: GroupedTokenizer
    changes: list[Change]


def _sample(corpus: _native.Corpus) -> list[str]:
    # Of a few huge documents, a sample can miss all.
    return corpus.sample(SAMPLE_BYTES) or corpus.sample(sys.maxsize)


def _chat_text(tokenizer: Any) -> list[str]:
    """What a chat template writes around the messages. A chat model relies on its very tokens."""
    if not tokenizer.chat_template:
        return []
    turns = [{"role": role, "content": "."} for role in ("user", "assistant", "user")]
    return [tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)]


def _grouped(tokenizer: GroupedTokenizer, pairs: _corpus.Pairs, progress: bool) -> GroupedTokenizer:
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer.save_pretrained(scratch)
        return GroupedTokenizer.train(pairs, tokenizer=scratch, progress=progress)


def _score(reader: Reader, encoder: Encoder, texts: Texts) -> tuple[int, float]:
    return sum(map(len, encoder.ids(texts.held_out))), reader.bits_per_byte(encoder, texts.held_out)


def adapt(
    model: PathLike,
    text: _corpus.Texts,
    add: int,
    out: PathLike | None = None,
    *,
    pairs: _corpus.Pairs | None = None,
    steps: int = 0,
    keep: _corpus.Texts | None = None,
    old: _corpus.Texts | None = None,
    replace: bool = False,
    keep_split: bool = False,
    fit_tokens: int = FIT_TOKENS,
    device: str | None = None,
    progress: bool = True,
) -> Adapted:
    """Gives the causal or masked `model`, a folder or a Hub name, `add` more tokens for the language of `text`.

    The keywords are the flags of `kintok adapt`. With `out`, the result is also saved there.
    """
    if add < 1 or steps < 0 or fit_tokens < 1:
        raise ValueError("--add and --fit-tokens must be at least 1, and --steps at least 0")
    if replace and keep is None and old is None:
        raise ValueError("--replace must know which tokens the old text needs; give some with --keep")
    if out is not None:
        folder.check_out(Path(out), model)
    base = GroupedTokenizer.from_pretrained(model, require_groups=False)
    config = transformers.AutoConfig.from_pretrained(model)
    folder.check_config(config, model)
    context = getattr(config.get_text_config(), "max_position_embeddings", None) or 1024
    before = Encoder(base.to_hf(), folder.is_masked(config), context)

    corpus = _corpus.read((), text, progress)
    kept, measured = (None if own is None else _corpus.read((), own, progress) for own in (keep, old))
    old_corpus = measured or kept
    new_texts = split_off_held_out("new text", passages(_sample(corpus), context), before)
    old_name, documents = ("old text", _sample(old_corpus)) if old_corpus else ("built-in English", english())
    old_texts = split_off_held_out(old_name, passages(documents, context), before)
    # GPT-2 would otherwise get new tokens for curly quotes, and read a fifth of all English lines differently.
    kept = kept or _native.Corpus(False)
    kept.add_texts(iter(_chat_text(before.tokenizer) + ([] if old_corpus else documents)), None)
    native = _native.extend(
        base._current(),
        corpus,
        kept,
        measured,
        json.dumps({"add": add, "replace": replace, "keep_split": keep_split}),
    )
    tokens = native.new_tokens()
    if len(tokens) < add:
        raise ValueError(
            f"the text gives only {len(tokens)} new tokens of {add}; give more text, or lower --add"
        )
    extended = GroupedTokenizer._wrap(native)
    tokenizer = extended if pairs is None else _grouped(extended, pairs, progress)
    after = Encoder(tokenizer.to_hf(), before.is_masked, context)

    loaded = folder.load(model, config, device).requires_grad_(False)
    reader, rows = Reader(loaded), NewRows(loaded, list(tokenizer.new_ids))
    scores = [_score(reader, before, texts) for texts in (new_texts, old_texts)]
    make_room(loaded, len(base), len(tokenizer))
    start_from_pieces(rows, [pieces for _, pieces in tokens])
    fitting = (new_texts.fitting, old_texts.fitting)
    fit_outputs(rows, after, fitting, fit_tokens, progress)
    if steps:
        sharing = None if pairs is None else tokenizer.sharing()
        train_rows(rows, after, fitting, steps, sharing=sharing, progress=progress)

    changes = []
    for texts, (tokens_before, bits_before) in zip((new_texts, old_texts), scores, strict=True):
        tokens_after, bits_after = _score(reader, after, texts)
        changes.append(Change(texts.name, tokens_before, tokens_after, bits_before, bits_after))
    if out is not None:
        record = {"added": add, "steps": steps, "changes": [asdict(change) for change in changes]}
        folder.save([tokenizer, loaded], record, Path(out))
    return Adapted(loaded.requires_grad_(True), tokenizer, changes)
