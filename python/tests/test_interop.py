"""Other tools read what kintok writes, and the other way round. These need the Hub."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys

import datasets
import grouptok
import kintok
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from conftest import PAIRS, SAMPLE, Positional, cli
from huggingface_hub import hf_hub_download
from kintok import AlignerConfig, GroupedTokenizer, HFAligner, TokenizerConfig

TEXTS = ["The king's <think> house ?", "Où est l’été 2024 ? 国王 👑"]


@pytest.fixture(scope="module")
def ntrex(data):
    lines = [
        line for path in sorted(data.glob("ntrex/*")) for line in path.read_text(encoding="utf-8").split("\n")
    ]
    assert len(lines) > 20_000
    return lines


@pytest.mark.parametrize("algorithm", ["byte-bpe", "wordpiece", "unigram", "sp-bpe", "sp-unigram"])
def test_saved_tokenizers_give_the_same_ids_elsewhere(algorithm, ntrex, tmp_path):
    ours = GroupedTokenizer.train(
        config=TokenizerConfig(12_000, algorithm=algorithm), text=ntrex[::8], progress=False
    )
    ours.save_pretrained(tmp_path)
    ids = ours.encode_batch(ntrex)
    assert [
        encoding.ids
        for encoding in tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json").encode_batch_fast(ntrex)
    ] == ids
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)(TEXTS).input_ids == ours.encode_batch(TEXTS)
    if algorithm.startswith("sp-"):
        assert sentencepiece.SentencePieceProcessor(f"{tmp_path}/tokenizer.model").encode(ntrex) == ids
        assert (
            GroupedTokenizer.from_pretrained(tmp_path / "tokenizer.model", require_groups=False).encode_batch(
                ntrex[::9]
            )
            == ids[::9]
        )


@pytest.mark.parametrize(
    "model",
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_sentencepiece_models_are_read(model, ntrex):
    path = hf_hub_download(*model)
    ours = GroupedTokenizer.from_pretrained(path, require_groups=False).encode_batch(ntrex)
    theirs = sentencepiece.SentencePieceProcessor(path).encode(ntrex)
    # Rounding settles a tie between two orders of the same pieces, as in `A` `AA`.
    assert list(map(sorted, ours)) == list(map(sorted, theirs))
    assert sum(a != b for a, b in zip(ours, theirs, strict=True)) <= 1


@pytest.mark.parametrize("name", ["openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
def test_grouping_a_hub_tokenizer_keeps_its_ids(data, name, ntrex, tmp_path):
    cli(
        "train",
        "--tokenizer",
        name,
        "--pairs",
        f"{data}/bible/bible:en,fr",
        "--sample",
        5000,
        "--out",
        tmp_path,
    )
    ours, theirs = (
        GroupedTokenizer.from_pretrained(tmp_path),
        tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")),
    )
    assert ours.encode_batch(ntrex[::9]) == [
        encoding.ids for encoding in theirs.encode_batch(ntrex[::9], add_special_tokens=False)
    ]
    # GPT-2 has few French words, and no " roi".
    english, french = (" and", " et") if "gpt2" in name else (" king", " roi")
    assert french in ours.group_of(english)


def test_both_versions_of_grouptok_load_our_folder(tok, tmp_path):
    tok.save_pretrained(tmp_path)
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
            tmp_path / "old",
            "grouptok==0.1.1",
        ],
        check=True,
    )
    script = "import grouptok, sys; t = grouptok.GroupedTokenizer.from_pretrained(sys.argv[1])"
    script += "; print([t.encode(sys.argv[2], eos=True), t.group_of(' king')])"
    for path in ("", str(tmp_path / "old")):
        output = subprocess.check_output(
            [sys.executable, "-c", script, tmp_path, TEXTS[0]],
            env={**os.environ, "PYTHONPATH": path},
            text=True,
        )
        assert output.strip() == str([tok.encode(TEXTS[0], eos=True), [" king", " roi"]])


def test_one_script_gives_equal_results_on_both():
    class InTorch(Positional):
        def encode(self, texts):
            return tuple(map(torch.from_numpy, super().encode(texts)))

    def script(package, **more):
        config = package.TokenizerConfig(
            900, ("<p>", "<s>", "</s>"), ("<think>",), grouping=package.GroupingConfig(4, 3, 0.2), **more
        )
        own = package.GroupedTokenizer.train(PAIRS, config, aligner=InTorch(), progress=False)
        ids = own.encode_batch(TEXTS, bos=True)
        return (
            ids,
            own.pairs(ids[0]),
            own.decode(ids[0]),
            own.tokenize(TEXTS[1]),
            own.readable_groups(),
            dataclasses.astuple(own.grouping),
            own.grouping.members(70),
        )

    assert script(kintok, classic=True) == script(grouptok)


def test_grouptoks_names_and_arguments_exist():
    for name in set(grouptok.__all__) - {"__version__", "Aligner"}:
        theirs, ours = getattr(grouptok, name), getattr(kintok, name)
        for member in [None, *(member for member in dir(theirs) if not member.startswith("_"))]:
            expected, found = (
                (theirs, ours) if member is None else (getattr(theirs, member), getattr(ours, member))
            )
            if callable(expected):
                wanted = list(inspect.signature(expected).parameters)
                assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted, (name, member)


def test_parquet_and_workbooks_are_read(tmp_path):
    rows = [
        {"id": index, "translation": {"en": en, "fr": fr}}
        for index, (en, fr) in enumerate([*PAIRS, ("alone", None)])
    ]
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, tmp_path / "a", row_group_size=100, compression="brotli")
    book = openpyxl.Workbook()
    for row in [
        ("My corpus",),
        (),
        ("No.", "English", "French"),
        *((index, *pair) for index, pair in enumerate(PAIRS)),
    ]:
        book.active.append(row)
    book.save(tmp_path / "b")
    for name in "ab":
        assert [tuple(json.loads(line)) for line in cli("pairs", tmp_path / name).splitlines()] == PAIRS


def test_parquet_as_datasets_writes_it(tok, tmp_path):
    features = datasets.Features({"translation": datasets.TranslationVariableLanguages(["de", "en", "fr"])})
    rows = [{"en": "a dog", "fr": "un chien"}, {"de": "ein Hund", "fr": "un chat", "en": "a cat"}]
    datasets.Dataset.from_dict({"translation": rows}, features).to_parquet(tmp_path / "pairs")
    assert kintok.Source(tmp_path / "pairs", ("en", "fr")).load() == [
        ("a dog", "un chien"),
        ("a cat", "un chat"),
    ]
    datasets.Dataset.from_dict({"url": ["a page"], "text": ["one dog"]}).to_parquet(tmp_path / "web")
    tok.save_pretrained(tmp_path / "t")
    assert (
        json.loads(cli("pack", tmp_path / "t", tmp_path / "web", "--out", tmp_path / "p", "--json"))["bytes"]
        == 7
    )


def least_cosine(config, name, layer):
    texts = ["The king is in the old house.", "Le roi", "Der König wohnt im Haus"]
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    with torch.no_grad():
        expected = torch.cat(
            [
                model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[layer][
                    0, 1:-1
                ]
                for text in texts
            ]
        )
    vectors, spans = HFAligner(config).encode(texts)
    return torch.cosine_similarity(vectors[spans[..., 1] > 0], expected).min()


@pytest.mark.parametrize("backend", ["candle", "onnx"])
def test_vectors_are_those_of_transformers(backend):
    name = "google-bert/bert-base-multilingual-cased"
    assert least_cosine(AlignerConfig(name, backend=backend), name, 8) >= 0.9999


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_folder_with_vocab_txt_and_pytorch_model_bin(is_zip, tmp_path):
    letters = "abcdefghijklmnopqrstuvwxyzTLDKHö."
    vocab = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    config = transformers.BertConfig(
        vocab_size=len(vocab),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=40,
        initializer_range=0.3,
    )
    config.save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(vocab), encoding="utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    torch.save(
        transformers.BertForMaskedLM(config).state_dict(),
        tmp_path / "pytorch_model.bin",
        _use_new_zipfile_serialization=is_zip,
    )
    assert least_cosine(AlignerConfig(tmp_path, backend="candle"), tmp_path, 2) >= 0.9999


def test_a_users_onnx_file():
    config = AlignerConfig("Xenova/all-MiniLM-L6-v2", backend="onnx")
    assert least_cosine(config, "sentence-transformers/all-MiniLM-L6-v2", 6) >= 0.9999
    with pytest.raises(ValueError, match="does not give layer 3"):
        HFAligner(dataclasses.replace(config, layer=3))


def test_transformers_refuses_cobpe(tmp_path):
    cli("train", "--algorithm", "cobpe", "--text", f"{SAMPLE}:en", "--out", tmp_path)
    with pytest.raises(Exception, match="kintok-1|ModelUntagged"):
        transformers.AutoTokenizer.from_pretrained(tmp_path)
