"""Other people's tokenizers and models mean the same after kintok has read or written them. These need the Hub."""

import json
import os
import random
import shutil
import subprocess
import sys
import unicodedata

import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from conftest import PAIRS, SAMPLE, cli
from huggingface_hub import hf_hub_download
from kintok import AlignerConfig, GroupedTokenizer, HFAligner, TokenizerConfig

TEXTS = [
    "The king's  house ?",
    "Où est l’été 2024 ? 国王 👑",
    "a <mask> [MASK] </s> <|endoftext|> <extra_id_0>",
]
ROBERTA, XLM_R = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"


def assert_alike(folder, name):
    ours, theirs = map(transformers.AutoTokenizer.from_pretrained, (folder, name))
    for attribute in ("special_tokens_map", "model_input_names", "chat_template", "model_max_length"):
        assert getattr(ours, attribute) == getattr(theirs, attribute), attribute
    assert sorted(ours.all_special_ids) == sorted(theirs.all_special_ids)
    return ours, theirs


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        ROBERTA,
        "google-bert/bert-base-multilingual-cased",
        XLM_R,
        "google-t5/t5-small",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_a_grouped_tokenizer_behaves_as_the_original(name, tmp_path):
    cli("train", "--tokenizer", name, "--pairs", f"{SAMPLE}:en,fr", "--out", tmp_path)
    ours, theirs = assert_alike(tmp_path, name)
    assert ours(TEXTS) == theirs(TEXTS) and ours(*TEXTS[:2]) == theirs(*TEXTS[:2])
    assert ours.decode(ours(TEXTS[1]).input_ids) == theirs.decode(theirs(TEXTS[1]).input_ids)


def test_roberta_with_french_still_takes_add_prefix_space(tmp_path):
    cli("extend", ROBERTA, "--text", f"{SAMPLE}:fr", "--add", 200, "--out", tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out", add_prefix_space=True)
    assert tokenizer.tokenize("The king") == ["ĠThe", "Ġking"]


def test_an_extended_tokenizer_still_masks(tmp_path):
    cli("extend", ROBERTA, "--text", f"{SAMPLE}:de", "--add", 50, "--out", tmp_path)
    ours, theirs = assert_alike(tmp_path, ROBERTA)
    assert len(ours) == len(theirs) + 50
    batch = transformers.DataCollatorForLanguageModeling(ours, mlm_probability=1.0)([ours(TEXTS[0] * 9)])
    assert theirs.mask_token_id in batch["input_ids"]


@pytest.mark.parametrize(
    "name, files", [(XLM_R, ["sentencepiece.bpe.model"]), (ROBERTA, ["vocab.json", "merges.txt"])]
)
def test_a_folder_without_tokenizer_json(name, files, tmp_path):
    for file in files:
        shutil.copy(hf_hub_download(name, file), tmp_path)
    expected = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[:2], add_special_tokens=False).input_ids
    assert (
        GroupedTokenizer.from_pretrained(tmp_path, require_groups=False).encode_batch(TEXTS[:2]) == expected
    )


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_user_defined_pieces_stay_whole(kind, tmp_path):
    sentences = iter(english for english, _ in PAIRS)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences,
        model_prefix=tmp_path / "m",
        vocab_size=200,
        model_type=kind,
        user_defined_symbols=["<sep>"],
        minloglevel=2,
    )
    ours = GroupedTokenizer.from_pretrained(tmp_path / "m.model", require_groups=False)
    assert ours.encode("the king<sep>is old").count(ours.token_to_id("<sep>")) == 1


def tiny_bert(folder, extra_tokens=()):
    letters = "abcdefghijklmnopqrstuvwxyz"
    vocab = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join([*vocab, *extra_tokens]))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 40}
    return transformers.BertModel(
        transformers.BertConfig(vocab_size=len(vocab), initializer_range=0.3, **sizes)
    )


def test_weights_load_however_they_were_saved(tmp_path):
    tiny_bert(tmp_path / "plain").save_pretrained(tmp_path / "plain")
    tiny_bert(tmp_path / "sharded").save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    tiny_bert(tmp_path / "larger", ["<extra>"]).save_pretrained(tmp_path / "larger")
    model = tiny_bert(tmp_path / "transposed")
    model.config.save_pretrained(tmp_path / "transposed")
    strided = {name: value.t().contiguous().t() for name, value in model.state_dict().items()}
    torch.save(strided, tmp_path / "transposed/pytorch_model.bin")
    assert len(json.loads((tmp_path / "sharded/model.safetensors.index.json").read_text())["weight_map"]) > 1
    plain, *others = (
        HFAligner(AlignerConfig(tmp_path / name, backend="candle")).encode(["the king"])[0]
        for name in ("plain", "sharded", "larger", "transposed")
    )
    assert all(torch.equal(plain, other) for other in others)


def test_the_oldest_onnx_runtime_that_the_docs_allow(tmp_path):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            tmp_path,
            "onnxruntime==1.22.*",
        ],
        check=True,
    )
    for precision in ("f32", "int8"):
        assert "FAILED" not in cli(
            "backends",
            "--check",
            "--precision",
            precision,
            "--onnx-runtime",
            os.fspath(tmp_path / "onnxruntime/capi"),
        )


def random_texts():
    """Short texts in a mix of scripts, with combining marks, odd spaces and control characters."""
    draw = random.Random(1)
    starts = [0x20, 0x20, 0x60, 0x60, 0xA0, 0x2F0, 0x3A0, 0x410, 0x5B0, 0x620, 0x915, 0xE10, 0x1100, 0x1200]
    starts += [0x1EA0, 0x2000, 0x3040, 0x4E00, 0xAC00, 0xFB00, 0xFF60, 0x1F3F0, 0x0]
    texts = []
    for _ in range(3000):
        scripts = draw.sample(starts, 2)
        words = (
            "".join(chr(draw.choice(scripts) + draw.randrange(64)) for _ in range(draw.randrange(6)))
            for _ in range(6)
        )
        texts.append(" ".join(words) + draw.choice(["", " the king, ", draw.choice(PAIRS)[1]]))
    # The two libraries may know different versions of Unicode, so the newest characters are left out.
    return [
        "".join(letter for letter in text if letter != "\0" and unicodedata.category(letter) != "Cn")
        for text in texts
    ]


@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        XLM_R,
        "google-t5/t5-small",
    ],
)
def test_random_text_gets_the_ids_and_offsets_of_tokenizers(name):
    file, texts = hf_hub_download(name, "tokenizer.json"), random_texts()
    ours = GroupedTokenizer.from_pretrained(file, require_groups=False)
    theirs = tokenizers.Tokenizer.from_file(file).encode_batch(texts, add_special_tokens=False)
    assert ours.encode_batch(texts, special=True) == [encoding.ids for encoding in theirs]
    assert [ours.offsets(text, special=True) for text in texts] == [encoding.offsets for encoding in theirs]


@pytest.mark.parametrize("algorithm", ["sp-bpe", "sp-unigram"])
def test_random_text_gets_the_ids_of_sentencepiece(algorithm, tmp_path):
    texts = random_texts()
    ours = GroupedTokenizer.train(
        (), TokenizerConfig(4000, algorithm=algorithm), text=texts[::2], progress=False
    )
    ours.save_pretrained(tmp_path)
    assert ours.encode_batch(texts) == sentencepiece.SentencePieceProcessor(
        str(tmp_path / "tokenizer.model")
    ).encode(texts)
