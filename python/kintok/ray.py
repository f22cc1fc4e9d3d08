"""Linking and packing a corpus on a Ray cluster.

To link, the driver reads the corpus, trains the vocabulary and fits whatever the workers must share. Ray Data
then counts shards of chunks, and the driver adds each shard's counts exactly once.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import ray

from . import _corpus, _jobs, _native
from ._aligner import Adapter, Aligner
from ._config import PathLike, TokenizerConfig, find_onnx_runtime
from ._tokenizer import CoBPETokenizer, GroupedTokenizer, settings

MAX_CHUNKS_A_SHARD = 64


class _Worker:
    """Loads its model once, and then counts shard after shard."""

    def __init__(self, config: str, plan: list[Any], aligner: Aligner | None) -> None:
        find_onnx_runtime()
        trainer = _native.Trainer(config, None if aligner is None else Adapter(aligner), False)
        self.counter = trainer.counter(ray.get(plan[0]))

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        rows = batch.to_pylist()
        return {
            "shard": [row["shard"] for row in rows],
            "counts": [self.counter.count(row["chunks"]) for row in rows],
        }


def _with_one_precision(config: str, has_gpus: bool) -> str:
    """Settles the precision here. Left alone, each worker would pick its own by the processor that it finds."""
    settings = json.loads(config)
    aligner = settings.get("aligner") or {}
    model = aligner.get("model", "default" if settings.get("classic") else "statistical")
    is_built_in = "plugin" not in aligner and aligner.get("backend", "auto") in (
        "auto",
        "candle",
        "onnx",
        "libtorch",
    )
    keeps_its_own = model in ("statistical", "mock") or model.endswith((".onnx", ".pt"))
    if is_built_in and not keeps_its_own:
        device = aligner.get("device", "auto")
        is_half = aligner.get("fp16", True) and (has_gpus if device == "auto" else device != "cpu")
        settings["aligner"] = {"precision": "f16" if is_half else "f32", **aligner}
    return json.dumps(settings)


def _shards(corpus: _native.Corpus, size: int) -> list[Any]:
    """Puts each shard in the object store as a block of one row, which Ray spills to disk if it must."""
    import pyarrow

    blocks: list[Any] = []
    chunks: list[bytes] = []

    def store() -> None:
        row = pyarrow.array([chunks], pyarrow.list_(pyarrow.large_binary()))
        blocks.append(ray.put(pyarrow.table({"shard": [len(blocks)], "chunks": row})))
        chunks.clear()

    def add(chunk: bytes) -> None:
        chunks.append(chunk)
        if len(chunks) == size:
            store()

    corpus.for_each_chunk(add)
    if chunks:
        store()
    return blocks


def train(
    pairs: _corpus.Pairs,
    config: TokenizerConfig | None = None,
    *,
    workers: int = 2,
    cpus_per_worker: float = 1,
    gpus_per_worker: float = 0,
    tokenizer: PathLike | None = None,
    aligner: Aligner | None = None,
    text: _corpus.Texts = (),
    progress: bool = True,
    remote_args: Mapping[str, Any] | None = None,
) -> GroupedTokenizer | CoBPETokenizer:
    """As `GroupedTokenizer.train`, with the linking spread over `workers`. The groups are the same.

    Only the driver reads the sources. `remote_args` go to each worker's actor, as in `map_batches`.
    """
    if workers < 1:
        raise ValueError("workers must be at least 1")
    config = config or TokenizerConfig()
    if config.links is not None:
        raise ValueError("imported links need no cluster; use GroupedTokenizer.train")
    run = settings(config, tokenizer)
    trainer = _native.Trainer(run, None if aligner is None else Adapter(aligner), progress)
    corpus = _corpus.read(pairs, text, progress)
    plan, tally = trainer.plan(corpus)

    # Several shards for each worker, so that losing one costs little.
    blocks = _shards(corpus, min(max(corpus.chunk_count() // (8 * workers), 1), MAX_CHUNKS_A_SHARD))
    missing = set(range(len(blocks)))
    if blocks:
        threads = {"env_vars": {"RAYON_NUM_THREADS": str(max(int(cpus_per_worker), 1))}}
        resources = {"num_cpus": cpus_per_worker, "num_gpus": gpus_per_worker, "runtime_env": threads}
        # Ray Data restarts a lost actor and repeats its tasks.
        counted = ray.data.from_arrow_refs(blocks).map_batches(
            _Worker,
            fn_constructor_args=(_with_one_precision(run, gpus_per_worker > 0), [ray.put(plan)], aligner),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers),
            **{**resources, **(remote_args or {})},
        )
        for row in counted.iter_rows():
            if row["shard"] in missing:
                missing.remove(row["shard"])
                tally.add(row["counts"])
    if missing:
        raise RuntimeError(
            f"the cluster returned no counts for the shards {sorted(missing)}; run the job again"
        )
    native = tally.finish()
    return CoBPETokenizer._wrap(native) if config.algorithm == "cobpe" else GroupedTokenizer._wrap(native)


def pack(
    tokenizer: _jobs.AnyTokenizer,
    files: _jobs.Files,
    out: PathLike,
    *,
    shards: int = 2,
    cpus_per_worker: float = 1,
    remote_args: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """As `kintok.pack`, with one task for each of `shards`. Shard 3 of 8 is written under `OUT-3-of-8`.

    Every node must see `files` and `out` under the same paths. Returns each shard's metadata, with its `prefix`.
    """
    if shards < 1:
        raise ValueError("shards must be at least 1")
    threads = {"env_vars": {"RAYON_NUM_THREADS": str(max(int(cpus_per_worker), 1))}}
    # A shard's files appear only once they are whole, so Ray can safely repeat a lost task.
    task = ray.remote(_jobs.pack).options(
        **{"num_cpus": cpus_per_worker, "runtime_env": threads, **(remote_args or {})}
    )
    shared, sources = ray.put(tokenizer), _jobs.as_sources(files)
    prefixes = [f"{os.path.abspath(out)}-{number}-of-{shards}" for number in range(1, shards + 1)]
    tasks = [
        task.remote(shared, sources, prefix, shard=(number, shards), **{"progress": False, **options})
        for number, prefix in enumerate(prefixes, 1)
    ]
    return [{**packed, "prefix": prefix} for prefix, packed in zip(prefixes, ray.get(tasks), strict=True)]
