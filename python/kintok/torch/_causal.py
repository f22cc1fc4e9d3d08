"""A transformers causal model with kintok's embedding and head."""

from __future__ import annotations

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
from transformers.modeling_outputs import CausalLMOutputWithPast

from .._grouping import Grouping
from .._tokenizer import CoBPETokenizer, GroupedTokenizer
from ._cobpe import CoBPEEmbedding, CoBPEHead
from ._grouped import GroupedEmbedding, GroupedHead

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


class KintokForCausalLM(PreTrainedModel, GenerationMixin):
    """Any decoder, between a grouped or CoBPE embedding and head. Make one with `from_model`.

    `logits` are exact log-probabilities over the vocabulary, so `generate` works as usual. They are left
    out while training with `labels`. CoBPE also takes `modifiers`, and generates with `generate_positions`.
    """

    config_class = KintokConfig
    base_model_prefix = "decoder"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _supports_sdpa = True

    def __init__(self, config: KintokConfig) -> None:
        super().__init__(config)
        layers = config.layers or {}
        self.decoder = AutoModel.from_config(config.text_config)
        dim = self.decoder.get_input_embeddings().embedding_dim
        self.decoder.set_input_embeddings(nn.Identity())
        grouping = Grouping(layers["token_group"], layers["token_member"], layers["max_group_size"])
        self.is_cobpe = layers["slot_sizes"] is not None
        self.post_init()
        # Made after `post_init`, because they set their own starting values.
        if self.is_cobpe:
            self.embedding: Any = CoBPEEmbedding(grouping, layers["slot_sizes"], dim, layers["members"])
            self.head: Any = CoBPEHead(grouping, layers["slot_sizes"], dim, layers["members"])
        else:
            self.embedding = GroupedEmbedding(grouping, dim, layers["members"])
            self.head = GroupedHead(grouping, dim, layers["members"])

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

        With `pretrained_embeddings` they start from the model's own, whose ids must be the tokenizer's.
        `grouping` takes the place of the tokenizer's, as `Grouping.flat(n)` does for CoBPE without groups.
        """
        grouping = grouping or tokenizer.grouping
        embedding = model.get_input_embeddings()
        if pretrained_embeddings and not 0 <= embedding.num_embeddings - grouping.vocab_size < 1024:
            raise ValueError(
                f"the model has {embedding.num_embeddings} tokens and the tokenizer {grouping.vocab_size}; "
                "group the model's own tokenizer"
            )
        slot_sizes = tokenizer.slot_sizes if isinstance(tokenizer, CoBPETokenizer) else None
        layers = {
            "token_group": grouping.token_group,
            "token_member": grouping.token_member,
            "max_group_size": grouping.max_group_size,
            "slot_sizes": slot_sizes,
            "members": members,
        }
        ids = {
            "pad_token_id": tokenizer.pad_id,
            "bos_token_id": tokenizer.bos_id,
            "eos_token_id": tokenizer.eos_id,
        }
        decoder_config = {**model.config.to_dict(), **ids, "vocab_size": grouping.vocab_size}
        wrapped = cls(KintokConfig(decoder_config, layers, **ids))
        own = wrapped.decoder.state_dict()
        wrapped.decoder.load_state_dict(
            {name: value for name, value in model.base_model.state_dict().items() if name in own}
        )
        if pretrained_embeddings:
            for layer, flat in (
                (wrapped.embedding, embedding),
                (wrapped.head, model.get_output_embeddings()),
            ):
                getattr(layer, "base", layer).start_from(flat.weight.cpu())
        # Some families, such as Gemma, scale their embeddings inside the layer that is replaced.
        wrapped.config.layers["scale"] = float(getattr(embedding, "embed_scale", 1.0))
        return wrapped.to(model.device, model.dtype).train(model.training)

    def _decode(self, input_ids: Tensor, modifiers: Tensor | None, **arguments: Any) -> Any:
        if self.is_cobpe and modifiers is None:
            raise ValueError(
                "a CoBPE model needs modifiers beside input_ids; to generate, use generate_positions"
            )
        embedded = self.embedding(input_ids, modifiers) if self.is_cobpe else self.embedding(input_ids)
        return self.decoder(inputs_embeds=embedded * self.config.layers.get("scale", 1.0), **arguments)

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
        kwargs.pop("num_items_in_batch", None)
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
            targets = [labels] if modifiers is None else [labels, modifiers]
            loss = self.head.loss(hidden[:, :-1], *(target[:, 1:] for target in targets))
        if labels is None or not self.training:
            logits = getattr(self.head, "base", self.head).log_probs(hidden[:, -logits_to_keep:])
        return CausalLMOutputWithPast(
            loss, logits, getattr(output, CACHE), output.hidden_states, output.attentions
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
