"""Runs a causal or masked language model up to its head, and scores its predictions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from .._grouped import IGNORED
from .text import Batch, Batcher

ROWS_AT_ONCE = 8192


class _WidenedProduct(torch.autograd.Function):
    """Multiplies by a frozen 16-bit matrix in 32 bits, a block at a time, so that no 32-bit copy is kept."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        return torch.cat([F.linear(inputs, rows.float()) for rows in weight.split(ROWS_AT_ONCE)], dim=-1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        parts = zip(gradient.split(ROWS_AT_ONCE, dim=-1), context.weight.split(ROWS_AT_ONCE), strict=True)
        return sum(part @ rows.float() for part, rows in parts), None


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A frozen linear layer's output in 32 bits. Most CPUs multiply 16-bit numbers many times slower."""
    if weight.is_cpu and weight.dtype != torch.float32:
        product = _WidenedProduct.apply(inputs.float(), weight)
        return product if bias is None else product + bias
    return F.linear(inputs.to(weight.dtype), weight, bias).float()


class _WidenedLayers(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.linear and not kwargs and not args[1].requires_grad:
            return linear(*args).to(args[0].dtype)
        return function(*args, **(kwargs or {}))


class _Reached(Exception):
    """Carries the head's input out of the forward pass, so that no logits are computed for unneeded
    positions.
    """


def _stop(_head: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    raise _Reached(inputs[0])


class FrozenLanguageModel:
    """A language model whose weights are never changed."""

    def __init__(self, model: Any) -> None:
        self.model = model
        # Gemma caps its logits.
        self.cap = getattr(model.config.get_text_config(), "final_logit_softcapping", None)
        self.scale = self._measure_scale()

    @torch.no_grad()
    def _measure_scale(self) -> float:
        """Measures the factor by which the model scales its logits, since each family names that setting
        differently.
        """
        products: list[Tensor] = []
        ids = torch.arange(4, device=self.model.device)[None]
        with self.head.register_forward_hook(lambda _head, _inputs, output: products.append(output.clone())):
            logits = self.model(input_ids=ids).logits.float()
        if not products:
            return 1.0
        uncapped = logits if self.cap is None else self.cap * torch.atanh(logits / self.cap)
        ratios = uncapped / products[0].float()
        scale = ratios[ratios.isfinite()].median().item()
        return 1.0 if abs(scale - 1) < 0.01 else scale

    @property
    def head(self) -> Any:
        return self.model.get_output_embeddings()

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The hidden states from which the batch's targets are predicted, and those targets."""
        inputs, attended, targets = (part.to(self.model.device) for part in batch[:3])
        try:
            with self.head.register_forward_pre_hook(_stop), _WidenedLayers():
                self.model(input_ids=inputs, attention_mask=attended, use_cache=False)
        except _Reached as reached:
            return reached.args[0][targets != IGNORED].float(), targets[targets != IGNORED]
        raise ValueError(
            f"{type(self.model).__name__} predicts without its output layer, so adapt cannot fit it"
        )

    def finish(self, products: Tensor) -> Tensor:
        """Applies the model's scale and soft cap to the head's output."""
        logits = products if self.scale == 1.0 else products * self.scale
        return logits if self.cap is None else self.cap * torch.tanh(logits / self.cap)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.finish(linear(hidden, self.head.weight, self.head.bias))

    @torch.no_grad()
    def bits_per_byte(self, batcher: Batcher, texts: list[str]) -> float:
        """The cross-entropy in bits per byte. For a masked model it is extrapolated from the masked
        tokens.
        """
        total, predicted = 0.0, 0
        for batch in batcher.batches(texts):
            hidden, targets = self.read(batch)
            total += F.cross_entropy(self.logits(hidden), targets, reduction="sum").item()
            predicted += len(targets)
        tokens, length = sum(map(len, batcher.ids(texts))), sum(len(text.encode()) for text in texts)
        return total / max(predicted, 1) * tokens / math.log(2) / length
