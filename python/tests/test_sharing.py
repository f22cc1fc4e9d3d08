"""`share` changes how a model trains, and `fold` gives the plain model back."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import PAIRS, ROOT, cli
from kintok import GroupedTokenizer, TokenizerConfig
from kintok.torch import fold, share
from safetensors.numpy import load_file
from test_trainer import SIZES, TEXT, flat_model


def tiny(tok, kind, padding=0):
    torch.manual_seed(0)
    size = len(tok) + padding
    if kind == "bert":
        return transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=size, **SIZES))
    if kind == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(vocab_size=size, decoder_start_token_id=0, **sizes)
        return transformers.T5ForConditionalGeneration(config)
    family, _, tying = kind.partition("-")
    config = transformers.AutoConfig.for_model(
        family, vocab_size=size, tie_word_embeddings=tying != "untied", head_dim=8, **SIZES
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def logits(model, tok):
    ids = torch.tensor([tok.encode(TEXT)])
    return model.eval()(input_ids=ids, labels=ids).logits.detach()


def step(model, ids):
    ids = torch.tensor([ids])
    model(input_ids=ids, labels=ids).loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.zero_grad()


@pytest.mark.parametrize("kind", ["llama", "llama-untied", "phi-untied", "gemma", "bert", "t5"])
@pytest.mark.parametrize("padding", [0, 36])
def test_sharing_starts_from_the_same_logits_and_folds_to_the_plain_model(tok, kind, padding):
    model = tiny(tok, kind, padding)
    plain, before = copy.deepcopy(model), logits(model, tok)
    assert share(model, tok) is model and type(model) is type(plain)
    assert torch.equal(logits(model, tok), before)

    step(model, tok.encode(TEXT))
    trained = logits(model, tok)
    assert not torch.allclose(trained, before)
    assert torch.allclose(logits(fold(model), tok), trained, atol=1e-6)
    assert [(name, own.shape, own.requires_grad) for name, own in model.named_parameters()] == [
        (name, own.shape, own.requires_grad) for name, own in plain.named_parameters()
    ]
    assert model.state_dict().keys() == plain.state_dict().keys()


def test_reading_an_english_word_moves_its_translation(tok):
    model = tiny(tok, "llama-untied")
    before = model.get_input_embeddings().weight.detach().clone()
    step(share(model, tok), tok.encode(" king" * 4))
    moved = fold(model).get_input_embeddings().weight.detach() - before
    king, roi, maison = (moved[tok.encode(word)[0]] for word in (" king", " roi", " maison"))
    assert roi.norm() > 0.3 * king.norm() and torch.cosine_similarity(king, roi, dim=0) > 0.99
    assert maison.norm() < 0.1 * roi.norm()


def test_the_weights_are_saved_for_other_frameworks(tok, tmp_path):
    tok.save_pretrained(tmp_path / "tok")
    cli("export", tmp_path / "tok", "--sharing", tmp_path / "command.safetensors")
    sharing = tok.sharing()
    sharing.save(tmp_path / "python.safetensors")
    saved = load_file(tmp_path / "command.safetensors")
    assert saved["columns"].tolist() == sharing.columns and saved["weights"].tolist() == sharing.weights
    assert (tmp_path / "python.safetensors").read_bytes() == (tmp_path / "command.safetensors").read_bytes()
    king, roi = tok.encode(" king roi")
    row = sharing.row(roi)
    # The second step leads back to the token itself.
    assert set(sorted(row, key=row.get)[-2:]) == {king, roi} and row[king] > 0.9


def test_a_pickled_tokenizer_has_its_weights(tok):
    assert pickle.loads(pickle.dumps(tok)).sharing() == tok.sharing()


def trainer(model, tok, folder, **settings):
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=1,
        max_steps=4,
        learning_rate=0.01,
        save_steps=2,
        use_cpu=True,
        report_to=[],
        **settings,
    )
    rows = [{"input_ids": ids, "labels": ids} for ids in tok.encode_batch([text for text, _ in PAIRS[:4]])]
    return transformers.Trainer(model, arguments, train_dataset=rows)


@pytest.mark.parametrize("kind", ["llama", "llama-untied"])
@pytest.mark.parametrize("settings", [{}, {"gradient_checkpointing": True}, {"bf16": True}], ids=str)
def test_trainer_resumes_and_its_checkpoints_are_plain_models(tok, kind, settings, tmp_path):
    whole, resumed = (share(tiny(tok, kind), tok) for _ in range(2))
    trainer(whole, tok, tmp_path, **settings).train()
    assert whole.get_input_embeddings().sharing.vectors.abs().sum() > 0
    trainer(resumed, tok, tmp_path / "again", **settings).train(str(tmp_path / "checkpoint-2"))
    tolerance = 1e-2 if "bf16" in settings else 1e-5
    assert torch.allclose(logits(resumed, tok), logits(whole, tok), atol=tolerance)
    plain = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoint-4")
    assert torch.allclose(logits(plain, tok), logits(whole, tok), atol=tolerance)


@pytest.mark.parametrize("kind", ["bert", "t5"])
def test_a_model_that_is_saved_unfolded_loses_nothing(tok, kind, tmp_path):
    model = share(tiny(tok, kind), tok)
    step(model, tok.encode(TEXT))
    model.save_pretrained(tmp_path)
    assert torch.allclose(logits(type(model).from_pretrained(tmp_path), tok), logits(model, tok), atol=1e-5)


def test_lora_trains_and_saves_the_shared_vectors(tok, tmp_path):
    import peft

    config = peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=["sharing"])
    model = peft.get_peft_model(share(tiny(tok, "llama"), tok), config)
    table = model.get_input_embeddings().weight.clone()
    step(model, tok.encode(TEXT))
    trained = logits(model, tok)
    model.save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(share(tiny(tok, "llama"), tok), tmp_path)
    assert torch.allclose(logits(loaded, tok), trained, atol=1e-6)
    plain = fold(model.merge_and_unload())
    assert torch.allclose(logits(plain, tok), trained, atol=1e-5)
    assert not torch.equal(plain.get_input_embeddings().weight, table)


def take_a_distributed_step(rank, tok, sharing, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
    model = share(tiny(tok, "llama"), sharing)
    distributed = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        step(distributed, tok.encode(PAIRS[0][rank]))
    torch.save(fold(model).state_dict(), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_learn_the_same_table(tok, tmp_path):
    torch.multiprocessing.spawn(take_a_distributed_step, (tok, tok.sharing(), tmp_path), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt")["lm_head.weight"] for rank in range(2))
    assert torch.equal(first, second) and not torch.equal(first, tiny(tok, "llama").lm_head.weight)


def test_a_copy_trains_apart_from_its_original(tok):
    model = share(tiny(tok, "llama"), tok)
    before, twin = logits(model, tok), copy.deepcopy(model)
    step(twin, tok.encode(TEXT))
    assert not torch.allclose(logits(fold(twin), tok), before) and torch.equal(logits(model, tok), before)


def test_mistakes_say_what_to_do(tok):
    texts = [text for text, _ in PAIRS]
    uncounted = GroupedTokenizer.train(config=TokenizerConfig(400), text=texts, progress=False)
    with pytest.raises(ValueError, match="--pairs"):
        share(flat_model(tok), uncounted)
    with pytest.raises(ValueError, match=f"resize_token_embeddings\\({len(tok)}\\)"):
        share(flat_model(uncounted), tok)
    with pytest.raises(ValueError, match="shared already"):
        share(share(flat_model(tok), tok), tok)
    with pytest.raises(ValueError, match="nothing to fold"):
        fold(flat_model(tok))


def test_the_experiment_runs(tmp_path):
    command = [sys.executable, "-m", "examples.experiment", ROOT.parent / "shared/data", "--out", tmp_path]
    subprocess.run([*command, "--sizes", "smoke", "--languages", "sw"], check=True, cwd=ROOT)
    assert "| recipe |" in (tmp_path / "experiment.md").read_text()
