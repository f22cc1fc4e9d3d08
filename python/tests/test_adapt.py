"""`adapt` gives a pretrained model new tokens, and changes nothing else."""

import json
import math
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import PAIRS, SAMPLE, cli
from kintok import GroupedTokenizer, InMemory, TokenizerConfig
from kintok.torch import adapt
from kintok.torch._adapt import job
from test_trainer import SIZES

ENGLISH, FRENCH = ([pair[side] for pair in PAIRS] for side in (0, 1))
ADDED = 40
TEMPLATE = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}\n{% endfor %}"


def save_tiny(folder, kind="llama", padding=0, dtype=torch.float32, loader=None):
    """An untrained model, with a tokenizer that has seen English alone."""
    family, _, tying = kind.partition("-")
    settings = {"algorithm": "wordpiece"} if family == "bert" else {"chat_template": TEMPLATE}
    tok = GroupedTokenizer.train((), TokenizerConfig(600, **settings), text=ENGLISH, progress=False)
    tok.save_pretrained(folder)
    if family == "bert":
        vocabulary = {tok.id_to_token(id): id for id in range(len(tok))}
        for path in folder.iterdir():
            path.unlink()
        tok = transformers.BertTokenizer(vocabulary, do_lower_case=False)
        tok.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tok) + padding, tie_word_embeddings=tying != "untied", head_dim=8, **SIZES
    )
    torch.manual_seed(0)
    loader = loader or (
        transformers.AutoModelForMaskedLM if family == "bert" else transformers.AutoModelForCausalLM
    )
    model = loader.from_config(config).to(dtype)
    if family != "bert":
        model.generation_config.update(do_sample=True, temperature=0.25)
    model.save_pretrained(folder)
    return model


def adapted(folder, out=None, **keywords):
    keywords = {"old": ENGLISH, "fit_tokens": 1000, "progress": False, **keywords}
    return adapt(folder, FRENCH, keywords.pop("add", ADDED), out, **keywords)


@pytest.mark.parametrize("kind", ["llama", "llama-untied", "phi-untied", "gemma2", "bert"])
@pytest.mark.parametrize("padding", [0, 8, 64])
def test_only_the_new_embeddings_change(tmp_path, kind, padding):
    before = save_tiny(tmp_path / "old", kind, padding).state_dict()
    model, tokenizer, (new, _) = adapted(tmp_path / "old", tmp_path / "new", steps=2)
    old_tokens = len(tokenizer) - ADDED
    assert tokenizer.new_ids == list(range(old_tokens, len(tokenizer)))
    # WordPiece took each word with a French letter for one unknown token, which was short and said nothing.
    if kind != "bert":
        assert new.tokens_after < new.tokens_before and new.bits_per_byte_after < new.bits_per_byte_before

    loaded = type(model).from_pretrained(tmp_path / "new")
    assert loaded.config.vocab_size >= len(tokenizer) and (
        padding or loaded.config.vocab_size == len(tokenizer)
    )
    for name, value in loaded.state_dict().items():
        assert torch.equal(value, model.state_dict()[name]) and value.isfinite().all()
        assert torch.equal(value[:old_tokens], before[name][:old_tokens]), name


def test_the_folder_is_plain_and_keeps_the_models_settings(tmp_path):
    save_tiny(tmp_path / "old", dtype=torch.bfloat16)
    _, tokenizer, _ = adapted(tmp_path / "old", tmp_path / "new", steps=1)
    script = f"""
import sys
sys.modules["kintok"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer
model, tok = (own.from_pretrained(sys.argv[1]) for own in (AutoModelForCausalLM, AutoTokenizer))
assert str(model.dtype) == "torch.bfloat16" and model.generation_config.temperature == 0.25
assert tok.chat_template == {TEMPLATE!r}
assert tok.encode({FRENCH[0]!r}, add_special_tokens=False) == {tokenizer.encode(FRENCH[0])}
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "new"], check=True)


def test_training_lowers_the_loss_and_is_repeatable(tmp_path):
    save_tiny(tmp_path)
    start, trained, again = (adapted(tmp_path, steps=steps) for steps in (0, 20, 20))
    assert trained.changes[0].bits_per_byte_after < start.changes[0].bits_per_byte_after
    assert torch.equal(trained.model.lm_head.weight, again.model.lm_head.weight)


def test_fitting_the_head_lowers_the_held_out_loss(tmp_path, monkeypatch):
    # A head can be fitted only to hidden states that mean something, so this model is trained a little first.
    model = save_tiny(tmp_path, "llama-untied")
    ids = torch.tensor(GroupedTokenizer.from_pretrained(tmp_path).encode(" ".join(ENGLISH))[:4096]).view(
        -1, 32
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in ids.split(16) * 8:
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    model.save_pretrained(tmp_path)

    fitted = adapted(tmp_path, add=150, fit_tokens=4000).changes[0]
    monkeypatch.setattr(job, "fit_outputs", lambda *_: None)
    unfitted = adapted(tmp_path, add=150, fit_tokens=4000).changes[0]
    assert fitted.bits_per_byte_after < 0.97 * unfitted.bits_per_byte_after


def test_kept_text_keeps_its_ids_and_replacing_keeps_the_size(tmp_path):
    save_tiny(tmp_path)
    old = GroupedTokenizer.from_pretrained(tmp_path)
    model, tokenizer, _ = adapted(tmp_path, keep=ENGLISH[:60], old=None, replace=True, add=10)
    assert len(tokenizer) == len(old) == model.config.vocab_size
    assert tokenizer.encode_batch(ENGLISH[:60]) == old.encode_batch(ENGLISH[:60])


def test_pairs_group_the_new_tokens(tmp_path):
    save_tiny(tmp_path / "old")
    adapted(tmp_path / "old", tmp_path / "new", pairs=InMemory(PAIRS, ("en", "fr")), steps=2, add=200)
    assert " king" in GroupedTokenizer.from_pretrained(tmp_path / "new").group_of(" roi")
    assert len(json.loads((tmp_path / "new/new-tokens.json").read_text())["tokens"]) == 200


def test_bad_input_is_refused_and_nothing_is_lost(tmp_path):
    model, out = tmp_path / "old", tmp_path / "new"
    save_tiny(model)
    with pytest.raises(ValueError, match="the model's own folder"):
        adapted(model, model)
    with pytest.raises(ValueError, match=r"only \d+ new tokens of 50000"):
        adapted(model, out, add=50_000)
    assert not out.exists()

    adapted(model, out)
    adapted(model, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"holds notes\.txt"):
        adapted(model, out)

    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(
        json.dumps({**config, "quantization_config": {"quant_method": "gptq"}})
    )
    with pytest.raises(ValueError, match="is quantised"):
        adapted(model)
    assert (out / "notes.txt").read_text() == "mine" and (out / "model.safetensors").exists()


def test_the_command_ends_with_a_table(tmp_path):
    save_tiny(tmp_path / "old")
    table = cli("adapt", tmp_path / "old", "--text", f"{SAMPLE}:fr", "--add", 20, "--out", tmp_path / "new")
    assert [line[:18].strip() for line in table.splitlines()[2:]] == ["target text", "built-in English"]


def save_in_place_of_llama(folder, family, **settings):
    size = save_tiny(folder).config.vocab_size
    if family == "gemma4_text":
        settings["vocab_size_per_layer_input"] = size
    config = transformers.AutoConfig.for_model(family, vocab_size=size, head_dim=8, **SIZES, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return size


def test_per_layer_embeddings_are_extended_too(tmp_path):
    size = save_in_place_of_llama(
        tmp_path / "old", "gemma4_text", hidden_size_per_layer_input=64, global_head_dim=8
    )
    table = adapted(tmp_path / "old", tmp_path / "new").model.model.embed_tokens_per_layer.weight
    pieces = json.loads((tmp_path / "new/new-tokens.json").read_text())["tokens"][-1]["pieces"]
    assert (
        len(table) == size + ADDED and torch.cosine_similarity(table[-1], table[pieces].mean(0), dim=0) > 0.9
    )


def test_scaled_logits_are_scored_as_the_model_gives_them(tmp_path):
    size = save_in_place_of_llama(tmp_path, "granite", logits_scaling=1e6, initializer_range=1.0)
    change = adapted(tmp_path).changes[1]
    # Such a model finds all tokens alike, so its bits per byte are those of a guess.
    tokens_a_byte = len(GroupedTokenizer.from_pretrained(tmp_path).encode(" ".join(ENGLISH))) / len(
        " ".join(ENGLISH)
    )
    assert change.bits_per_byte_before == pytest.approx(math.log2(size) * tokens_a_byte, rel=0.2)
