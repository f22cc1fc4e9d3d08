from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from . import _native
from ._config import PathLike
from ._grouping import check_id


@dataclass(frozen=True)
class Sharing:
    """The weights by which a token's embedding includes its translations', as a sparse CSR matrix.

    Token `t` has the entries from `row_starts[t]` up to `row_starts[t + 1]`. `token_languages` has each
    token's index in `languages`, or -1 for one that never occurred in a pair.
    """

    row_starts: Sequence[int] = field(repr=False)
    columns: Sequence[int] = field(repr=False)
    weights: Sequence[float] = field(repr=False)
    languages: Sequence[str]
    token_languages: Sequence[int] = field(repr=False)

    def __len__(self) -> int:
        return len(self.token_languages)

    def row(self, token: int) -> dict[int, float]:
        """The ids that `token` shares with, and their weights."""
        check_id(token, len(self))
        entries = slice(self.row_starts[token], self.row_starts[token + 1])
        return dict(zip(self.columns[entries], self.weights[entries], strict=True))

    def save(self, path: PathLike) -> None:
        """Writes the safetensors file that `kintok export --sharing` does."""
        languages = [None if language < 0 else language for language in self.token_languages]
        _native.save_sharing((self.row_starts, self.columns, self.weights, self.languages, languages), path)
