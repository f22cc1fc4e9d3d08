from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .._config import PathLike

FORMAT_VERSION = 1
# The label that transformers leaves out of the loss.
IGNORED = -100


class _No(Tensor):
    """A scalar False that keeps its truth value after collation, which a batch of plain tensors does not
    have.
    """

    def __bool__(self) -> bool:
        return False


class PackedDataset(Dataset):
    """Windows of `length` tokens over the files that `kintok pack --out PREFIX` wrote.

    An item has `input_ids`, `labels` (the same, for a model that shifts them) and, for CoBPE, `modifiers`.
    With `position_ids` it has those too. They start again at each document, whose first token is then no label.
    """

    def __init__(self, prefix: PathLike, length: int, position_ids: bool = False) -> None:
        if length < 1:
            raise ValueError("length must be at least 1")
        self.path, self.length = Path(f"{os.fspath(prefix)}.json"), length
        self.metadata: dict[str, Any] = json.loads(self.path.read_text(encoding="utf-8"))
        if self.metadata["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{self.path} was written by a later kintok; upgrade it")
        if self.metadata.get("layout", "npy") != "npy":
            raise ValueError(f"{self.path} describes Megatron's files; pack again with --layout npy")
        if position_ids and "bounds" not in self.metadata:
            raise ValueError(f"{self.path} does not say where its documents start; pack again")
        self.bounds = (
            np.load(self.path.with_name(self.metadata["bounds"]), mmap_mode="r") if position_ids else None
        )
        self.arrays = {
            name: np.load(self.path.with_name(file), mmap_mode="r")
            for name, file in self.metadata["arrays"].items()
        }
        if any(len(array) != self.metadata["tokens"] for array in self.arrays.values()):
            raise ValueError(f"{self.path} does not belong with its arrays; pack again")

    def __reduce__(self) -> tuple[Any, ...]:
        # A DataLoader worker memory-maps the files again, instead of receiving a copy.
        return type(self), (self.path.with_suffix(""), self.length, self.bounds is not None)

    def __len__(self) -> int:
        return self.metadata["tokens"] // self.length

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        start = range(len(self))[index] * self.length
        item = {
            name: torch.from_numpy(self.arrays[name][start : start + self.length].astype(np.int64))
            for name in ("ids", "modifiers")
            if name in self.arrays
        }
        ids = item.pop("ids")
        labels = ids.clone()
        if self.bounds is not None:
            item["position_ids"] = self._positions(self.bounds, start)
            labels[item["position_ids"] == 0] = IGNORED
            # transformers keeps attention inside a document only when it has no cache.
            item["use_cache"] = torch.tensor(False).as_subclass(_No)
        return {"input_ids": ids, "labels": labels, **item}

    def _positions(self, bounds: Any, start: int) -> Tensor:
        """Each token's distance from the start of its document, or of the window if that is later."""
        places = np.arange(start, start + self.length, dtype=np.uint64)
        starts = bounds[bounds.searchsorted(places, side="right") - 1]
        return torch.from_numpy((places - np.maximum(starts, places[0])).astype(np.int64))
