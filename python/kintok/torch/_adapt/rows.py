"""The new tokens' rows in a model's tables, and where they start."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

# How much more each piece counts than its neighbour, where a token is read and where it is predicted.
LEANING = 2.0


class NewRows:
    """The rows of `ids`, read and written in 32 bits. No other row of the model is ever changed."""

    def __init__(self, model: Any, ids: list[int]) -> None:
        self.model, self.ids = model, torch.tensor(ids, device=model.device)

    @property
    def is_tied(self) -> bool:
        return self.model.get_input_embeddings().weight is self.model.get_output_embeddings().weight

    def slots(self) -> Tensor:
        """For each row of the table, its place among the new ones. All old rows have the place after the last."""
        places = torch.arange(len(self.ids), device=self.ids.device)
        slots = places.new_full((len(self.model.get_input_embeddings().weight),), len(self.ids))
        return slots.index_copy(0, self.ids, places)

    def inputs(self) -> Tensor:
        return self.model.get_input_embeddings().weight[self.ids].float()

    def outputs(self) -> Tensor:
        """If the head has a bias, that is the last column."""
        head = self.model.get_output_embeddings()
        bias = [] if head.bias is None else [head.bias[self.ids, None]]
        return torch.cat([head.weight[self.ids], *bias], dim=1).float()

    def like_outputs(self, hidden: Tensor) -> Tensor:
        """`hidden`, with a column of ones for the bias if there is one."""
        has_bias = self.model.get_output_embeddings().bias is not None
        return torch.nn.functional.pad(hidden, (0, int(has_bias)), value=1.0)

    @torch.no_grad()
    def set_inputs(self, rows: Tensor) -> None:
        table = self.model.get_input_embeddings().weight
        table[self.ids] = rows.to(table)

    @torch.no_grad()
    def set_outputs(self, rows: Tensor) -> None:
        head = self.model.get_output_embeddings()
        head.weight[self.ids] = rows[:, : head.weight.shape[1]].to(head.weight)
        if head.bias is not None:
            head.bias[self.ids] = rows[:, -1].to(head.bias)


def start_from_pieces(rows: NewRows, pieces: list[list[int]], leaning: float = LEANING) -> None:
    """A token is read most like its last piece, and predicted most like its first.

    A tied row starts as it is read, since the fit that follows can mend only how it is predicted.
    """
    inputs, outputs = [], []
    for own in pieces:
        # A character that the old tokenizer dropped has no pieces.
        old = NewRows(rows.model, own or [0])
        late = torch.arange(len(old.ids), device=old.ids.device) * math.log(leaning)
        inputs.append(late.softmax(0) @ old.inputs())
        outputs.append((late if rows.is_tied else -late).softmax(0) @ old.outputs())
    rows.set_inputs(torch.stack(inputs))
    rows.set_outputs(torch.stack(outputs))


def start_outputs(rows: NewRows, pieces: list[list[int]], is_taught: list[bool]) -> None:
    """The rows come with their meaning, if links taught them one. They must predict by their spelling.

    A tied row keeps all of its meaning: a fifth of spelling in it cost a third of the gain in reading Zulu.
    """
    meanings = rows.inputs()
    start_from_pieces(rows, pieces)
    rows.set_inputs(meanings.where(torch.tensor(is_taught, device=meanings.device)[:, None], rows.inputs()))
