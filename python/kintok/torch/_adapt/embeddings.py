"""Access to the new tokens' embeddings in a language model, and their initialisation from subword pieces."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

# The factor by which a piece's weight exceeds its neighbour's in `start_from_pieces`.
LEANING = 2.0


class NewEmbeddings:
    """Reads and writes the embeddings of `ids` as 32-bit floats. No other embedding is ever changed."""

    def __init__(self, model: Any, ids: list[int]) -> None:
        self.model, self.ids = model, torch.tensor(ids, device=model.device)

    @property
    def is_tied(self) -> bool:
        return self.model.get_input_embeddings().weight is self.model.get_output_embeddings().weight

    def slots(self) -> Tensor:
        """Each token id's index among the new tokens. All original tokens share the index after the last."""
        indices = torch.arange(len(self.ids), device=self.ids.device)
        slots = indices.new_full((len(self.model.get_input_embeddings().weight),), len(self.ids))
        return slots.index_copy(0, self.ids, indices)

    def inputs(self) -> Tensor:
        return self.model.get_input_embeddings().weight[self.ids].float()

    def outputs(self) -> Tensor:
        """The output embeddings, with the bias as a last column if the head has one."""
        head = self.model.get_output_embeddings()
        bias = [] if head.bias is None else [head.bias[self.ids, None]]
        return torch.cat([head.weight[self.ids], *bias], dim=1).float()

    def like_outputs(self, hidden: Tensor) -> Tensor:
        """`hidden`, with a column of ones for the bias if there is one."""
        has_bias = self.model.get_output_embeddings().bias is not None
        return torch.nn.functional.pad(hidden, (0, int(has_bias)), value=1.0)

    @torch.no_grad()
    def set_inputs(self, values: Tensor) -> None:
        matrix = self.model.get_input_embeddings().weight
        matrix[self.ids] = values.to(matrix)

    @torch.no_grad()
    def set_outputs(self, values: Tensor) -> None:
        head = self.model.get_output_embeddings()
        head.weight[self.ids] = values[:, : head.weight.shape[1]].to(head.weight)
        if head.bias is not None:
            head.bias[self.ids] = values[:, -1].to(head.bias)


def start_from_pieces(embeddings: NewEmbeddings, pieces: list[list[int]], leaning: float = LEANING) -> None:
    """Sets each embedding to a weighted mean of its pieces', favouring the last at the input and the first
    at the output.

    With tied embeddings the input weighting is used, because the later fit sees only the output side.
    """
    inputs, outputs = [], []
    for token_pieces in pieces:
        # A character that the old tokenizer dropped has no pieces.
        old = NewEmbeddings(embeddings.model, token_pieces or [0])
        late = torch.arange(len(old.ids), device=old.ids.device) * math.log(leaning)
        inputs.append(late.softmax(0) @ old.inputs())
        outputs.append((late if embeddings.is_tied else -late).softmax(0) @ old.outputs())
    embeddings.set_inputs(torch.stack(inputs))
    embeddings.set_outputs(torch.stack(outputs))


def start_outputs(embeddings: NewEmbeddings, pieces: list[list[int]], is_aligned: list[bool]) -> None:
    """Initialises the output embeddings from the pieces, and keeps the input embeddings that come from
    alignment.

    With tied embeddings, one vector is both input and output. It then starts from the aligned source
    tokens alone, since mixing in the pieces lowers comprehension and does not improve prediction.
    """
    aligned = embeddings.inputs()
    start_from_pieces(embeddings, pieces)
    embeddings.set_inputs(
        aligned.where(torch.tensor(is_aligned, device=aligned.device)[:, None], embeddings.inputs())
    )
