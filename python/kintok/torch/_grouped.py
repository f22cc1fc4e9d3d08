from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._grouping import Grouping

IGNORED = -100


def normal(*shape: int, std: float = 0.02) -> nn.Parameter:
    return nn.Parameter(torch.randn(*shape) * std)


def draw(logits: Tensor, temperature: float, generator: torch.Generator | None) -> Tensor:
    """One index along the last axis. A temperature of 0 takes the likeliest."""
    if temperature == 0:
        return logits.argmax(-1)
    probabilities = (logits.float() / temperature).softmax(-1).reshape(-1, logits.shape[-1])
    return torch.multinomial(probabilities, 1, generator=generator).view(logits.shape[:-1])


class _Grouped(nn.Module):
    """Holds a grouping as buffers, so that it is moved between devices and saved with the weights."""

    def __init__(self, grouping: Grouping, members: str) -> None:
        super().__init__()
        if members not in ("token", "shared"):
            raise ValueError("members must be 'token' or 'shared'")
        self.is_shared = members == "shared"
        self.vocab_size, self.num_groups = grouping.vocab_size, grouping.num_groups
        groups = grouping.groups()
        # Each token in a group of several has a member embedding. All other tokens use index 0, which stays
        # zero.
        shared = [token for members in groups if len(members) > 1 for token in members]
        rows = dict(zip(shared, range(1, len(shared) + 1), strict=True))
        width = max(map(len, groups))
        self.num_rows = len(shared) + 1
        self.register_buffer("token_group", torch.tensor(grouping.token_group))
        self.register_buffer("token_member", torch.tensor(grouping.token_member))
        self.register_buffer(
            "token_row", torch.tensor([rows.get(token, 0) for token in range(self.vocab_size)])
        )
        self.register_buffer(
            "group_tokens", torch.tensor([members + [-1] * (width - len(members)) for members in groups])
        )

    def _split(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Decomposes a `[vocab_size, dim]` matrix into each group's mean and each token's residual."""
        weight = weight.detach().float()[: self.vocab_size]
        sums = weight.new_zeros(self.num_groups, weight.shape[1]).index_add_(0, self.token_group, weight)
        means = sums / torch.bincount(self.token_group).unsqueeze(1)
        rows = weight.new_zeros(self.num_rows, weight.shape[1]).index_add_(
            0, self.token_row, weight - means[self.token_group]
        )
        return means, rows


class GroupedEmbedding(_Grouped):
    """A token's embedding is the sum of a group embedding and a member embedding.

    With `members="token"` each grouped token has its own member embedding. With `members="shared"` there
    is one for each member number, which saves parameters.
    """

    def __init__(self, grouping: Grouping, dim: int, members: str = "token") -> None:
        super().__init__(grouping, members)
        self.group = normal(self.num_groups, dim)
        self.member = normal(grouping.max_group_size if self.is_shared else self.num_rows, dim, std=0.01)
        if not self.is_shared:
            self.member.data[0] = 0

    def forward(self, ids: Tensor) -> Tensor:
        group = F.embedding(self.token_group[ids], self.group)
        if self.is_shared:
            return group + F.embedding(self.token_member[ids], self.member)
        return group + F.embedding(self.token_row[ids], self.member, padding_idx=0)

    def start_from(self, weight: Tensor) -> None:
        """Initialises from a flat embedding matrix: exactly with `members="token"`, else by its groups'
        means.
        """
        means, rows = self._split(weight)
        self.group.data.copy_(means)
        self.member.data.copy_(torch.zeros_like(self.member) if self.is_shared else rows)


class GroupedHead(_Grouped):
    """A two-level hierarchical softmax: p(token) = p(group) p(member | group). Absent members are masked.

    A member's logit is the hidden state times the sum of two vectors. One belongs to the member number,
    and can learn the language. With `members="token"` the other belongs to the token, and with `"shared"`
    it is the group's vector, gated by the member number.
    """

    cap: float | None = None
    """Soft-caps the groups' logits, as Gemma 2 does."""

    def __init__(self, grouping: Grouping, dim: int, members: str = "token", *, bias: bool = False) -> None:
        super().__init__(grouping, members)
        self.group = normal(self.num_groups, dim)
        self.member = normal(self.group_tokens.shape[1], dim)
        self.group_bias = nn.Parameter(torch.zeros(self.num_groups)) if bias else None
        self.member_bias = nn.Parameter(torch.zeros(self.group_tokens.shape)) if bias else None
        if self.is_shared:
            self.gate = normal(self.group_tokens.shape[1], dim, std=1.0)
        else:
            self.own = nn.Parameter(torch.zeros(self.num_rows, dim))

    def _member_vectors(self, group: Tensor) -> Tensor:
        """`[..., members, dim]` for the given groups."""
        if self.is_shared:
            return self.member + self.gate * F.embedding(group, self.group).unsqueeze(-2)
        return self.member + F.embedding(self.token_row[self.group_tokens[group]], self.own, padding_idx=0)

    def _group_logits(self, hidden: Tensor) -> Tensor:
        if self.num_rows == 1 and self.training:
            # If no member is predicted these parameters get no gradient, which DistributedDataParallel
            # refuses.
            unused = [self.member, self.gate if self.is_shared else self.own, self.member_bias]
            hidden = hidden + sum(0 * part.sum() for part in unused if part is not None)
        logits = F.linear(hidden, self.group, self.group_bias)
        return logits if self.cap is None else self.cap * torch.tanh(logits / self.cap)

    def _masked(self, logits: Tensor, group: Tensor) -> Tensor:
        if self.member_bias is not None:
            logits = logits + self.member_bias[group]
        return logits.masked_fill(self.group_tokens[group] < 0, -torch.inf)

    def member_logits(self, hidden: Tensor, group: Tensor) -> Tensor:
        """`[..., members]`, with minus infinity where the group has no such member."""
        return self._masked((self._member_vectors(group) * hidden.unsqueeze(-2)).sum(-1), group)

    def _member_of(self, ids: Tensor) -> Tensor:
        return (self.group_tokens[self.token_group[ids]] == ids.unsqueeze(-1)).int().argmax(-1)

    def log_prob(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """The log-probability of each id, without scoring the whole vocabulary."""
        hidden, group = hidden.reshape(-1, hidden.shape[-1]), self.token_group[ids].flatten()
        loss = F.cross_entropy(self._group_logits(hidden).float(), group, reduction="none")
        if self.num_rows > 1:
            loss = loss + F.cross_entropy(
                self.member_logits(hidden, group).float(), self._member_of(ids).flatten(), reduction="none"
            )
        return -loss.view(ids.shape)

    def loss(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """The mean cross-entropy. Ids of -100 are ignored."""
        kept = ids != IGNORED
        return -self.log_prob(hidden[kept], ids[kept]).sum() / kept.sum().clamp(min=1)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """The exact log-probability of every token: `[..., vocab_size]`."""
        result = self._group_logits(hidden).float().log_softmax(-1)[..., self.token_group]
        if self.num_rows == 1:
            return result
        shared = (self.group_tokens[:, 1] >= 0).nonzero().squeeze(1)
        tokens = self.group_tokens[shared]
        logits = torch.einsum("...d,gmd->...gm", hidden, self._member_vectors(shared)).float()
        members = self._masked(logits, shared).log_softmax(-1)
        return result.index_add(-1, tokens[tokens >= 0], members[..., tokens >= 0])

    def forward(self, hidden: Tensor) -> Tensor:
        return self.log_probs(hidden)

    def sample(
        self, hidden: Tensor, temperature: float = 1.0, generator: torch.Generator | None = None
    ) -> Tensor:
        """Draws a group and then a member, and returns the ids. A temperature of 0 takes the likeliest of each."""
        group = draw(self._group_logits(hidden), temperature, generator)
        return self.group_tokens[group, draw(self.member_logits(hidden, group), temperature, generator)]

    def vectors(self, ids: Tensor) -> Tensor:
        """Each id's output embedding: its group's plus its member's."""
        group = self.token_group[ids]
        members = F.one_hot(self._member_of(ids), self.member.shape[0]).to(self.group.dtype).unsqueeze(-1)
        return F.embedding(group, self.group) + (self._member_vectors(group) * members).sum(-2)

    def start_from(self, weight: Tensor, bias: Tensor | None = None) -> None:
        """Initialises from a flat head. A group gets its members' mean, which only approximates their
        probability.
        """
        if bias is not None and self.group_bias is not None and self.member_bias is not None:
            means, rows = self._split(bias.unsqueeze(1))
            self.group_bias.data.copy_(means[:, 0])
            self.member_bias.data.copy_(rows[self.token_row[self.group_tokens], 0])
        means, rows = self._split(weight)
        self.group.data.copy_(means)
        if not self.is_shared:
            self.member.data.zero_()
            self.own.data.copy_(rows)
