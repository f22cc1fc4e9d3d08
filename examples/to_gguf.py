"""Writes a Llama with a new byte-level vocabulary as GGUF, for llama.cpp. It needs `gguf`, and not kintok.

    python examples/to_gguf.py MODEL --pretokenizer cl100k --out model.gguf

llama.cpp's own converter tells a tokenizer's split from the ids that it gives to a fixed text, so it refuses every
vocabulary that it has not met. Here you name the split.
"""

from __future__ import annotations

import argparse
import json
import unicodedata
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# llama.cpp's names for kintok's pre-tokenizers. It has none for `multilingual`.
SPLITS = {"gpt2": "gpt-2", "cl100k": "dbrx", "o200k": "gpt-4o", "qwen": "qwen2"}
# A text that each of those pre-tokenizers splits differently.
PROBE = "(We'LL 12345 camelCase l'e\u0301te"
CUTS = {
    "gpt2": "(|We|'|LL| 12345| camelCase| l|'|e|\u0301|te",
    "cl100k": "(We|'LL| |123|45| camelCase| l|'e|\u0301te",
    "o200k": "(We'LL| |123|45| camel|Case| l|'e\u0301te",
    "qwen": "(We|'LL| |1|2|3|4|5| camelCase| l|'e|\u0301te",
}


def objection(folder: Path, split: str) -> str | None:
    """Why llama.cpp would give other ids than the tokenizer does."""
    tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    words = tokenizer.pre_tokenizer.pre_tokenize_str(PROBE) if tokenizer.pre_tokenizer else []
    if "|".join(PROBE[start:end] for _, (start, end) in words) != CUTS[split]:
        return f"the tokenizer does not split as {split} does"
    # llama.cpp's o200k cuts a word at each combining mark, so it could never form such a token.
    texts = (tokenizer.decode([id]) for id in range(tokenizer.get_vocab_size())) if split == "o200k" else ()
    for text in texts:
        if any(unicodedata.category(character).startswith("M") for character in text[1:]):
            return f"llama.cpp's o200k would cut the token {json.dumps(text, ensure_ascii=False)}"
    return None


def write_sizes(writer: Any, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def write_vocabulary(writer: Any, folder: Path, rows: int, split: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for id, added in tokenizer.added_tokens_decoder.items():
        kinds[id] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    padding = range(len(tokens), rows)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITS[split])
    writer.add_token_list(tokens + [f"[PAD{id}]" for id in padding])
    writer.add_token_types(kinds + [gguf.TokenType.UNUSED for _ in padding])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def write_weights(writer: Any, model: Any) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if ".q_proj." in name or ".k_proj." in name:
            # transformers rotates a head's two halves against each other, and llama.cpp rotates neighbours.
            weight = weight.unflatten(0, (-1, 2, model.config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.detach().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a folder with the model and its tokenizer")
    parser.add_argument("--pretokenizer", choices=SPLITS, required=True, help="as given to kintok train")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if cause := objection(arguments.model, arguments.pretokenizer):
        parser.error(f"{cause}; train it with --pretokenizer cl100k, and name that here")
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    if model.config.model_type != "llama" or model.config.rope_parameters["rope_type"] != "default":
        parser.error(f"{arguments.model} is no plain Llama; use llama.cpp's convert_hf_to_gguf.py")

    writer = gguf.GGUFWriter(arguments.out, "llama")
    write_sizes(writer, model.config)
    write_vocabulary(writer, arguments.model, model.config.vocab_size, arguments.pretokenizer)
    write_weights(writer, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
