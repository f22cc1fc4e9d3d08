import json
import os

import kintok.ray
import pytest
import ray
from conftest import PAIRS
from kintok import AlignerConfig, GroupedTokenizer, TokenizerConfig


@pytest.fixture(scope="module", autouse=True)
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(
        num_cpus=3,
        num_gpus=2,
        include_dashboard=False,
        object_store_memory=200_000_000,
        _node_ip_address="127.0.0.1",
    )
    yield
    ray.shutdown()


@pytest.mark.parametrize(
    "aligner", [None, AlignerConfig("sentence-transformers/all-MiniLM-L6-v2", layer=1, backend="candle")]
)
def test_a_killed_worker_changes_nothing(aligner, tmp_path, monkeypatch):
    marker = tmp_path / "killed"

    class Mortal(kintok.ray._Worker):
        calls = 0

        def __call__(self, batch):
            self.calls += 1
            counted = super().__call__(batch)
            if self.calls == 2 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)
            return counted

    monkeypatch.setattr(kintok.ray, "_Worker", Mortal)
    pairs, config = PAIRS * 4, TokenizerConfig(1500, aligner=aligner)
    # Ray only counts GPUs out, so asking for one needs none.
    kintok.ray.train(
        pairs, config, workers=2, gpus_per_worker=int(aligner is None), progress=False
    ).save_pretrained(tmp_path / "cluster")
    GroupedTokenizer.train(pairs, config, progress=False).save_pretrained(tmp_path / "alone")
    assert marker.exists()
    for name in ("groups.json", "link-counts.json"):
        assert (tmp_path / "cluster" / name).read_bytes() == (tmp_path / "alone" / name).read_bytes()


def test_packing_on_a_cluster_writes_each_shard(tok, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(text for text, _ in PAIRS), encoding="utf-8")
    shards = kintok.ray.pack(tok, tmp_path / "text.txt", tmp_path / "train", shards=2, shuffle=True)
    kintok.pack(tok, tmp_path / "text.txt", tmp_path / "alone", shard=(2, 2), shuffle=True)
    assert sum(shard["documents"] for shard in shards) == len(PAIRS)
    assert (tmp_path / "train-2-of-2.ids.npy").read_bytes() == (tmp_path / "alone.ids.npy").read_bytes()


def test_the_driver_settles_the_precision():
    def precision(aligner, has_gpus):
        settings = json.loads(kintok.ray._with_one_precision(json.dumps({"aligner": aligner}), has_gpus))
        return settings["aligner"].get("precision")

    assert [precision({"model": "a/b"}, has_gpus) for has_gpus in (False, True)] == ["f32", "f16"]
    assert precision({"model": "a/b", "precision": "int8"}, True) == "int8"
    assert precision({}, True) is precision({"model": "a.onnx"}, True) is None


def test_a_tokenizer_keeps_its_counts_and_numbers(tmp_path):
    GroupedTokenizer.train(PAIRS[:300], TokenizerConfig(1500), progress=False).save_pretrained(
        tmp_path / "old"
    )
    for name, train in (("here", GroupedTokenizer.train), ("there", kintok.ray.train)):
        train(PAIRS[300:], tokenizer=tmp_path / "old", progress=False).save_pretrained(tmp_path / name)
    here, there = (GroupedTokenizer.from_pretrained(tmp_path / name) for name in ("here", "there"))
    assert here.grouping.token_group == there.grouping.token_group and here.sharing() == there.sharing()
