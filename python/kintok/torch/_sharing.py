"""Soft sharing: while a model trains, each token's vector moves with those of its translations.

A shared layer keeps its table as `weight`, frozen, and trains a second table that starts at zero:

    vector = weight[token] + own[token] + sum(share * own[translation]) + language[token's language]

The sum is an ordinary table again, so folding it into `weight` leaves the plain model.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.hooks import RemovableHandle

from .._sharing import Sharing
from .._tokenizer import GroupedTokenizer

Model = TypeVar("Model", bound=nn.Module)


class SparseRows(nn.Module):
    """A sparse matrix that multiplies dense ones. It is no part of a checkpoint, since the tokenizer has it."""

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


class _Product(torch.autograd.Function):
    """Going back through the transposed matrix is faster than scattering, and deterministic."""

    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: SparseRows, transposed: SparseRows) -> Tensor:
        context.transposed = transposed
        return matrix(dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient.contiguous()), None, None


class SharedVectors(nn.Module):
    """What training has added to one table. `vectors` has a row for each token, then for each language."""

    def __init__(self, table: Tensor, sharing: Sharing) -> None:
        super().__init__()
        height, width = len(table), len(table) + len(sharing.languages)
        rows, columns, weights = _entries(sharing, height)
        self.matrix = SparseRows(rows, columns, weights, height).to(table.device)
        self.transposed = SparseRows(columns, rows, weights, width).to(table.device)
        self.vectors = nn.Parameter(table.new_zeros(width, table.shape[1]))
        self.height = height

    def forward(self, table: Tensor) -> Tensor:
        if len(table) != self.height:
            raise ValueError("the vocabulary was resized after share; fold, resize, and share again")
        return table + _Product.apply(self.vectors, self.matrix, self.transposed).to(table)


def _entries(sharing: Sharing, height: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, columns and weights that mix tokens' own vectors, their translations' and their languages'."""
    tokens = torch.arange(height)
    linked = torch.arange(len(sharing)).repeat_interleave(torch.tensor(sharing.row_starts).diff())
    language = torch.tensor(sharing.token_languages)
    spoken = (language >= 0).nonzero().flatten()
    rows = [tokens, linked, spoken]
    columns = [tokens, torch.tensor(sharing.columns, dtype=torch.long), height + language[spoken]]
    weights = [torch.ones(height), torch.tensor(sharing.weights), torch.ones(len(spoken))]
    return torch.cat(rows), torch.cat(columns), torch.cat(weights)


class _Link:
    """Has one layer compute with the shared table, whatever its class does with `weight`.

    Of the layers that are tied to one table, only the `owner` holds the trained vectors, as `sharing`.
    """

    def __init__(self, layer: nn.Module, owner: nn.Module) -> None:
        self.owner = owner
        self.handles = [
            layer.register_forward_pre_hook(self.lend),
            layer.register_forward_hook(self.take_back, always_call=True),
        ]

    def table(self, layer: nn.Module) -> Tensor:
        return self.owner.sharing(layer.weight)

    def lend(self, layer: nn.Module, _inputs: object) -> None:
        # An attribute hides the parameter of the same name, which stays registered and tied.
        vars(layer)["weight"] = self.table(layer)

    def take_back(self, layer: nn.Module, _inputs: object, _output: object) -> None:
        vars(layer).pop("weight", None)


@dataclass
class _Record:
    """What `fold` has to undo on the model itself."""

    handles: list[RemovableHandle]
    frozen_before: bool


def _linked_layers(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, layer in model.named_modules(remove_duplicate=False):
        if hasattr(layer, "_sharing_link"):
            yield name, layer


@torch.no_grad()
def _save_folded(model: nn.Module, state: dict[str, Tensor], prefix: str, _metadata: object) -> None:
    """Saves the folded tables under the usual names, so that any checkpoint also loads as the plain model."""
    tables: dict[tuple[nn.Module, Tensor], Tensor] = {}
    for name, layer in _linked_layers(model):
        # Tied layers get the very same tensor, which is how transformers knows to write it once.
        key = (layer._sharing_link.owner, layer.weight)
        if key not in tables:
            tables[key] = layer._sharing_link.table(layer)
        if f"{prefix}{name}.weight" in state:
            state[f"{prefix}{name}.weight"] = tables[key]


@torch.no_grad()
def _load_folded(model: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Takes the trained vectors out of the folded tables again. A plain model's checkpoint has none."""
    layers = dict(_linked_layers(model))
    for name, layer in layers.items():
        owner = layer._sharing_link.owner
        if f"{prefix}{name}.weight" in state and isinstance(owner.sharing, SharedVectors):
            owner_name = next(own for own, candidate in layers.items() if candidate is owner)
            zeros = torch.zeros_like(owner.sharing.vectors)
            vectors = state.setdefault(f"{prefix}{owner_name}.sharing.vectors", zeros).to(zeros)
            table = state[f"{prefix}{name}.weight"]
            state[f"{prefix}{name}.weight"] = table - owner.sharing.matrix(vectors).to(table)


def _tables(model: Any, tokens: int) -> list[Tensor]:
    """The input table, and the output table if there is another."""
    layers = [model.get_input_embeddings(), model.get_output_embeddings()]
    tables = [getattr(layer, "weight", None) for layer in layers if layer is not None]
    for table in tables:
        if not isinstance(table, nn.Parameter) or not table.is_floating_point() or table.is_meta:
            raise ValueError("share needs plain embeddings; load them unquantised, and onto one device")
        if len(table) < tokens:
            raise ValueError(
                f"the model has {len(table)} rows for {tokens} tokens; "
                f"call model.resize_token_embeddings({tokens}) first, or use the model's own tokenizer"
            )
    return list(dict.fromkeys(tables))


def share(model: Model, tokenizer: GroupedTokenizer | Sharing) -> Model:
    """Has each token's vector train together with its translations', at the input and at the output.

    It changes `model` in place, and leaves its class and its outputs as they are. Call it before making the
    optimizer, and `fold` when training is done.
    """
    if any(_linked_layers(model)):
        raise ValueError("the model is shared already; to share by other weights, call fold(model) first")
    sharing = tokenizer if isinstance(tokenizer, Sharing) else tokenizer.sharing()
    tables = _tables(model, len(sharing))
    for table in tables:
        # An encoder and a decoder can each have a layer of their own for one table.
        layers = [layer for layer in model.modules() if getattr(layer, "weight", None) is table]
        layers[0].sharing = SharedVectors(table, sharing)
        for layer in layers:
            layer._sharing_link = _Link(layer, layers[0])
    handles = [
        model.register_state_dict_post_hook(_save_folded),
        model.register_load_state_dict_pre_hook(_load_folded),
    ]
    model._sharing_record = _Record(handles, frozen_before=not tables[0].requires_grad)
    for table in tables:
        table.requires_grad_(False)
    return model


@torch.no_grad()
def fold(model: Model) -> Model:
    """Adds what sharing has learned into the tables, in place. What is left is the plain model."""
    layers = dict.fromkeys(layer for _, layer in _linked_layers(model))
    shared = [module for module in model.modules() if "_sharing_record" in vars(module)]
    if not layers or not shared:
        raise ValueError("the model is not shared, so there is nothing to fold; call share(model, tok) first")
    record = vars(shared[0]).pop("_sharing_record")
    tables = {layer.weight: layer._sharing_link.table(layer) for layer in layers}
    for weight, table in tables.items():
        weight.copy_(table).requires_grad_(not record.frozen_before)
    handles = record.handles
    for layer in layers:
        handles += vars(layer).pop("_sharing_link").handles
        if hasattr(layer, "sharing"):
            del layer.sharing
    for handle in handles:
        handle.remove()
    return model
