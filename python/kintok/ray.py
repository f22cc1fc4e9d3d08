"""Links and packs a corpus on a Ray cluster.

For linking, the driver reads the corpus, trains the vocabulary and fits the aligner. Ray Data then counts
the links in shards of chunks, and the driver adds each shard's counts exactly once.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import ray

from . import _corpus, _jobs, _native
from ._aligner import Adapter, Aligner, Linker
from ._config import PathLike, TokenizerConfig, find_onnx_runtime
from ._tokenizer import CoBPETokenizer, GroupedTokenizer, settings

MAX_CHUNKS_A_SHARD = 64


class _Worker:
    """Loads its model once, and then counts shard after shard."""

    def __init__(self, config: str, plan: list[Any], aligner: Aligner | Linker | None) -> None:
        find_onnx_runtime()
        self.counter = _native.Counter(
            ray.get(plan[0]), config, None if aligner is None else Adapter(aligner)
        )

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        rows = batch.to_pylist()
        return {
            "shard": [row["shard"] for row in rows],
            "counts": [self.counter.count(row["chunks"]) for row in rows],
        }


def _with_one_precision(config: str, has_gpus: bool) -> str:
    """Fixes the precision on the driver. Otherwise each worker would choose one for its own hardware."""
    settings = json.loads(config)
    aligner = settings.get("aligner") or {}
    model = aligner.get(
        "model", "default" if settings.get("classic") or "backend" in aligner else "statistical"
    )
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


class _Cluster:
    """The cluster interface of the training job: it takes chunks, and returns their counts."""

    def __init__(
        self, config: str, aligner: Aligner | Linker | None, workers: int, resources: dict[str, Any]
    ) -> None:
        self.config, self.aligner, self.workers, self.resources = config, aligner, workers, resources
        self.chunks: list[bytes] = []
        self.blocks: list[Any] = []
        # Nothing runs until the first counts are asked for.
        self.counts = self._count()

    def start(self, plan: str, chunks: int) -> None:
        self.plan = ray.put(plan)
        # Several shards for each worker, so that losing one costs little.
        self.shard_size = min(max(chunks // (8 * self.workers), 1), MAX_CHUNKS_A_SHARD)

    def submit(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        if len(self.chunks) == self.shard_size:
            self._store_shard()

    def next_counts(self) -> str | None:
        return next(self.counts, None)

    def _store_shard(self) -> None:
        """Puts a shard in the object store as a block of one row, which Ray spills to disk if it must."""
        import pyarrow

        row = pyarrow.array([self.chunks], pyarrow.list_(pyarrow.large_binary()))
        self.blocks.append(ray.put(pyarrow.table({"shard": [len(self.blocks)], "chunks": row})))
        self.chunks = []

    def _count(self) -> Iterator[str]:
        if self.chunks:
            self._store_shard()
        if not self.blocks:
            return
        counted = ray.data.from_arrow_refs(self.blocks).map_batches(
            _Worker,
            fn_constructor_args=(self.config, [self.plan], self.aligner),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=self.workers),
            **self.resources,
        )
        # Ray Data restarts a lost actor and repeats its tasks, so a shard can come twice.
        missing = set(range(len(self.blocks)))
        for row in counted.iter_rows():
            if row["shard"] in missing:
                missing.remove(row["shard"])
                yield row["counts"]
        if missing:
            raise RuntimeError(
                f"the cluster returned no counts for the shards {sorted(missing)}; run the job again"
            )


def _resources(cpus: float, remote_args: Mapping[str, Any] | None) -> dict[str, Any]:
    threads = {"env_vars": {"RAYON_NUM_THREADS": str(max(int(cpus), 1))}}
    return {"num_cpus": cpus, "runtime_env": threads, **(remote_args or {})}


def train(
    pairs: _corpus.Pairs,
    config: TokenizerConfig | None = None,
    *,
    workers: int = 2,
    cpus_per_worker: float = 1,
    gpus_per_worker: float = 0,
    tokenizer: PathLike | None = None,
    aligner: Aligner | Linker | None = None,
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
    run = settings(config, tokenizer)
    _native.check_config(run)
    # The job calls the cluster from another thread, where Ray could not set up its signal handlers.
    if not ray.is_initialized():
        ray.init()
    resources = {"num_gpus": gpus_per_worker, **_resources(cpus_per_worker, remote_args)}
    cluster = _Cluster(_with_one_precision(run, gpus_per_worker > 0), aligner, workers, resources)
    lent = None if aligner is None else Adapter(aligner)
    native = _native.train(
        _corpus.read(pairs, text, progress, _native.resources_of(run), lent), run, lent, cluster
    )
    is_cobpe = json.loads(native.facts())["slots"] is not None
    return CoBPETokenizer._wrap(native) if is_cobpe else GroupedTokenizer._wrap(native)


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
    # A shard's files appear only once they are whole, so Ray can safely repeat a lost task.
    task = ray.remote(_jobs.pack).options(**_resources(cpus_per_worker, remote_args))
    shared, sources = ray.put(tokenizer), _jobs.as_sources(files)
    prefixes = [f"{os.path.abspath(out)}-{number}-of-{shards}" for number in range(1, shards + 1)]
    tasks = [
        task.remote(shared, sources, prefix, shard=(number, shards), **{"progress": False, **options})
        for number, prefix in enumerate(prefixes, 1)
    ]
    return [{**packed, "prefix": prefix} for prefix, packed in zip(prefixes, ray.get(tasks), strict=True)]
