"""The trainable part of a shared embedding matrix.

embedding[t] = frozen[t] + delta[t] + sum(weight[t, u] * delta[u] for u in translations) + language[t]
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._sharing import Sharing


class SparseRows(nn.Module):
    """A sparse matrix that multiplies dense ones. It is not saved in checkpoints, since the tokenizer has
    it.
    """

    def __init__(self, rows: Tensor, columns: Tensor, weights: Tensor, height: int) -> None:
        super().__init__()
        order = rows.argsort(stable=True)
        starts = torch.searchsorted(rows[order], torch.arange(height))
        for name, values in {"starts": starts, "columns": columns[order], "weights": weights[order]}.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, dense: Tensor) -> Tensor:
        # Unlike torch's sparse tensors, this runs on every device and in every precision.
        weights = self.weights.to(dense.dtype)
        return F.embedding_bag(self.columns, dense, self.starts, mode="sum", per_sample_weights=weights)


class _Sum(torch.autograd.Function):
    """Computes the shared matrix. Its backward pass uses the transpose, which is deterministic, unlike a
    scatter.
    """

    @staticmethod
    def forward(context: Any, table: Tensor, vectors: Tensor, sharing: SharedVectors) -> Tensor:
        context.sharing, context.dtype = sharing, vectors.dtype
        return sharing.current(table).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        # Drop the cache: an optimizer step follows, and fused optimizers do not bump the tensors' version
        # counters.
        context.sharing.kept = None
        return gradient, context.sharing.transposed(gradient.to(context.dtype).contiguous()), None


class SharedVectors(nn.Module):
    """The trained deltas of one embedding matrix. `vectors` has one for each token, then for each
    language.
    """

    def __init__(self, table: Tensor, sharing: Sharing) -> None:
        super().__init__()
        height, width = len(table), len(table) + len(sharing.languages)
        rows, columns, weights = _entries(sharing, height)
        self.matrix = SparseRows(rows, columns, weights, height).to(table.device)
        self.transposed = SparseRows(columns, rows, weights, width).to(table.device)
        self.vectors = nn.Parameter(table.new_zeros(width, table.shape[1]))
        self.kept: tuple[list[tuple[int, int]], Tensor] | None = None

    def forward(self, table: Tensor) -> Tensor:
        is_frozen = not (self.vectors.requires_grad or table.requires_grad)
        if is_frozen and self.training and torch.is_grad_enabled():
            raise ValueError(
                "the shared vectors are frozen, so nothing would be shared; with PEFT, call "
                "share(get_peft_model(model, config), tok), and to train with frozen tables call fold first"
            )
        return _Sum.apply(table, self.vectors, self)

    def current(self, table: Tensor) -> Tensor:
        """The shared matrix, cached until it or its parts change.

        `generate` asks for it at every token, and transformers and PEFT recognise tied layers by their
        storage.
        """

        def state(result: Tensor) -> list[tuple[int, int]]:
            return [(tensor.data_ptr(), tensor._version) for tensor in (table, self.vectors, result)]

        if self.kept is None or self.kept[0] != state(self.kept[1]):
            # A tensor that is made in inference mode has no version.
            with torch.inference_mode(False), torch.no_grad():
                result = table + self.matrix(self.vectors).to(table)
            self.kept = state(result), result
        return self.kept[1]


def _entries(sharing: Sharing, height: int) -> tuple[Tensor, Tensor, Tensor]:
    """The sparse entries that sum each token's delta, its translations' deltas and its language's vector."""
    tokens = torch.arange(height)
    linked = torch.arange(len(sharing)).repeat_interleave(torch.tensor(sharing.row_starts).diff())
    language = torch.tensor(sharing.token_languages)
    spoken = (language >= 0).nonzero().flatten()
    rows = [tokens, linked, spoken]
    columns = [tokens, torch.tensor(sharing.columns, dtype=torch.long), height + language[spoken]]
    weights = [torch.ones(height), torch.tensor(sharing.weights), torch.ones(len(spoken))]
    return torch.cat(rows), torch.cat(columns), torch.cat(weights)
