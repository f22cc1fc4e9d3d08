from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from . import _native
from ._config import PathLike


@dataclass(frozen=True)
class SpecialTokens:
    """The reserved tokens of a `RegexTokenizer`. `unk` stands for an unknown chunk, which is dropped otherwise."""

    pad: str | None = None
    bos: str | None = None
    eos: str | None = None
    unk: str | None = None
    additional: tuple[str, ...] = ()


class RegexTokenizer:
    """Numbers the matches of a pattern in the order first seen. Text between matches is dropped."""

    def __init__(
        self,
        pattern: str,
        vocab: Mapping[str, int] | Iterable[str] = (),
        special_tokens: SpecialTokens | None = None,
    ) -> None:
        if isinstance(vocab, Mapping):
            if sorted(vocab.values()) != list(range(len(vocab))):
                raise ValueError("the vocabulary's ids must run from 0 without gaps")
            vocab = sorted(vocab, key=vocab.__getitem__)
        special = {
            f"{role}_token": token for role, token in asdict(special_tokens or SpecialTokens()).items()
        }
        special["additional_special_tokens"] = special.pop("additional_token")
        self._native = _native.Regex(pattern, list(vocab), json.dumps(special))

    @classmethod
    def from_file(cls, path: PathLike) -> RegexTokenizer:
        """Loads a folder that has `regex_pattern.txt`, given as itself or as any file in it."""
        tokenizer = cls.__new__(cls)
        tokenizer._native = _native.Regex.from_file(path)
        return tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pattern, self.get_vocab(), self.special_tokens)

    @property
    def pattern(self) -> str:
        return self._native.parts()[0]

    @property
    def special_tokens(self) -> SpecialTokens:
        special = json.loads(self._native.parts()[2])
        roles = {role: special.get(f"{role}_token") for role in ("pad", "bos", "eos", "unk")}
        return SpecialTokens(**roles, additional=tuple(special.get("additional_special_tokens", ())))

    @property
    def vocab_size(self) -> int:
        return self._native.vocab_size()

    def train(self, corpus: Iterable[str] | str, vocab_size: int = 30_000) -> None:
        """Replaces the vocabulary with the reserved tokens and the first chunks of `corpus`."""
        self._native = self._native.trained([corpus] if isinstance(corpus, str) else corpus, vocab_size)

    def encode(self, text: str) -> list[int]:
        return self._native.encode(text)

    def decode(self, ids: Iterable[int]) -> str:
        """The tokens of `ids`, with spaces between."""
        return self._native.decode(ids)

    def save(self, path: PathLike) -> None:
        self._native.save(path)

    def get_vocab(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self._native.parts()[1])}

    def token_to_id(self, token: str) -> int | None:
        return self._native.token_to_id(token)

    def id_to_token(self, token_id: int) -> str | None:
        return self._native.id_to_token(token_id) if 0 <= token_id < self.vocab_size else None
