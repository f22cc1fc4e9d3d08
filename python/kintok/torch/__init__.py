"""For PyTorch models: embedding sharing, `adapt`, and the layers for groups and CoBPE."""

import contextlib

from ._cobpe import CoBPEEmbedding, CoBPEHead, ModifierHead
from ._data import PackedDataset
from ._grouped import GroupedEmbedding, GroupedHead
from ._sharing import fold, share

# The layers do not need transformers. If it is installed, this import registers our model with its Auto
# classes.
with contextlib.suppress(ImportError):
    from ._adapt import Adapted, adapt
    from ._causal import KintokForCausalLM

__all__ = [
    "Adapted",
    "CoBPEEmbedding",
    "CoBPEHead",
    "GroupedEmbedding",
    "GroupedHead",
    "KintokForCausalLM",
    "ModifierHead",
    "PackedDataset",
    "adapt",
    "fold",
    "share",
]


def __getattr__(name: str) -> object:
    if name in ("Adapted", "adapt", "KintokForCausalLM"):
        raise ImportError(f"{name} needs transformers; run `pip install 'kintok[torch]'`")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
