"""Settings. The positional arguments are grouptok's; the keyword-only ones are kintok's own."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any

from . import _native

PathLike = str | os.PathLike[str]


def _set_fields(config: Any) -> dict[str, Any]:
    return {
        setting.name: value
        for setting in fields(config)
        if (value := getattr(config, setting.name)) is not None
    }


def to_json(value: object) -> str:
    def plain(item: Any) -> Any:
        if hasattr(item, "_settings"):
            return item._settings()
        return item.item() if hasattr(item, "item") else os.fspath(item)

    return json.dumps(value, default=plain, allow_nan=False)


def find_onnx_runtime() -> None:
    """Points the ONNX backend at this interpreter's wheel, which the `python3` on the PATH may not have."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin:
        os.environ.setdefault("KINTOK_ONNX_WHEEL", str(Path(spec.origin).parent))


@dataclass(frozen=True)
class GroupingConfig:
    """The thresholds for forming groups: their size, and the fewest links and lowest Dice score of a pair.

    A field that is `None` keeps the value of an existing tokenizer, or else has the default of `kintok
    train`.
    """

    max_group_size: int | None = None
    min_link_count: int | None = None
    min_dice: float | None = None

    def __post_init__(self) -> None:
        _native.check_config(to_json({"grouping": self}))

    def _settings(self) -> dict[str, Any]:
        return _set_fields(self)


class _Unnamed(str):
    """Marks a model name as the default, as opposed to one that the user gave."""


@dataclass(frozen=True)
class AlignerConfig:
    """A neural aligner. `docs/aligners.md` describes each setting and what `None` stands for."""

    model: PathLike = _Unnamed("aneuraz/awesome-align-with-co")
    layer: int | None = None
    threshold: float | None = None
    batch_tokens: int | None = None
    max_length: int | None = None
    device: str | None = None
    fp16: bool | None = None
    _: KW_ONLY
    batch_size: int | None = None
    backend: str | None = None
    precision: str | None = None
    link_rule: str | None = None
    symmetrize: str | None = None
    plugin: PathLike | None = None
    onnx_runtime: PathLike | None = None
    options: Mapping[str, Any] | None = field(default=None, hash=False)

    def _settings(self) -> dict[str, Any]:
        find_onnx_runtime()
        settings = _set_fields(self)
        if isinstance(self.model, _Unnamed):
            # A source then takes the run's model. Where that has none, naming a backend asks for the default one.
            del settings["model"]
            if self.plugin is None:
                settings.setdefault("backend", "auto")
        if options := settings.pop("options", None):
            settings["options"] = dict(options)
        return settings


@dataclass(frozen=True)
class Source:
    """A file, a folder or pattern of shards, the prefix of Moses files, or a Hub dataset. See `docs/sources.md`."""

    path: PathLike
    columns: Sequence[str] = ()
    subset: str | None = None
    split: str | None = None
    rows: int | None = None
    aligner: AlignerConfig | None = None
    _: KW_ONLY
    languages: Sequence[str] = ()
    format: str | None = None
    encoding: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    delimiter: str | None = None
    pivot: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):
            raise ValueError(f"columns must be a list of names, such as ('en', 'fr'), not {self.columns!r}")
        if self.rows is not None and self.rows < 1:
            raise ValueError("rows must be at least 1, or None for all")

    def load(self) -> list[tuple[str, str]]:
        """Reads the pairs that have text on both sides."""
        pairs = _native.read_pairs(to_json(self))
        if not pairs:
            raise ValueError(f"{self.path} has no pair with text on both sides; check the columns")
        return pairs

    def _settings(self) -> dict[str, Any]:
        return _set_fields(self)


@dataclass(frozen=True)
class Documents:
    """Documents and their translations, as two files or two folders. It stands wherever pairs do."""

    first: PathLike
    second: PathLike
    languages: Sequence[str] = ()
    _: KW_ONLY
    lines: bool = False
    keep_doubtful: bool = False
    encoding: str | None = None
    skip_bad: bool = False

    def _settings(self) -> dict[str, Any]:
        settings = _set_fields(self)
        return {"paths": [settings.pop("first"), settings.pop("second")], **settings}


@dataclass(frozen=True)
class TokenizerConfig:
    """What to train. Each field is the flag of `kintok train` with the same name.

    Without `aligner` the built-in statistical aligner links the pairs, unless `classic` is set.
    `special_tokens` is (pad, bos, eos), `()` for none, or `None` for the defaults. `vocab_size` is 8,192
    if unset, or 30,000 for a regex tokenizer.
    """

    vocab_size: int | None = None
    special_tokens: Sequence[str] | None = None
    additional_tokens: Sequence[str] = ()
    chat_template: str | None = None
    model_max_length: int | None = None
    grouping: GroupingConfig = field(default_factory=GroupingConfig)
    aligner: AlignerConfig | None = None
    _: KW_ONLY
    classic: bool = False
    algorithm: str = "byte-bpe"
    pretokenizer: str | None = None
    normalize: str | None = None
    fair: bool = False
    fair_slack: float | None = None
    split_digits: int | None = None
    balance: float | None = None
    score: str | None = None
    min_pair_count: int | None = None
    max_piece_length: int | None = None
    pattern: str | None = None
    unk_token: str | None = None
    modifiers: PathLike | None = None
    max_slots: int | None = None
    max_values: int | None = None
    links: PathLike | None = None
    dictionary: Sequence[PathLike] = ()
    always: PathLike | None = None
    never: PathLike | None = None
    sample: int | None = None
    seed: int = 0
    words: str | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        # The rest is checked by `train`, which knows whether a vocabulary is to be learned at all.
        reserved = {"special_tokens": self.special_tokens, "additional_tokens": self.additional_tokens}
        _native.check_config(to_json({**reserved, "dictionary": self.dictionary, "algorithm": "wordpiece"}))

    def _settings(self) -> dict[str, Any]:
        return _set_fields(self)
