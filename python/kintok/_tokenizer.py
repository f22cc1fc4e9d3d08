from __future__ import annotations

import dataclasses
import json
import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, overload

from . import _corpus, _native
from ._aligner import Adapter, Aligner, HFAligner, Linker
from ._batch import FlatIds, FlatPositions, as_batch, id_bytes
from ._config import GroupingConfig, PathLike, TokenizerConfig, to_json
from ._grouping import Grouping, check_id
from ._sharing import Sharing

T = TypeVar("T", bound="_Tokenizer")


def settings(config: TokenizerConfig, tokenizer: PathLike | None) -> str:
    return to_json({**config._settings(), "tokenizer": tokenizer})


def _restore(kind: type[T], snapshot: list[tuple[str, bytes]]) -> T:
    return kind._wrap(_native.Tokenizer.from_snapshot(snapshot))


class _Tokenizer:
    """The methods that `GroupedTokenizer` and `CoBPETokenizer` share."""

    _is_cobpe: ClassVar[bool] = False
    source: PathLike | None = None

    def _adopt(self, native: _native.Tokenizer) -> None:
        facts = json.loads(native.facts())
        if (facts["slots"] is not None) != self._is_cobpe:
            raise ValueError("CoBPE tokenizers need CoBPETokenizer, and all others GroupedTokenizer")
        self._native = native
        self._facts: dict[str, Any] = facts
        self.special_tokens: tuple[str, ...] = tuple(facts["special_tokens"])
        self.additional_tokens: tuple[str, ...] = tuple(facts["additional_tokens"])
        self.chat_template: str | None = facts["chat_template"]
        self.model_max_length: int = facts["model_max_length"]

    @classmethod
    def _wrap(cls: type[T], native: _native.Tokenizer) -> T:
        tokenizer = cls.__new__(cls)
        tokenizer._adopt(native)
        return tokenizer

    @classmethod
    def train(
        cls: type[T],
        pairs: _corpus.Pairs = (),
        config: TokenizerConfig | None = None,
        *,
        tokenizer: PathLike | None = None,
        aligner: Aligner | Linker | None = None,
        progress: bool = True,
        text: _corpus.Texts = (),
    ) -> T:
        """Trains on `pairs`: any iterable of (text, translation), of rows with two text fields, or of `Source`s.

        `text` adds monolingual documents or files for the vocabulary. `tokenizer` names an existing one to
        group, with its ids unchanged. `aligner` takes the place of the one in `config`.
        """
        config = config or TokenizerConfig()
        if cls._is_cobpe and config.algorithm == "byte-bpe" and tokenizer is None:
            config = dataclasses.replace(config, algorithm="cobpe")
        if tokenizer is None and (config.algorithm == "cobpe") != cls._is_cobpe:
            raise ValueError(
                "train CoBPE with CoBPETokenizer.train, and all others with GroupedTokenizer.train"
            )
        if type(aligner) is HFAligner:
            config, aligner = dataclasses.replace(config, aligner=aligner.config), None
        run = settings(config, tokenizer)
        _native.check_config(run)
        lent = None if aligner is None else Adapter(aligner)
        return cls._wrap(
            _native.train(
                _corpus.read(pairs, text, progress, _native.resources_of(run), lent), run, lent, None
            )
        )

    @classmethod
    def from_pretrained(cls: type[T], path: PathLike, *, require_groups: bool = True) -> T:
        """Loads a saved folder or a Hub name. Without `require_groups`, any tokenizer loads, ungrouped."""
        tokenizer = cls._wrap(_native.Tokenizer.load(path, require_groups))
        tokenizer.source = path
        return tokenizer

    def save_pretrained(self, path: PathLike) -> None:
        """Saves into the folder `path` atomically."""
        self._current().save(path)

    def _current(self) -> _native.Tokenizer:
        """The native tokenizer, with any attributes that were assigned since."""
        return self._native.edited(self.grouping._native, self.chat_template, self.model_max_length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._current().snapshot())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(vocab_size={self.vocab_size}, num_groups={self.grouping.num_groups})"

    def __len__(self) -> int:
        return self.vocab_size

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping._wrap(self._native.grouping())

    @property
    def vocab_size(self) -> int:
        return self._facts["vocab_size"]

    @property
    def pad_id(self) -> int | None:
        return self._facts["role_ids"][0]

    @property
    def bos_id(self) -> int | None:
        return self._facts["role_ids"][1]

    @property
    def eos_id(self) -> int | None:
        return self._facts["role_ids"][2]

    def token_to_id(self, token: str) -> int | None:
        """The id of a token as it is stored, such as `'Ġking'`."""
        return self._native.token_to_id(token)

    def id_to_token(self, token_id: int) -> str | None:
        """A token as it is stored, or `None` if there is none."""
        return self._native.id_to_token(token_id) if 0 <= token_id < self.vocab_size else None

    def token_language(self, token_id: int) -> str | None:
        """The language that a token mostly occurs in."""
        check_id(token_id, self.vocab_size)
        return self._native.token_language(token_id)

    def tokenize(self, text: str, *, ordinary: bool = False, special: bool = False) -> list[str]:
        """The tokens of `text` as they are stored, or for CoBPE each position, readably."""
        return self._native.tokenize(text, (False, False, ordinary, special))

    def offsets(self, text: str, *, ordinary: bool = False, special: bool = False) -> list[tuple[int, int]]:
        """The characters of `text` that each item of `encode(text)` covers."""
        return self.offsets_batch([text], ordinary=ordinary, special=special)[0]

    def offsets_batch(
        self, texts: Iterable[str], *, ordinary: bool = False, special: bool = False
    ) -> list[list[tuple[int, int]]]:
        """The `offsets` of each text, on all cores."""
        return self._native.offsets(as_batch(texts), (False, False, ordinary, special))

    def token_texts(self, ids: Iterable[int]) -> list[str]:
        """Each token as readable text, such as `' king'`. A part of a character shows as U+FFFD."""
        listed = list(ids)
        for token in listed:
            check_id(token, self.vocab_size)
        return self._native.texts(listed)

    def sharing(self) -> Sharing:
        """The weights by which a model shares embeddings between translations."""
        row_starts, columns, weights, names, languages = _native.sharing(self._native)
        return Sharing(
            row_starts, columns, weights, names, [-1 if index is None else index for index in languages]
        )

    def regroup(
        self: T,
        grouping: GroupingConfig | None = None,
        *,
        counts: Sequence[PathLike] = (),
        partial: bool = False,
        classic: bool | None = None,
        keep_numbers: bool = True,
        dictionary: Sequence[PathLike] = (),
        always: PathLike | None = None,
        never: PathLike | None = None,
    ) -> T:
        """A copy with groups made anew, as by `kintok regroup`. What is left unset stays as it was."""
        options: dict[str, Any] = {
            "grouping": grouping or {},
            "counts": counts,
            "partial": partial,
            "classic": classic,
            "keep_numbers": keep_numbers,
            "dictionary": dictionary,
            "always": always,
            "never": never,
        }
        return self._wrap(_native.regroup(self._current(), to_json(options)))

    def pairs(self, ids: Iterable[int]) -> list[tuple[int, int]]:
        """The (group, member) pair of each id."""
        return [self.grouping.pair(token) for token in ids]

    def group_of(self, token: str | int) -> list[str]:
        """The members of a token's group, as text. The token is an id, a text (`' king'`) or as stored."""
        return self._native.texts(
            self.grouping.members(self._native.find(token) if isinstance(token, str) else token)
        )

    def readable_groups(self, min_size: int = 2) -> list[list[str]]:
        """Every group of at least `min_size` members, as text."""
        return [self._native.texts(members) for members in self.grouping.groups() if len(members) >= min_size]


class GroupedTokenizer(_Tokenizer):
    """An ordinary tokenizer, and a one-to-one map between its ids and (group, member) pairs."""

    def __init__(
        self,
        tokenizer: Any,
        grouping: Grouping,
        *,
        special_tokens: Sequence[str] = (),
        additional_tokens: Sequence[str] = (),
        chat_template: str | None = None,
        model_max_length: int | None = None,
        source: PathLike | None = None,
    ) -> None:
        """Joins a `tokenizers.Tokenizer` and a grouping. `source` is a folder whose other files come along."""
        options = {
            "special_tokens": special_tokens,
            "additional_tokens": additional_tokens,
            "chat_template": chat_template,
            "model_max_length": model_max_length,
        }
        self._adopt(_native.Tokenizer(tokenizer.to_str(), grouping._native, source, to_json(options)))
        self.source = source

    @property
    def new_ids(self) -> list[int]:
        """The ids of the tokens that `extend` added."""
        return [token for token, _ in self._native.new_tokens()]

    @cached_property
    def tokenizer(self) -> Any:
        """A copy as a `tokenizers.Tokenizer`. It needs the extra `hf`."""
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self._native.to_json())

    def to_hf(self) -> Any:
        """A transformers tokenizer that gives the same ids. It needs the extra `hf`."""
        from transformers import AutoTokenizer

        with tempfile.TemporaryDirectory() as folder:
            for name, content in self._current().snapshot():
                Path(folder, name).write_bytes(content)
            return AutoTokenizer.from_pretrained(folder)

    def encode(
        self,
        text: str,
        *,
        bos: bool = False,
        eos: bool = False,
        ordinary: bool = False,
        special: bool = False,
    ) -> list[int]:
        """The ids of `text`. If it holds a special token, say with `ordinary` or `special` what that means."""
        return self._native.encode(text, (bos, eos, ordinary, special))

    def encode_ordinary(self, text: str, *, bos: bool = False, eos: bool = False) -> list[int]:
        """The ids of `text`, in which reserved tokens are plain text. Use it for text that you do not trust."""
        return self._native.encode(text, (bos, eos, True, False))

    @overload
    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = ...,
        eos: bool = ...,
        ordinary: bool = ...,
        special: bool = ...,
        flat: Literal[False] = ...,
    ) -> list[list[int]]: ...

    @overload
    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = ...,
        eos: bool = ...,
        ordinary: bool = ...,
        special: bool = ...,
        flat: Literal[True],
    ) -> FlatIds: ...

    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = False,
        eos: bool = False,
        ordinary: bool = False,
        special: bool = False,
        flat: bool = False,
    ) -> list[list[int]] | FlatIds:
        """The ids of each text, on all cores. `texts` may be a pyarrow array, which is read without a
        copy.

        `flat` gives NumPy arrays, which is much faster than making lists.
        """
        if not flat:
            return self._native.encode_batch(as_batch(texts), (bos, eos, ordinary, special))
        import numpy as np

        return FlatIds(
            *map(np.asarray, self._native.encode_flat(as_batch(texts), (bos, eos, ordinary, special)))
        )

    def decode_batch(
        self, batch: Iterable[Iterable[int]] | FlatIds, *, skip_special: bool = True
    ) -> list[str]:
        """The text of each list of ids, or of what `encode_batch(flat=True)` gave, on all cores."""
        if isinstance(batch, FlatIds):
            return self._native.decode_flat(id_bytes(batch.ids), batch.bounds.tolist(), skip_special)
        return self._native.decode_batch(batch, skip_special)

    def decode(self, ids: Iterable[int], *, skip_special: bool = True) -> str:
        """The text of `ids`. Additional tokens are always kept."""
        return self._native.decode(ids, skip_special)

    def nbest(self, text: str, count: int) -> list[tuple[list[int], float]]:
        """Unigram: the likeliest segmentations, with their probabilities."""
        return self._native.nbest(text, count)

    def encode_sampled(self, text: str, alpha: float, seed: int) -> list[int]:
        """Unigram: a segmentation drawn by its probability to the power `alpha`."""
        return self._native.encode_sampled(text, alpha, seed)

    def encode_with_dropout(self, text: str, probability: float, seed: int) -> list[int]:
        """BPE: encodes while skipping each merge with the given probability."""
        return self._native.encode_with_dropout(text, probability, seed)

    def extend(
        self,
        text: _corpus.Texts,
        count: int,
        *,
        keep: _corpus.Texts | None = None,
        old: _corpus.Texts | None = None,
        replace: bool = False,
        keep_split: bool = False,
        progress: bool = True,
    ) -> tuple[GroupedTokenizer, list[list[int]]]:
        """A tokenizer with up to `count` more tokens, and the old ids that spell each new one.

        The keywords are the flags of `kintok extend`. The result's `new_ids` has the new tokens' ids.
        """
        new = _corpus.read((), text, progress)
        kept, measured = (
            None if texts is None else _corpus.read((), texts, progress) for texts in (keep, old)
        )
        options = to_json({"add": count, "replace": replace, "keep_split": keep_split})
        native = _native.extend(self._current(), new, kept, measured, options)
        return GroupedTokenizer._wrap(native), [pieces for _, pieces in native.new_tokens()]

    def save_tiktoken(self, path: PathLike) -> dict[str, Any]:
        """Writes a rank file, and returns the `pattern` and `special_tokens` that tiktoken needs with it."""
        return json.loads(_native.rank_file(self._native, path))


class Position(NamedTuple):
    """A base token's id, and the value of each slot, with 0 for none."""

    base: int
    modifiers: tuple[int, ...]


class CoBPETokenizer(_Tokenizer):
    """Compositional BPE: spaces, capitals, function words and punctuation attach to a base token."""

    _is_cobpe = True

    @property
    def slots(self) -> list[dict[str, Any]]:
        """The slots, as `modifiers.json` lists them."""
        return self._facts["slots"]

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        """The number of values of each slot, including the empty one."""
        return tuple(self._facts["slot_sizes"])

    @property
    def modifier_translations(self) -> list[tuple[str, str]]:
        """The modifier values that translate each other, by descending score."""
        return [(first, second) for first, second in self._facts["modifier_translations"]]

    def encode(
        self,
        text: str,
        *,
        bos: bool = False,
        eos: bool = False,
        ordinary: bool = False,
        special: bool = False,
    ) -> list[Position]:
        """The positions of `text`. With `ordinary`, reserved tokens in it are plain text."""
        return [
            Position(base, tuple(values))
            for base, values in self._native.positions(text, (bos, eos, ordinary, special))
        ]

    def encode_ordinary(self, text: str, *, bos: bool = False, eos: bool = False) -> list[Position]:
        return self.encode(text, bos=bos, eos=eos, ordinary=True)

    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = False,
        eos: bool = False,
        ordinary: bool = False,
        special: bool = False,
        flat: bool = False,
    ) -> list[list[Position]] | FlatPositions:
        """The positions of each text. `flat` gives NumPy arrays, which is much faster and uses all cores."""
        if flat:
            import numpy as np

            arrays = self._native.flat_positions(as_batch(texts), (bos, eos, ordinary, special))
            bases, modifiers, bounds = map(np.asarray, arrays)
            return FlatPositions(bases, modifiers.reshape(len(bases), len(self.slot_sizes)), bounds)
        listed = texts.to_pylist() if hasattr(texts, "to_pylist") else as_batch(texts)
        return [self.encode(text, bos=bos, eos=eos, ordinary=ordinary, special=special) for text in listed]

    def decode_batch(
        self, batch: Iterable[Iterable[tuple[int, Sequence[int]]]], *, skip_special: bool = True
    ) -> list[str]:
        return [self.decode(positions, skip_special=skip_special) for positions in batch]

    def decode(self, positions: Iterable[tuple[int, Sequence[int]]], *, skip_special: bool = True) -> str:
        """The text of any positions in range."""
        listed = list(positions)
        return self._native.decode_positions(
            [base for base, _ in listed], [list(values) for _, values in listed], skip_special
        )
