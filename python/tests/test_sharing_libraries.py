"""What `share` learns reaches the model in the libraries that people train with."""

import copy
import pickle

import datasets
import peft
import pytest
import torch
import transformers
import trl
from conftest import PAIRS
from kintok.torch import fold, share
from sentence_transformers import SentenceTransformer
from test_sharing import logits, step, tiny
from test_trainer import SIZES, TEXT


def test_trl_trains_the_head(tok, tmp_path):
    model = share(tiny(tok, "llama-untied"), tok)
    before = model.lm_head.weight.detach().clone()
    rows = datasets.Dataset.from_dict({"text": [text for text, _ in PAIRS[:4]]})
    settings = trl.SFTConfig(
        tmp_path, max_steps=2, learning_rate=0.01, use_cpu=True, bf16=False, report_to=[]
    )
    trl.SFTTrainer(model, settings, train_dataset=rows, processing_class=tok.to_hf()).train()
    assert not torch.equal(fold(model).lm_head.weight, before)


@pytest.mark.parametrize("kind", ["llama", "llama-untied"])
@pytest.mark.parametrize("saved", [None, ["embed_tokens", "lm_head"]])
def test_an_adapter_keeps_what_sharing_learned(tok, kind, saved, tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=saved)
    model = share(peft.get_peft_model(tiny(tok, kind), config), tok)
    step(model, tok.encode(TEXT))
    trained = logits(model, tok)
    model.save_pretrained(tmp_path / "adapter")
    loaded = peft.PeftModel.from_pretrained(tiny(tok, kind), tmp_path / "adapter")
    assert torch.allclose(logits(loaded, tok), trained, atol=1e-5)
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert torch.allclose(logits(merged, tok), trained, atol=1e-5)


def test_what_cannot_work_says_what_to_do(tok):
    with pytest.raises(ValueError, match="out of target_modules"):
        share(peft.get_peft_model(tiny(tok, "llama"), peft.LoraConfig(target_modules=["embed_tokens"])), tok)
    frozen = peft.get_peft_model(share(tiny(tok, "llama"), tok), peft.LoraConfig(target_modules=["q_proj"]))
    with pytest.raises(ValueError, match=r"share\(get_peft_model"):
        step(frozen, tok.encode(TEXT))
    resized = share(tiny(tok, "llama"), tok)
    with pytest.raises(ValueError, match="resized after share"):
        resized.resize_token_embeddings(len(tok) + 8)
        logits(resized, tok)


def test_an_inner_model_and_a_pickled_one_have_the_shared_table(tok, tmp_path):
    model = share(tiny(tok, "llama"), tok)
    step(model, tok.encode(TEXT))
    model.tie_weights()
    model.model.save_pretrained(tmp_path)
    table = transformers.AutoModel.from_pretrained(tmp_path).embed_tokens.weight
    assert torch.equal(table, fold(pickle.loads(pickle.dumps(model))).lm_head.weight)
    assert not torch.equal(table, tiny(tok, "llama").lm_head.weight)


def test_generating_makes_the_table_once(tok):
    model = share(tiny(tok, "llama"), tok).eval()
    made = []
    model.model.embed_tokens.sharing.matrix.register_forward_hook(lambda *_: made.append(1))
    with torch.inference_mode():
        model.generate(torch.tensor([tok.encode(TEXT)]), min_new_tokens=5, max_new_tokens=5)
    assert len(made) == 1


@pytest.mark.parametrize("family", ["mobilebert", "deberta-v2"])
def test_a_head_that_reads_the_table_itself_trains(tok, family):
    extra = {"legacy": False} if family == "deberta-v2" else {"embedding_size": 8, "intra_bottleneck_size": 8}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tok), **SIZES, **extra)
    model = share(transformers.AutoModelForMaskedLM.from_config(config), tok)
    before = model.get_input_embeddings().weight.detach().clone()
    step(model, tok.encode(" king" * 4))
    # Only the head moves the rows of tokens that were not read.
    assert (fold(model).get_input_embeddings().weight != before).any(1).float().mean() > 0.9


def test_a_sentence_transformer_is_shared_and_saved(tok, tmp_path):
    tiny(tok, "bert").bert.save_pretrained(tmp_path / "plain")
    tok.save_pretrained(tmp_path / "plain")
    model = share(SentenceTransformer(str(tmp_path / "plain"), device="cpu"), tok)
    before = model.encode([TEXT], convert_to_tensor=True)
    ids = torch.tensor([tok.encode(TEXT)])
    model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})["sentence_embedding"][0, 0].backward()
    torch.optim.SGD([own for name, own in model.named_parameters() if "sharing" in name], 0.1).step()
    model.save(str(tmp_path / "saved"))
    trained, loaded = (
        own.encode([TEXT], convert_to_tensor=True)
        for own in (model, SentenceTransformer(str(tmp_path / "saved"), device="cpu"))
    )
    assert torch.allclose(loaded, trained, atol=1e-5) and not torch.allclose(trained, before, atol=1e-3)


def train_sharded(rank, tok, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
    model = share(tiny(tok, "llama"), tok)
    whole = copy.deepcopy(model)
    for part in (*model.model.layers, model):
        fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
    for own in (model, whole):
        step(own, tok.encode(TEXT))
    with torch.no_grad():
        wanted = logits(whole, tok)
        state = model.state_dict()
        assert torch.allclose(state["lm_head.weight"].full_tensor(), whole.lm_head.weight, atol=1e-5)
        model.load_state_dict(state)
        assert torch.allclose(logits(model, tok), wanted, atol=1e-4)
        assert torch.allclose(logits(fold(model), tok), wanted, atol=1e-4)
    torch.distributed.destroy_process_group()


def test_fsdp_saves_loads_and_folds(tok, tmp_path):
    torch.multiprocessing.spawn(train_sharded, (tok, tmp_path), nprocs=2)
