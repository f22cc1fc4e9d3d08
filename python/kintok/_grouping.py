from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _native
from ._config import PathLike


def check_id(token: int, size: int) -> None:
    if not 0 <= token < size:
        raise IndexError(f"the id {token} is out of range; there are {size} tokens")


@dataclass(frozen=True)
class Grouping:
    """A one-to-one map between token ids and (group, member) pairs."""

    token_group: tuple[int, ...]
    token_member: tuple[int, ...]
    max_group_size: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "token_group", tuple(self.token_group))
        object.__setattr__(self, "token_member", tuple(self.token_member))
        _ = self._native

    @cached_property
    def _native(self) -> _native.Grouping:
        try:
            return _native.Grouping(self.token_group, self.token_member, self.max_group_size)
        except OverflowError:
            raise ValueError("a group, a member or max_group_size is negative or too large") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.token_group, self.token_member, self.max_group_size)

    @classmethod
    def _wrap(cls, native: Any) -> Grouping:
        return cls(*native.parts())

    @classmethod
    def flat(cls, vocab_size: int) -> Grouping:
        """Makes every token a group of its own."""
        return cls(tuple(range(vocab_size)), (0,) * vocab_size, 1)

    @classmethod
    def from_groups(cls, groups: Sequence[Sequence[int]], max_group_size: int | None = None) -> Grouping:
        """From each group's ids in member order. Together they must hold every id once."""
        try:
            return cls._wrap(_native.Grouping.from_groups(groups, max_group_size))
        except OverflowError:
            raise ValueError("a token id is out of range") from None

    @classmethod
    def load(cls, path: PathLike) -> Grouping:
        """Reads `groups.json`, given as the file or its folder."""
        return cls._wrap(_native.Grouping.load(path))

    def save(self, path: PathLike, **extra: Any) -> None:
        """Writes `groups.json`, given as the file or an existing folder, with any `extra` keys."""
        self._native.save(path, json.dumps(extra))

    @property
    def vocab_size(self) -> int:
        return len(self.token_group)

    @property
    def num_groups(self) -> int:
        return max(self.token_group, default=-1) + 1

    def groups(self) -> list[list[int]]:
        """Every group's ids, in member order."""
        return self._native.groups()

    def members(self, token: int) -> list[int]:
        """The ids in the group of `token`. As in grouptok, it takes a token's id and not a group's."""
        return self._native.members(self.pair(token)[0]) or []

    def group_sizes(self) -> dict[int, int]:
        """How many groups there are of each size."""
        return dict(sorted(Counter(Counter(self.token_group).values()).items()))

    def pair(self, token: int) -> tuple[int, int]:
        """A token's group and member."""
        check_id(token, self.vocab_size)
        return self.token_group[token], self.token_member[token]

    def token(self, group: int, member: int) -> int:
        """The id of a group's member."""
        token = self._native.token(group, member) if 0 <= group < 2**32 and 0 <= member < 2**32 else None
        if token is None:
            raise IndexError(f"there is no member {member} of group {group}")
        return token
