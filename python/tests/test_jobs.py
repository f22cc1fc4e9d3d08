"""Python does what the command does: batches, `pack`, `stats` and `regroup`."""

import concurrent.futures
import importlib
import json
import multiprocessing

import kintok
import numpy as np
import pyarrow as pa
import pytest
import torch
from conftest import PAIRS, SAMPLE, cli
from kintok import GroupedTokenizer, GroupingConfig, InMemory, Source, TokenizerConfig
from kintok.torch import PackedDataset
from test_trainer import flat_model

ENGLISH, FRENCH = (list(side) for side in zip(*PAIRS, strict=True))
TEXTS = ["", *FRENCH[:200], "国王 <|im_end|> 👩", ""]


@pytest.fixture
def files(tok, tmp_path):
    tok.save_pretrained(tmp_path / "tok")
    for name, lines in {"text.en": ENGLISH, "text.fr": FRENCH[:100]}.items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    return [tmp_path / "text.en", tmp_path / "text.fr"]


@pytest.mark.parametrize(
    "make",
    [
        list,
        pa.array,
        lambda texts: pa.array(texts, pa.large_string()),
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: pa.array(["skipped", *texts]).slice(1),
        lambda texts: pa.chunked_array([texts[:7], texts[7:]]),
    ],
)
def test_flat_ids_are_those_of_the_lists(tok, make):
    flat = tok.encode_batch(make(TEXTS), flat=True, eos=True, special=True)
    rows = [row.tolist() for row in np.split(flat.ids, flat.bounds[1:-1])]
    assert rows == [tok.encode(text, eos=True, special=True) for text in TEXTS]
    assert tok.decode_batch(flat) == tok.decode_batch(rows) == [tok.decode(row) for row in rows]


def test_a_special_token_in_a_text_is_refused_until_its_meaning_is_given(tok):
    for encode in (tok.encode, tok.tokenize, lambda text: tok.encode_batch([text])):
        with pytest.raises(ValueError, match="`special`.*`ordinary`"):
            encode("a<|im_end|>")
    assert tok.encode("<|im_end|>", special=True) == [tok.eos_id] != tok.encode_ordinary("<|im_end|>")
    assert len(tok.encode("<think>")) == 1


def test_a_column_that_is_no_text_is_refused(tok):
    for column in (pa.array(["a", None]), pa.array([1, 2])):
        with pytest.raises((TypeError, ValueError), match="null|string"):
            tok.encode_batch(column, flat=True)
    assert tok.encode_batch([], flat=True).bounds.tolist() == [0]


def test_batches_have_offsets_and_tokens_have_text(tok):
    assert tok.offsets_batch(TEXTS, ordinary=True) == [tok.offsets(text, ordinary=True) for text in TEXTS]
    assert tok.token_texts(tok.encode("Le roi")) == ["Le", " roi"]


def test_pack_writes_what_the_command_does(tok, files, tmp_path):
    packed = kintok.pack(tok, files, tmp_path / "a", weights=[1, 1], shuffle=True, validation=0.1, seed=3)
    flags = ["--weights", "1,1", "--shuffle", "--validation", 0.1, "--seed", 3]
    cli("pack", tmp_path / "tok", *files, "--out", tmp_path / "b", *flags)
    assert packed == json.loads((tmp_path / "a.json").read_text())
    for suffix in ("ids.npy", "bounds.npy", "validation.ids.npy"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()


def test_positions_start_again_at_each_document(tok, files, tmp_path):
    kintok.pack(tok, files[0], tmp_path / "train")
    item = PackedDataset(tmp_path / "train", 64, position_ids=True)[0]
    positions = [place for ids in tok.encode_batch(ENGLISH, eos=True) for place in range(len(ids))]
    assert item["position_ids"].tolist() == positions[:64]
    assert (item["labels"] == -100).tolist() == [place == 0 for place in positions[:64]]


@pytest.mark.filterwarnings("ignore")
def test_megatron_finds_the_same_documents(tok, files, tmp_path):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    kintok.pack(tok, files[0], tmp_path / "train", layout="megatron")
    dataset = IndexedDataset(str(tmp_path / "train"))
    assert [dataset[index].tolist() for index in range(len(dataset))] == tok.encode_batch(ENGLISH, eos=True)
    assert dataset.document_indices.tolist() == list(range(len(ENGLISH) + 1))


def test_stats_and_regroup_are_the_commands(tok, files, tmp_path):
    rows = kintok.stats(tmp_path / "tok", pairs=Source(SAMPLE, ("en", "fr")))
    assert rows == json.loads(cli("stats", tmp_path / "tok", "--pairs", f"{SAMPLE}:en,fr", "--json"))
    cli("regroup", tmp_path / "tok", "--min-link-count", 10)
    regrouped = tok.regroup(GroupingConfig(min_link_count=10)).readable_groups()
    assert regrouped == GroupedTokenizer.from_pretrained(tmp_path / "tok").readable_groups()
    assert 0 < len(regrouped) < len(tok.readable_groups())


def test_sources_in_memory_keep_their_languages():
    rows = [line.split("\t") for line in SAMPLE.read_text(encoding="utf-8").splitlines()[1:]]
    sources = [InMemory(PAIRS, ("en", "fr")), InMemory([(row[0], row[2]) for row in rows], ("en", "de"))]
    tok = GroupedTokenizer.train(sources, TokenizerConfig(2048), progress=False)
    assert [tok.token_language(token) for token in tok.encode(" king roi König")] == ["en", "fr", "de"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_table_gives_its_rows(library):
    table = importlib.import_module(library).DataFrame({"en": ["a king", None], "fr": ["un roi", "un chien"]})
    assert [pair.words for pair in kintok.align(table)] == [
        [["a", "king"], ["un", "roi"]],
        [[], ["un", "chien"]],
    ]


def test_attention_stays_inside_a_document_in_a_plain_loop(tok, tmp_path):
    (tmp_path / "text.txt").write_text("the king\n" * 30)
    kintok.pack(tok, tmp_path / "text.txt", tmp_path / "p", progress=False)
    length = len(tok.encode("the king")) + 1
    data = PackedDataset(tmp_path / "p", 2 * length, position_ids=True)
    batch = next(iter(torch.utils.data.DataLoader(data, batch_size=2, num_workers=1)))
    first, second = flat_model(tok)(**batch).logits[0].split(length)
    assert torch.allclose(first, second, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_save_while_its_parent_does(tok, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        saving = pool.submit(lambda: [tok.save_pretrained(tmp_path) for _ in range(60)])
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(
                target=tok.save_pretrained, args=[tmp_path], daemon=True
            )
            child.start()
            child.join(20)
            assert child.exitcode == 0
        saving.result()


def test_packs_at_once_leave_the_files_of_one(tok, tmp_path):
    def pack(lines):
        (tmp_path / f"{lines}.txt").write_text("the king\n" * lines)
        kintok.pack(tok, tmp_path / f"{lines}.txt", tmp_path / "p", progress=False)

    for _ in range(10):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(pack, range(1, 5)))
        data = PackedDataset(tmp_path / "p", 1, position_ids=True)
        assert data.bounds[-1] == len(data)
