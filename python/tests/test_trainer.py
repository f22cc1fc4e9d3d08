"""`KintokForCausalLM` behaves as transformers' own models do."""

import copy
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import PAIRS, ROOT
from kintok import CoBPETokenizer, Grouping, TokenizerConfig
from kintok.torch import KintokForCausalLM

TEXT = "The king is in the house. Le roi est dans la maison."
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def flat_model(tok, family="llama", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tok), initializer_range=0.3, **SIZES, **settings
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def twin(flat, tok):
    """The same function as `flat`, through kintok's layers."""
    return KintokForCausalLM.from_model(
        flat, tok, grouping=Grouping.flat(len(tok)), pretrained_embeddings=True
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_trainer_takes_the_same_step_as_for_a_plain_model(tok, smoothing, tmp_path):
    def head_after_a_step(model):
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=2,
            max_steps=1,
            optim="sgd",
            learning_rate=1.0,
            label_smoothing_factor=smoothing,
            use_cpu=True,
            save_strategy="no",
            report_to=[],
        )
        # Of very different lengths, so that weighing batches would differ from weighing tokens.
        rows = [{"input_ids": ids, "labels": ids} for ids in (tok.encode(TEXT), tok.encode("A dog eats"))]
        transformers.Trainer(model, arguments, train_dataset=rows).train()
        return model.head.group if isinstance(model, KintokForCausalLM) else model.lm_head.weight

    flat = flat_model(tok)
    assert torch.allclose(
        head_after_a_step(twin(flat, tok)), head_after_a_step(copy.deepcopy(flat)), atol=1e-5
    )


@pytest.mark.parametrize(
    "family, settings",
    [
        ("phi", {}),
        ("cohere", {}),
        ("mixtral", {"num_local_experts": 4, "output_router_logits": True, "router_aux_loss_coef": 1.0}),
    ],
)
def test_from_model_keeps_the_heads_bias_and_scale_and_the_auxiliary_loss(tok, family, settings):
    flat, ids = flat_model(tok, family, **settings).eval(), torch.tensor([tok.encode(TEXT)])
    if flat.lm_head.bias is not None:
        torch.nn.init.normal_(flat.lm_head.bias)
    assert torch.allclose(twin(flat, tok)(ids, labels=ids).loss, flat(ids, labels=ids).loss, atol=1e-4)
    grouped = KintokForCausalLM.from_model(flat, tok, pretrained_embeddings=True)
    assert torch.allclose(grouped(ids).logits.exp().sum(-1), torch.ones(ids.shape), atol=1e-4)


def test_tying_and_generation_settings_survive_a_save(tok, tmp_path):
    flat, ids = flat_model(tok, tie_word_embeddings=True), torch.tensor([tok.encode(TEXT)])
    flat.generation_config.repetition_penalty = 1.3
    model = KintokForCausalLM.from_model(flat, tok).eval()
    model.save_pretrained(tmp_path)
    for own in (model, transformers.AutoModelForCausalLM.from_pretrained(tmp_path)):
        assert own.head.group is own.embedding.group and own.head.own is own.embedding.member
        assert (own.generation_config.repetition_penalty, own.generation_config.eos_token_id) == (
            1.3,
            tok.eos_id,
        )
        assert torch.equal(own(ids).logits, model(ids).logits)


@pytest.mark.parametrize("members", ["token", "shared"])
def test_every_parameter_gets_a_gradient_as_distributed_training_needs(tok, members):
    model = KintokForCausalLM.from_model(
        flat_model(tok), tok, grouping=Grouping.flat(len(tok)), members=members
    )
    ids = torch.tensor([tok.encode(TEXT)])
    model(ids, labels=ids).loss.backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


def test_importing_the_module_is_enough_for_the_auto_classes():
    script = "import kintok.torch, sys, transformers; transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, ROOT / "tests/data/v1/model"], check=True)


def test_the_usual_attributes_work_or_say_what_to_do(tok):
    model = KintokForCausalLM.from_model(flat_model(tok), tok)
    assert (model.config.vocab_size, model.config.hidden_size) == (len(tok), 16)
    assert model.resize_token_embeddings(len(tok)) is model.get_input_embeddings()
    with pytest.raises(ValueError, match="kintok extend"):
        model.resize_token_embeddings(len(tok) + 1)


def test_gemmas_cap_on_logits_is_kept(tok):
    settings = {"final_logit_softcapping": 0.5, "initializer_range": 1.0, "head_dim": 8}
    config = transformers.Gemma2Config(vocab_size=len(tok), **settings, **SIZES)
    plain = transformers.Gemma2ForCausalLM(config).eval()
    model = KintokForCausalLM.from_model(
        plain, tok, grouping=Grouping.flat(len(tok)), pretrained_embeddings=True
    )
    ids = torch.tensor([tok.encode(TEXT)])
    assert torch.allclose(model(ids).logits, plain(ids).logits.log_softmax(-1), atol=1e-4)


def test_a_loss_that_would_leave_the_modifiers_untrained_is_refused():
    cobpe = CoBPETokenizer.train(PAIRS, TokenizerConfig(1000, modifiers="en,fr"), progress=False)
    model = KintokForCausalLM.from_model(flat_model(cobpe), cobpe).train()
    ids, modifiers = (torch.tensor([own]) for own in zip(*cobpe.encode(TEXT), strict=True))
    with pytest.raises(ValueError, match="label smoothing"):
        model(ids, modifiers=modifiers)
