"""A transformers causal model with kintok's embedding and head."""

from __future__ import annotations

import copy
import sys
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    GenerationMixin,
    PretrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import CausalLMOutputWithPast, MoeCausalLMOutputWithPast
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from .._grouping import Grouping
from .._tokenizer import CoBPETokenizer, GroupedTokenizer
from ._cobpe import CoBPEEmbedding, CoBPEHead
from ._grouped import IGNORED, GroupedEmbedding, GroupedHead

# transformers renamed this argument and output during version 5.
CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"


class KintokConfig(PretrainedConfig):
    model_type = "kintok"
    sub_configs = {"text_config": AutoConfig}
    has_no_defaults_at_init = True

    def __init__(self, text_config: Any = None, layers: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self.text_config = (
            AutoConfig.for_model(**text_config) if isinstance(text_config, dict) else text_config
        )
        self.layers = layers
        super().__init__(**kwargs)
        self.tie_word_embeddings = bool(layers and layers.get("is_tied"))

    @property
    def vocab_size(self) -> int:
        return self.text_config.vocab_size

    @property
    def hidden_size(self) -> int:
        return self.text_config.hidden_size


def _grouped_part(layer: Any) -> Any:
    """The layer itself, or for CoBPE the part that handles the bases."""
    return getattr(layer, "base", layer)


def _layer_settings(model: Any, grouping: Grouping, slot_sizes: Any, members: str) -> dict[str, Any]:
    """The settings of the new embedding and head, including those taken from the layers that they replace."""
    cap = getattr(model.config, "final_logit_softcapping", None)
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    return {
        "token_group": grouping.token_group,
        "token_member": grouping.token_member,
        "max_group_size": grouping.max_group_size,
        "slot_sizes": slot_sizes,
        "members": members,
        "cap": cap,
        "has_bias": getattr(head, "bias", None) is not None,
        "is_tied": head is not None and head.weight is embedding.weight,
        # Some families scale inside the layers that are replaced: Gemma its embeddings, Cohere and Granite
        # their logits.
        "scale": float(getattr(embedding, "embed_scale", 1.0)),
        "logit_scale": (getattr(model.config, "logit_scale", None) or 1.0)
        / getattr(model.config, "logits_scaling", 1.0),
    }


def _check_pretrained(
    model: Any, tokenizer: GroupedTokenizer | CoBPETokenizer, grouping: Grouping
) -> list[list[int]]:
    """Warns of the cost of reusing the model's embeddings, and returns the pieces of the tokens that it
    lacks.
    """
    rows = model.get_input_embeddings().num_embeddings
    ends = getattr(model.config, "eos_token_id", None)
    ends_alike = ends is None or tokenizer.eos_id in (ends if isinstance(ends, list) else [ends])
    new = dict(tokenizer._native.new_tokens())
    is_extended = (
        ends_alike
        and rows < grouping.vocab_size
        and all(token in new for token in range(rows, grouping.vocab_size))
    )
    if not is_extended and not 0 <= rows - grouping.vocab_size < 1024:
        raise ValueError(
            f"the model has {rows} tokens and the tokenizer {grouping.vocab_size}; "
            "group the model's own tokenizer, or one that `kintok extend` made from it"
        )
    if grouping.num_groups < grouping.vocab_size:
        warnings.warn(
            "a grouped head cannot start where the pretrained one was: expect the loss to about double until it "
            "is trained, and a model that only kintok can load. kintok.torch.share has neither cost",
            stacklevel=3,
        )
    return [new[token] for token in range(rows, grouping.vocab_size)]


def _with_new_rows(table: Tensor, pieces: list[list[int]]) -> Tensor:
    """Appends to the matrix the mean embedding of each list of pieces, or of all tokens for an empty list."""
    table = table.detach().cpu()
    return torch.cat([table, *((table[ids] if ids else table).mean(0, keepdim=True) for ids in pieces)])


class KintokForCausalLM(PreTrainedModel, GenerationMixin):
    """Any decoder, between a grouped or CoBPE embedding and head. Make one with `from_model`.

    `logits` are exact log-probabilities over the vocabulary, so `generate` works as usual. They are left
    out while training with `labels`. CoBPE also takes `modifiers`, and generates with `generate_positions`.
    """

    config_class = KintokConfig
    base_model_prefix = "decoder"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True
    _supports_sdpa = True

    def __init__(self, config: KintokConfig) -> None:
        super().__init__(config)
        layers = config.layers or {}
        self.decoder = AutoModel.from_config(config.text_config)
        dim = self.decoder.get_input_embeddings().embedding_dim
        self.decoder.set_input_embeddings(nn.Identity())
        grouping = Grouping(layers["token_group"], layers["token_member"], layers["max_group_size"])
        self.is_cobpe = layers["slot_sizes"] is not None
        members, bias = layers["members"], layers.get("has_bias", False)
        if self.is_cobpe:
            self.embedding: Any = CoBPEEmbedding(grouping, layers["slot_sizes"], dim, members)
            self.head: Any = CoBPEHead(grouping, layers["slot_sizes"], dim, members, bias=bias)
        else:
            self.embedding = GroupedEmbedding(grouping, dim, members)
            self.head = GroupedHead(grouping, dim, members, bias=bias)
        _grouped_part(self.head).cap = layers.get("cap")
        if config.tie_word_embeddings:
            base = "base." if self.is_cobpe else ""
            shared = {"group": "group", "own": "member"} if members == "token" else {"group": "group"}
            self._tied_weights_keys = {
                f"head.{base}{tied}$": f"embedding.{base}{source}$" for tied, source in shared.items()
            }
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.embedding

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any
    ) -> nn.Module:
        """The size is the grouping's, so only that size is accepted."""
        if new_num_tokens not in (None, self.config.vocab_size):
            raise ValueError(
                f"this model has the {self.config.vocab_size} tokens of its grouping; add tokens with `kintok extend`, "
                "and call from_model with the plain model and the new tokenizer"
            )
        return self.embedding

    @classmethod
    def from_model(
        cls,
        model: Any,
        tokenizer: GroupedTokenizer | CoBPETokenizer,
        *,
        grouping: Grouping | None = None,
        pretrained_embeddings: bool = False,
        members: str = "token",
    ) -> KintokForCausalLM:
        """Copies the decoder of a causal `model`, and gives it layers for `tokenizer`.

        With `pretrained_embeddings` they start from the model's own, whose ids must be the tokenizer's. Tokens
        that `extend` has added start as the mean of their pieces. A grouped head cannot give the probabilities
        that the model's own did, so the loss rises sharply until it is trained; `share` has no such cost.
        `grouping` takes the place of the tokenizer's, as `Grouping.flat(n)` does for CoBPE without groups.
        """
        grouping = grouping or tokenizer.grouping
        embedding = model.get_input_embeddings()
        pieces = _check_pretrained(model, tokenizer, grouping) if pretrained_embeddings else []
        slot_sizes = tokenizer.slot_sizes if isinstance(tokenizer, CoBPETokenizer) else None
        layers = _layer_settings(model, grouping, slot_sizes, members)
        ids = {
            "pad_token_id": tokenizer.pad_id,
            "bos_token_id": tokenizer.bos_id,
            "eos_token_id": tokenizer.eos_id,
        }
        decoder_config = {**model.config.to_dict(), **ids, "vocab_size": grouping.vocab_size}
        wrapped = cls(KintokConfig(decoder_config, layers, **ids))
        wanted = wrapped.decoder.state_dict()
        wrapped.decoder.load_state_dict(
            {name: value for name, value in model.base_model.state_dict().items() if name in wanted}
        )
        if pretrained_embeddings:
            head = model.get_output_embeddings()
            bias = _with_new_rows(head.bias, pieces) if layers["has_bias"] else None
            _grouped_part(wrapped.embedding).start_from(_with_new_rows(embedding.weight, pieces))
            _grouped_part(wrapped.head).start_from(_with_new_rows(head.weight, pieces), bias)
        if getattr(model, "generation_config", None) is not None:
            wrapped.generation_config = copy.deepcopy(model.generation_config)
            for name, value in ids.items():
                # The model's own ids mean something only with its own tokenizer.
                if not pretrained_embeddings or getattr(wrapped.generation_config, name) is None:
                    setattr(wrapped.generation_config, name, value)
        return wrapped.to(model.device, model.dtype).train(model.training)

    def _decode(self, input_ids: Tensor, modifiers: Tensor | None, **arguments: Any) -> Any:
        if self.is_cobpe and modifiers is None:
            raise ValueError(
                "a CoBPE model needs modifiers beside input_ids; to generate, use generate_positions"
            )
        embedded = self.embedding(input_ids, modifiers) if self.is_cobpe else self.embedding(input_ids)
        output = self.decoder(inputs_embeds=embedded * self.config.layers.get("scale", 1.0), **arguments)
        if self.config.layers.get("logit_scale", 1.0) != 1.0:
            output.last_hidden_state = output.last_hidden_state * self.config.layers["logit_scale"]
        return output

    def _loss(self, hidden: Tensor, labels: Tensor, modifiers: Tensor | None, batch_tokens: Any) -> Tensor:
        targets = [labels] if modifiers is None else [labels, modifiers]
        mean = self.head.loss(hidden[:, :-1], *(target[:, 1:] for target in targets))
        if batch_tokens is None:
            return mean
        # With accumulated gradients, each token of the whole batch weighs the same.
        return mean * (labels[:, 1:] != IGNORED).sum() / torch.as_tensor(batch_tokens, device=mean.device)

    def _balancing_loss(self, router_logits: Any, attention_mask: Tensor | None) -> Tensor | None:
        """A mixture of experts' auxiliary loss, by its own family's function."""
        function = getattr(sys.modules[type(self.decoder).__module__], "load_balancing_loss_func", None)
        if function is None or not router_logits:
            return None
        experts, chosen = router_logits[0].shape[-1], self.config.text_config.num_experts_per_tok
        return function(router_logits, experts, chosen, attention_mask)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        modifiers: Tensor | None = None,
        labels: Tensor | None = None,
        position_ids: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        batch_tokens = kwargs.pop("num_items_in_batch", None)
        if self.is_cobpe and self.training and labels is None:
            raise ValueError(
                "a loss from these logits, as with label smoothing, leaves the modifiers untrained; pass labels"
            )
        if kwargs.pop("inputs_embeds", None) is not None:
            raise ValueError("this model takes input_ids, not inputs_embeds")
        output = self._decode(
            input_ids,
            modifiers,
            attention_mask=attention_mask,
            position_ids=position_ids,
            use_cache=labels is None if use_cache is None else use_cache,
            **kwargs,
        )
        hidden, loss, logits = output.last_hidden_state, None, None
        if labels is not None:
            loss = self._loss(hidden, labels, modifiers, batch_tokens)
        if labels is None or not self.training:
            logits = _grouped_part(self.head).log_probs(hidden[:, -logits_to_keep:])
        fields = {
            "logits": logits,
            CACHE: getattr(output, CACHE),
            "hidden_states": output.hidden_states,
            "attentions": output.attentions,
        }
        balancing = self._balancing_loss(getattr(output, "router_logits", None), attention_mask)
        if balancing is None:
            return CausalLMOutputWithPast(loss=loss, **fields)
        if loss is not None:
            loss = loss + self.config.text_config.router_aux_loss_coef * balancing
        return MoeCausalLMOutputWithPast(
            loss=loss, aux_loss=balancing, router_logits=output.router_logits, **fields
        )

    def generate_positions(
        self,
        input_ids: Tensor,
        modifiers: Tensor,
        max_new_positions: int,
        temperature: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> tuple[Tensor, Tensor]:
        """CoBPE: continues prompts of one length, and returns all ids and modifiers. It stops once each has ended."""
        new_ids, new_modifiers, cache, end = input_ids, modifiers, None, self.config.eos_token_id
        ended = torch.zeros_like(input_ids[:, :1], dtype=torch.bool)
        with torch.no_grad():
            for _ in range(max_new_positions):
                output = self._decode(new_ids, new_modifiers, use_cache=True, **{CACHE: cache})
                cache = getattr(output, CACHE)
                new_ids, new_modifiers = self.head.sample(
                    output.last_hidden_state[:, -1:], temperature, generator
                )
                if end is not None:
                    ended = ended | (new_ids == end)
                    new_ids, new_modifiers = (
                        new_ids.masked_fill(ended, end),
                        new_modifiers.masked_fill(ended.unsqueeze(-1), 0),
                    )
                input_ids, modifiers = (
                    torch.cat([input_ids, new_ids], 1),
                    torch.cat([modifiers, new_modifiers], 1),
                )
                if ended.all():
                    break
        return input_ids, modifiers


AutoConfig.register(KintokConfig.model_type, KintokConfig, exist_ok=True)
AutoModelForCausalLM.register(KintokConfig, KintokForCausalLM, exist_ok=True)
# `Trainer` shifts the labels for label smoothing only if it finds the class's name here.
MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[KintokConfig.model_type] = KintokForCausalLM.__name__
