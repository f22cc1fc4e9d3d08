"""What the job in Rust asks for, and the draft of the folder that it has written."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import transformers
from torch import Tensor
from tqdm.auto import tqdm

Item = TypeVar("Item")
LOADERS = {
    "embedder": transformers.AutoModel,
    "classifier": transformers.AutoModelForSequenceClassification,
    "tagger": transformers.AutoModelForTokenClassification,
    "masked": transformers.AutoModelForMaskedLM,
    "causal": transformers.AutoModelForCausalLM,
}
DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


@dataclass(frozen=True)
class Watch:
    """Shows a loop's progress, and ends it on Ctrl-C."""

    check_for_stop: Callable[[], None] = lambda: None
    is_shown: bool = False

    def over(self, items: Iterable[Item], label: str, unit: str = "batch") -> Iterator[Item]:
        for item in tqdm(items, label, unit=unit, leave=False, disable=None if self.is_shown else True):
            self.check_for_stop()
            yield item


def load(folder: str | Path, kind: str, device: str | None = None) -> Any:
    """The model, frozen, in the precision that it was saved in, and on a GPU if there is one."""
    model, found = LOADERS[kind].from_pretrained(folder, dtype="auto", output_loading_info=True)
    # An embedder has no use for the pooler that its class would have.
    if missing := [name for name in found["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(
            f"the model lacks the weights {min(missing)}; check the architecture in its config.json"
        )
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return model.to((device or best).replace("metal", "mps")).requires_grad_(False)


def pooling(folder: str) -> str:
    """How a sentence-transformers model makes one vector of a text's: `cls`, `lasttoken` or `mean`."""
    for path in Path(folder).glob("*Pooling/config.json"):
        config = json.loads(path.read_bytes())
        for mode, key in (("cls", "pooling_mode_cls_token"), ("lasttoken", "pooling_mode_lasttoken")):
            if config.get(key) or config.get("pooling_mode") == mode:
                return mode
    return "mean"


class StoredTables:
    """The draft's tables, each with the model's tensor that was loaded from it.

    transformers renames tensors as it loads them, so they are matched by their values. Call it before any changes.
    """

    def __init__(self, tables: list[dict[str, Any]], model: Any) -> None:
        head = model.get_output_embeddings()
        loaded = [
            model.get_input_embeddings().weight,
            getattr(head, "weight", None),
            getattr(head, "bias", None),
        ]
        self.matches: list[tuple[Any, Tensor, Tensor]] = []
        for table in tables:
            dtype = DTYPES[table["dtype"]]
            shape = (table["rows"], table["width"] * dtype.itemsize)
            mapped = np.memmap(table["path"], np.uint8, "r+", table["offset"], shape)
            stored = torch.from_numpy(mapped).view(dtype)
            match = next((own for own in loaded if own is not None and _is_loaded_from(own, stored)), None)
            if match is not None:
                self.matches.append((mapped, stored, match))
        if not self.matches:
            raise ValueError("the model's embeddings are not those in its files, so they cannot be saved")

    def write(self, ids: list[int]) -> None:
        for mapped, stored, tensor in self.matches:
            stored[ids] = tensor[ids].reshape(len(ids), -1).to(stored)
            mapped.flush()


def _is_loaded_from(tensor: Tensor, stored: Tensor) -> bool:
    if tensor.numel() != stored.numel():
        return False
    sample = slice(None, None, max(1, len(stored) // 256))
    return torch.equal(tensor.reshape(stored.shape)[sample].cpu(), stored[sample].to(tensor.dtype))
