"""Rows for the tokens that a tokenizer has gained since its model was trained."""

from __future__ import annotations

import torch
from torch import Tensor

from .._tokenizer import CoBPETokenizer, GroupedTokenizer


def old_pieces(tokenizer: GroupedTokenizer | CoBPETokenizer, old_tokens: int) -> list[list[int]]:
    """For each id from `old_tokens` on, the longest earlier tokens that spell it."""
    pieces = []
    for token in range(old_tokens, len(tokenizer)):
        rest, own = tokenizer.id_to_token(token) or "", []
        while rest:
            starts = ((end, tokenizer.token_to_id(rest[:end])) for end in range(len(rest), 0, -1))
            known = ((end, piece) for end, piece in starts if piece is not None and piece < old_tokens)
            end, piece = next(known, (1, None))
            own += [] if piece is None else [piece]
            rest = rest[end:]
        pieces.append(own)
    return pieces


def with_new_rows(table: Tensor, pieces: list[list[int]]) -> Tensor:
    """`table` on the CPU, and after it the mean of each list of pieces. With no pieces, that of all rows."""
    table = table.detach().cpu()
    if not pieces:
        return table
    return torch.cat([table, torch.stack([(table[own] if own else table).mean(0) for own in pieces])])
