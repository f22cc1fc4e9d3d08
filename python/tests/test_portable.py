"""A folded model runs where kintok is not. This needs llama.cpp's programs on the PATH."""

import runpy
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import PAIRS, ROOT
from kintok import GroupedTokenizer, TokenizerConfig
from kintok.torch import fold, share

PROMPT, NEW_TOKENS = "Le roi est", 24
WITHOUT_KINTOK = f"""
import sys
sys.modules["kintok"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer
model, tok = (own.from_pretrained(sys.argv[1]) for own in (AutoModelForCausalLM, AutoTokenizer))
ids = model.generate(**tok({PROMPT!r}, return_tensors="pt"), max_new_tokens={NEW_TOKENS}, do_sample=False)
print(tok.decode(ids[0]))
"""


def output(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def trained_llama(tok):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"bos_token_id": tok.bos_id, "eos_token_id": tok.eos_id}
    config = transformers.LlamaConfig(vocab_size=len(tok), num_key_value_heads=1, **sizes, **ends)
    model = share(transformers.LlamaForCausalLM(config), tok)
    text = torch.tensor(tok.encode(" ".join(side for pair in PAIRS[:100] for side in pair))).unfold(0, 32, 32)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for _ in range(40):
        model(input_ids=text, labels=text).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


def test_a_folded_llama_gives_the_same_text_in_transformers_alone_and_in_llama_cpp(tmp_path):
    tok = GroupedTokenizer.train(PAIRS, TokenizerConfig(1000, pretokenizer="o200k"), progress=False)
    model = trained_llama(tok)
    ids = model.generate(torch.tensor([tok.encode(PROMPT)]), max_new_tokens=NEW_TOKENS, do_sample=False)[0]
    expected = tok.decode(ids.tolist()).strip()
    assert len(set(ids.tolist())) > NEW_TOKENS // 2

    fold(model).save_pretrained(tmp_path)
    tok.save_pretrained(tmp_path)
    assert output(sys.executable, "-c", WITHOUT_KINTOK, tmp_path) == expected

    file = tmp_path / "model.gguf"
    output(sys.executable, ROOT / "examples/to_gguf.py", tmp_path, "--pretokenizer", "o200k", "--out", file)
    greedy = ["--temp", 0, "-n", NEW_TOKENS, "-c", 64, "-t", 1, "-no-cnv", "-ctk", "f32", "-ctv", "f32"]
    assert output("llama-completion", "-m", file, "-p", PROMPT, *greedy) == expected


@pytest.mark.parametrize("split", ["gpt2", "cl100k", "qwen", "o200k", "multilingual"])
def test_a_split_that_llama_cpp_would_not_follow_is_refused(tmp_path, split):
    script = runpy.run_path(ROOT / "examples/to_gguf.py")
    config = TokenizerConfig(300, pretokenizer=split)
    GroupedTokenizer.train((), config, text=["किताब किताब"] * 9, progress=False).save_pretrained(tmp_path)
    accepted = [name for name in script["SPLITS"] if script["objection"](tmp_path, name) is None]
    assert accepted == ([] if split in ("o200k", "multilingual") else [split])
