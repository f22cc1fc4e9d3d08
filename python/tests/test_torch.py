import pickle

import pytest
import torch
import transformers
from conftest import PAIRS, cli
from kintok import CoBPETokenizer, Grouping, TokenizerConfig
from kintok.torch import CoBPEEmbedding, CoBPEHead, GroupedHead, KintokForCausalLM, PackedDataset

TEXT = "The king is in the house. Le roi est dans la maison, et la reine lit une lettre."


@pytest.fixture(scope="module")
def cobpe():
    return CoBPETokenizer.train(PAIRS, TokenizerConfig(1200, modifiers="en,fr"), progress=False)


def tiny_model(vocab_size):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=48,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def overfit_and_reload(model, batch, folder):
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(120):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("members", ["token", "shared"])
def test_probabilities_sum_to_one_and_match_the_loss_and_the_samples(members):
    torch.manual_seed(0)
    head, hidden, ids = (
        GroupedHead(Grouping.from_groups([[3, 0, 4], [1], [2, 5]], 8), 8, members),
        torch.randn(3, 8) * 9,
        torch.tensor([4, 1, 2]),
    )
    log_probs = head.log_probs(hidden)
    assert torch.allclose(log_probs.exp().sum(-1), torch.ones(3))
    assert torch.allclose(head.loss(hidden, ids), torch.nn.functional.nll_loss(log_probs, ids))
    assert torch.allclose(
        head.sample(hidden[0].expand(20_000, 8)).bincount() / 20_000, log_probs[0].exp(), atol=0.015
    )


def test_cobpe_probabilities_sum_to_one_and_modifiers_are_cheap():
    head, every = (
        CoBPEHead(Grouping.from_groups([[0, 2], [1]]), [2, 3], 8),
        torch.cartesian_prod(*map(torch.arange, (3, 2, 3))),
    )
    assert head.log_prob(
        torch.randn(8).expand(18, 8), every[:, 0], every[:, 1:]
    ).exp().sum().item() == pytest.approx(1)
    sizes = [2, 2, 11, 2, 10, 2, 30, 62]
    extra = CoBPEEmbedding(2, sizes, 1536).values.numel() + sum(
        part.numel() for part in CoBPEHead(2, sizes, 1536).modifiers.parameters()
    )
    assert extra == 584_497 < 780e6 / 1000


@pytest.mark.parametrize("members", ["token", "shared"])
def test_a_grouped_model_learns_a_text_by_heart(tok, members, tmp_path):
    ids = torch.tensor([tok.encode(TEXT, bos=True, eos=True)])
    model = overfit_and_reload(
        KintokForCausalLM.from_model(tiny_model(len(tok)), tok, members=members),
        {"input_ids": ids, "labels": ids},
        tmp_path,
    )
    assert tok.decode(model.generate(ids[:, :1], max_new_tokens=60, do_sample=False)[0]) == TEXT


@pytest.mark.parametrize("is_grouped", [True, False])
def test_a_cobpe_model_learns_a_packed_text_by_heart(cobpe, is_grouped, tmp_path):
    cobpe.save_pretrained(tmp_path / "t")
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    cli("pack", tmp_path / "t", tmp_path / "text", "--out", tmp_path / "p")
    (item,) = pickle.loads(pickle.dumps(PackedDataset(tmp_path / "p", len(cobpe.encode(TEXT)) + 1)))
    batch = {name: values.unsqueeze(0) for name, values in item.items()}
    model = KintokForCausalLM.from_model(
        tiny_model(len(cobpe)), cobpe, grouping=None if is_grouped else Grouping.flat(len(cobpe))
    )
    ids, modifiers = overfit_and_reload(model, batch, tmp_path / "m").generate_positions(
        batch["input_ids"][:, :1], batch["modifiers"][:, :1], 60, temperature=0
    )
    assert cobpe.decode(zip(ids[0].tolist(), modifiers[0].tolist(), strict=True)) == TEXT


def test_an_extended_tokenizers_new_rows_start_from_their_pieces(tok):
    config = transformers.GPT2Config(
        vocab_size=len(tok), n_embd=16, n_layer=1, n_head=2, eos_token_id=tok.eos_id
    )
    flat = transformers.GPT2LMHeadModel(config)
    extended, [pieces] = tok.extend([" king," * 9 + "zq zq zq\n" * 9], 1, progress=False)
    flat_grouping = Grouping.flat(len(extended))
    model = KintokForCausalLM.from_model(flat, extended, grouping=flat_grouping, pretrained_embeddings=True)
    table = flat.get_input_embeddings().weight
    assert len(table) == len(tok)
    assert torch.allclose(model.embedding(torch.tensor([len(tok)]))[0], table[pieces].mean(0), atol=1e-6)

    flat.config.eos_token_id = 7
    with pytest.raises(ValueError, match="group the model's own tokenizer"):
        KintokForCausalLM.from_model(flat, extended, pretrained_embeddings=True)


def test_pretrained_embeddings_are_taken_over(tok):
    flat = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=len(tok), n_embd=16, n_layer=1, n_head=2)
    ).eval()
    ids = torch.tensor([tok.encode(TEXT)])
    with pytest.warns(UserWarning, match="expect the loss to about double"):
        model = KintokForCausalLM.from_model(flat, tok, pretrained_embeddings=True)
    assert torch.allclose(model.embedding(ids), flat.get_input_embeddings()(ids), atol=1e-6)
    ungrouped = KintokForCausalLM.from_model(
        flat, tok, grouping=Grouping.flat(len(tok)), pretrained_embeddings=True
    )
    assert torch.allclose(ungrouped(ids).logits, flat(ids).logits.log_softmax(-1), atol=1e-4)
