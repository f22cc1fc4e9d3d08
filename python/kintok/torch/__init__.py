"""PyTorch layers for grouped tokens and for CoBPE's positions. See `docs/models.md`."""

from typing import TYPE_CHECKING, Any

from ._cobpe import CoBPEEmbedding, CoBPEHead, ModifierHead
from ._data import PackedDataset
from ._grouped import GroupedEmbedding, GroupedHead

if TYPE_CHECKING:
    from ._causal import KintokForCausalLM

__all__ = [
    "CoBPEEmbedding",
    "CoBPEHead",
    "GroupedEmbedding",
    "GroupedHead",
    "KintokForCausalLM",
    "ModifierHead",
    "PackedDataset",
]


def __getattr__(name: str) -> Any:
    # transformers is slow to import, and the layers do not need it.
    if name == "KintokForCausalLM":
        from ._causal import KintokForCausalLM

        return KintokForCausalLM
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
