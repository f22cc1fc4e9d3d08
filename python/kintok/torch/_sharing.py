"""Soft sharing: during training, each token's embedding moves with those of its translations.

A shared layer keeps its embedding matrix frozen, and trains `SharedVectors` beside it. Its `weight` is
their sum, for any code that reads or saves it. That is an ordinary matrix, so `fold` leaves a plain model.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.utils.hooks import RemovableHandle

from .._sharing import Sharing
from .._tokenizer import GroupedTokenizer
from ._shared_vectors import SharedVectors

Model = TypeVar("Model", bound=nn.Module)


@dataclass
class _Link:
    """Connects tied layers to their trained vectors, which only the `owner` registers, as `sharing`."""

    owner: Any
    was_frozen: bool
    handles: list[RemovableHandle]


class _SharedLayer(nn.Module):
    """A mixin for an embedding or output layer. The frozen matrix stays its registered, tied parameter."""

    plain_class: type
    link: _Link

    @property
    def frozen(self) -> Any:
        return self._parameters["weight"]

    @property
    def weight(self) -> Tensor:
        # FSDP must find its own shards here. It gathers them before any layer runs.
        if "link" not in vars(self) or isinstance(self.frozen, DTensor):
            return self.frozen
        if getattr(self, "num_embeddings", len(self.frozen)) != len(self.frozen):
            raise ValueError(
                "the vocabulary was resized after share; resize a plain model, and then share it"
            )
        table = self.link.owner.sharing(self.frozen)
        # transformers ties layers by assigning one's `weight` to another, and takes only a parameter.
        table._is_param, table.frozen = True, self.frozen
        return table

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            self._parameters[name] = getattr(value, "frozen", value)
        else:
            super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _blank_layer, (self.plain_class,), vars(self)


@functools.cache
def _shared_class(plain: type) -> Any:
    return type(plain.__name__, (_SharedLayer, plain), {"plain_class": plain})


def _blank_layer(plain: type) -> Any:
    return object.__new__(_shared_class(plain))


def _shared_layers(model: nn.Module) -> list[_SharedLayer]:
    return [layer for layer in model.modules() if isinstance(layer, _SharedLayer) and "link" in vars(layer)]


def _whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _plus(table: Tensor, sharing: Any, vectors: Tensor, sign: int = 1) -> Tensor:
    added = sharing.matrix(_whole(vectors).to(sharing.matrix.columns.device))
    whole = _whole(table) + sign * added.to(table.device, table.dtype)
    return (
        distribute_tensor(whole, table.device_mesh, table.placements) if isinstance(table, DTensor) else whole
    )


@torch.no_grad()
def _folded(layer: _SharedLayer) -> Tensor:
    sharing = layer.link.owner.sharing
    if isinstance(layer.frozen, DTensor):
        return _plus(layer.frozen, sharing, sharing.vectors)
    return layer.weight.detach()


def _save_folded(layer: _SharedLayer, state: dict[str, Tensor], prefix: str, _metadata: object) -> None:
    """Saves the folded matrix under the usual name, so that any checkpoint also loads as the plain model."""
    state[f"{prefix}weight"] = _folded(layer)


@torch.no_grad()
def _load_folded(layer: _SharedLayer, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Subtracts the trained vectors from a checkpoint's folded matrix. A plain checkpoint has none."""
    sharing = layer.link.owner.sharing
    if f"{prefix}weight" in state and isinstance(sharing, SharedVectors):
        sharing.kept = None
        # The owner comes first in the model, so a tied layer finds the vectors loaded.
        vectors: Tensor = sharing.vectors
        if layer is layer.link.owner:
            vectors = state.setdefault(f"{prefix}sharing.vectors", torch.zeros_like(vectors))
        state[f"{prefix}weight"] = _plus(state[f"{prefix}weight"], sharing, vectors, -1)


def _tables(model: nn.Module, tokens: int) -> list[Tensor]:
    """The input embedding matrix, and the output matrix if it is not tied."""
    # A `SentenceTransformer` holds its transformers model inside.
    inner: Any = next((part for part in model.modules() if hasattr(part, "get_output_embeddings")), None)
    if inner is None:
        raise TypeError(
            f"share takes a transformers model, or one that holds one, not a {type(model).__name__}"
        )
    layers = [
        part for part in (inner.get_input_embeddings(), inner.get_output_embeddings()) if part is not None
    ]
    if any(hasattr(layer, "base_layer") for layer in layers):
        raise ValueError("share trains the embeddings and the head itself; take them out of target_modules")

    tables: list[Any] = [getattr(layer, "weight", None) for layer in layers]
    if not all(
        isinstance(part, nn.Parameter) and part.is_floating_point() and not part.is_meta for part in tables
    ):
        raise ValueError("share needs plain embeddings; load them unquantised, and onto one device")
    if any(isinstance(table, DTensor) for table in tables):
        raise ValueError("the model is sharded already; call share before fully_shard")
    if len(tables[0]) < tokens:
        raise ValueError(
            f"the model has {len(tables[0])} embeddings for {tokens} tokens; "
            f"call model.resize_token_embeddings({tokens}) first, or use the model's own tokenizer"
        )
    # DeBERTa reports a dense layer as its output embeddings, and predicts with the input matrix.
    return [table for table in dict.fromkeys(tables) if len(table) >= tokens]


def _save_tables_with_adapter(model: Any) -> None:
    """PEFT saves only the adapter, unless it is told that the embeddings have changed too."""
    if getattr(model, "_hf_peft_config_loaded", False):
        raise ValueError(
            "saving would drop the shared tables; use peft.get_peft_model in place of add_adapter"
        )
    if hasattr(type(model), "peft_config"):
        model.save_pretrained = functools.partial(model.save_pretrained, save_embedding_layers=True)


def share(model: Model, tokenizer: GroupedTokenizer | Sharing) -> Model:
    """Makes each token's input and output embeddings train together with those of its translations.

    It changes `model` in place, and leaves its class and its outputs as they are. Call it before making
    the optimizer, and call `fold` when training is done.
    """
    if _shared_layers(model):
        raise ValueError("the model is shared already; to share by other weights, call fold(model) first")
    sharing = tokenizer if isinstance(tokenizer, Sharing) else tokenizer.sharing()
    tables = _tables(model, len(sharing))
    _save_tables_with_adapter(model)

    for table in tables:
        # An encoder and a decoder can have separate layers for one embedding matrix.
        layers: list[Any] = [layer for layer in model.modules() if layer._parameters.get("weight") is table]
        layers[0].sharing = SharedVectors(table, sharing).train(layers[0].training)
        for layer in layers:
            handles = [
                layer.register_state_dict_post_hook(_save_folded),
                layer.register_load_state_dict_pre_hook(_load_folded),
            ]
            layer.link = _Link(layers[0], not table.requires_grad, handles)
            layer.__class__ = _shared_class(layer.__class__)
        table.requires_grad_(False)
    return model


@torch.no_grad()
def fold(model: Model) -> Model:
    """Adds what sharing has learned into the embedding matrices, in place, which leaves the plain model."""
    layers = _shared_layers(model)
    if not layers:
        raise ValueError("the model is not shared, so there is nothing to fold; call share(model, tok) first")
    # After an evaluation FSDP still holds gathered copies, and would drop any change to those.
    for reshard in filter(None, (getattr(module, "reshard", None) for module in model.modules())):
        reshard()

    folded = {layer.frozen: (_folded(layer), layer.link.was_frozen) for layer in layers}
    for frozen, (table, was_frozen) in folded.items():
        frozen.copy_(table).requires_grad_(not was_frozen)
    for layer in layers:
        for handle in layer.link.handles:
            handle.remove()
        del layer.link
        layer._modules.pop("sharing", None)
        # FSDP may have put a class of its own on top.
        if type(layer) is _shared_class(layer.plain_class):
            layer.__class__ = layer.plain_class
    return model
