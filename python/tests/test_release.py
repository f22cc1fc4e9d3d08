"""What the release saved from Python opens whole."""

import json
import pickle

import safetensors.torch
import torch
import transformers
from conftest import ROOT
from kintok import CoBPETokenizer, GroupedTokenizer, RegexTokenizer
from kintok.torch import KintokForCausalLM, PackedDataset, fold, share

GOLDEN = ROOT / "tests/data/v1"
TEXT = (GOLDEN / "text.txt").read_text(encoding="utf-8").rstrip("\n")
ANSWERS = json.loads((GOLDEN / "answers.json").read_text(encoding="utf-8"))


def encoded(name):
    return json.loads(ANSWERS[f"encode {name} --input text.txt --json"])


def test_pickles_give_the_same_ids_and_groups():
    grouped, cobpe, regex, grouping = pickle.loads((GOLDEN / "tokenizers.pickle").read_bytes())
    assert (type(grouped), type(cobpe), type(regex)) == (GroupedTokenizer, CoBPETokenizer, RegexTokenizer)
    assert grouped.encode(TEXT, special=True) == encoded("byte-bpe")["ids"]
    assert [list(grouping.pair(id)) for id in grouped.encode(TEXT, special=True)] == encoded("byte-bpe")[
        "pairs"
    ]
    assert grouped.grouping == grouping and grouped.additional_tokens == ("<think>",)
    assert [list(position.modifiers) for position in cobpe.encode(TEXT, special=True)] == encoded("cobpe")[
        "modifiers"
    ]
    assert regex.encode(TEXT) == encoded("regex")["ids"]


def test_a_saved_model_gives_the_same_logits():
    model = transformers.AutoModelForCausalLM.from_pretrained(GOLDEN / "model")
    assert isinstance(model, KintokForCausalLM)
    logits = model(torch.tensor([encoded("byte-bpe")["ids"]])).logits[0, -1]
    assert torch.allclose(logits, torch.tensor(json.loads((GOLDEN / "logits.json").read_text())), atol=1e-4)


def test_packed_arrays_are_read():
    expected = GroupedTokenizer.from_pretrained(GOLDEN / "byte-bpe").encode_ordinary(TEXT, eos=True)
    assert PackedDataset(GOLDEN / "packed/bpe", len(expected))[0]["input_ids"].tolist() == expected


def test_a_checkpoint_of_a_shared_model_loads_plain_and_resumes():
    folder = ROOT / "tests/data/v2"
    tok = GroupedTokenizer.from_pretrained(folder / "tok")
    ids = torch.tensor([tok.encode((folder / "text.txt").read_text(encoding="utf-8"))])
    expected = torch.tensor(json.loads((folder / "logits.json").read_text()))
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder / "shared")
    resumed = share(transformers.LlamaForCausalLM(plain.config), tok).eval()
    resumed.load_state_dict(safetensors.torch.load_file(folder / "shared/model.safetensors"))
    assert resumed.get_input_embeddings().sharing.vectors.abs().sum() > 0
    for model in (plain, fold(resumed)):
        assert torch.allclose(model(ids).logits[0, -1], expected, atol=1e-4)


def test_packed_bounds_are_read():
    data = PackedDataset(ROOT / "tests/data/v2/packed/npy", 1, position_ids=True)
    whole = PackedDataset(ROOT / "tests/data/v2/packed/npy", len(data), position_ids=True)[0]
    assert (whole["position_ids"] == 0).sum() == 3


def test_an_adapted_model_gives_the_same_hidden_state():
    folder = ROOT / "tests/data/v3"
    text = (folder / "text.txt").read_text(encoding="utf-8")
    inputs = transformers.AutoTokenizer.from_pretrained(folder / "adapted")(text, return_tensors="pt")
    assert inputs.input_ids[0, 1:-1].tolist() == GroupedTokenizer.from_pretrained(folder / "adapted").encode(
        text
    )
    state = transformers.AutoModel.from_pretrained(folder / "adapted")(**inputs).last_hidden_state[0].mean(0)
    assert torch.allclose(state, torch.tensor(json.loads((folder / "state.json").read_text())), atol=1e-4)
