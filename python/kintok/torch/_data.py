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


class PackedDataset(Dataset):
    """Windows of `length` tokens over the files that `kintok pack --out PREFIX` wrote.

    An item has `input_ids`, `labels` (the same, for a model that shifts them) and, for CoBPE, `modifiers`.
    """

    def __init__(self, prefix: PathLike, length: int) -> None:
        if length < 1:
            raise ValueError("length must be at least 1")
        self.path, self.length = Path(f"{os.fspath(prefix)}.json"), length
        self.metadata: dict[str, Any] = json.loads(self.path.read_text(encoding="utf-8"))
        if self.metadata["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{self.path} was written by a later kintok; upgrade it")
        self.arrays = {
            name: np.load(self.path.with_name(file), mmap_mode="r")
            for name, file in self.metadata["arrays"].items()
        }
        if any(len(array) != self.metadata["tokens"] for array in self.arrays.values()):
            raise ValueError(f"{self.path} does not belong with its arrays; pack again")

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker maps the files again, and gets no copy of them.
        return type(self), (self.path.with_suffix(""), self.length)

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
        return {"input_ids": ids, "labels": ids.clone(), **item}
