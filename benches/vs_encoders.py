"""Encoding and decoding from Python, on text seen once, beside the fastest peers.

    python3 benches/vs_encoders.py [--rounds N] [--peers NAME...]

Each library makes its fastest call on a text's lines, in a fresh process, so that no cache is warm. The start is
timed apart: from before the process exists to the ids of one sentence. A time is the best of five rounds, in each
of which all libraries take their turn.
"""

from __future__ import annotations

import argparse
import gc
import hashlib
import itertools
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from common import ROOT, data_folder, lines_of, measure, use_peers

GPT2 = "openai-community/gpt2"
TEXTS = {
    "English": ["mono/en.train.txt"],
    "other scripts": [f"ntrex/ntrex.{language}" for language in ("ar", "hi", "ja", "ru", "th", "zh")],
}


class Library(NamedTuple):
    encode: Callable[[list[str]], Any]
    rows: Callable[[Any], list[list[int]]]
    """Turns what `encode` gave into lists, which is not timed."""
    decode: Callable[[list[list[int]]], Any]


def split(ids: Any, bounds: Any) -> list[list[int]]:
    return [ids[start:end].tolist() for start, end in itertools.pairwise(bounds.tolist())]


def load_kintok(folder: Path) -> Library:
    from kintok import GroupedTokenizer

    tokenizer = GroupedTokenizer.from_pretrained(folder, require_groups=False)
    return Library(
        lambda lines: tokenizer.encode_batch(lines, flat=True),
        lambda flat: split(*flat),
        tokenizer.decode_batch,
    )


def load_gigatoken(folder: Path) -> Library:
    import gigatoken

    tokenizer = gigatoken.Tokenizer(folder / "tokenizer.json")
    return Library(
        lambda lines: tokenizer.encode_batch(lines, parallel=os.environ["RAYON_NUM_THREADS"] != "1"),
        lambda array: array.to_list(),
        lambda rows: [tokenizer.decode(row).decode() for row in rows],
    )


def load_fastokens(folder: Path) -> Library:
    import fastokens
    import numpy as np

    tokenizer = fastokens.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return Library(
        tokenizer.encode_batch_flat,
        lambda flat: split(np.frombuffer(flat[0], np.uint32), np.frombuffer(flat[1], np.uint64)),
        tokenizer.decode_batch,
    )


def load_tokenizers(folder: Path) -> Library:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    return Library(
        tokenizer.encode_batch,
        lambda found: [list(row.ids) for row in found],
        lambda rows: [*map(tokenizer.decode, rows)],
    )


def load_tiktoken(folder: Path) -> Library:
    import tiktoken.load

    ranks = tiktoken.load.load_tiktoken_bpe(str(folder / "ranks.tiktoken"))
    tokenizer = tiktoken.Encoding(
        "", pat_str=(folder / "pattern").read_text(), mergeable_ranks=ranks, special_tokens={}
    )
    return Library(
        lambda lines: [*map(tokenizer.encode_ordinary, lines)],
        list,
        lambda rows: [*map(tokenizer.decode, rows)],
    )


LIBRARIES = {
    "kintok": load_kintok,
    "gigatoken": load_gigatoken,
    "fastokens": load_fastokens,
    "tokenizers": load_tokenizers,
    "tiktoken": load_tiktoken,
}


class Times(NamedTuple):
    encoding: float
    decoding: float
    ids_hash: str


def time_once(name: str, folder: Path, paths: list[Path]) -> Times:
    library, lines = LIBRARIES[name](folder), lines_of(*paths)
    # Imports and tables that wait for the first call belong to loading.
    library.decode(library.rows(library.encode(["a"])))
    gc.disable()
    started = time.perf_counter()
    encoded = library.encode(lines)
    encoding, rows, started = time.perf_counter() - started, library.rows(encoded), time.perf_counter()
    decoded = library.decode(rows)
    decoding = time.perf_counter() - started
    if decoded != lines:
        raise ValueError(f"{name} does not decode its ids to the text")
    return Times(encoding, decoding, hashlib.sha256(pickle.dumps(rows)).hexdigest())


def simplify(file: Path) -> None:
    """Not every peer reads a file that leaves its kind of model unsaid, or has a gap before its special ids."""
    saved = json.loads(file.read_bytes())
    saved["model"]["type"] = "BPE"
    for token in saved["added_tokens"]:
        del saved["model"]["vocab"][token["content"]]
    for id, token in enumerate(saved["added_tokens"], len(saved["model"]["vocab"])):
        token["id"] = saved["model"]["vocab"][token["content"]] = id
    file.write_text(json.dumps(saved))


def save_vocabularies(scratch: Path) -> list[Path]:
    """Every library reads the same vocabulary, as `tokenizer.json` or as a rank file."""
    from kintok import GroupedTokenizer

    manifest = ["--format-version", 1, "--manifest-path", ROOT / "Cargo.toml"]
    crates = json.loads(measure("cargo", "metadata", *manifest).output)["packages"]
    assets = next(
        Path(crate["manifest_path"]).with_name("assets") for crate in crates if crate["name"] == "tiktoken-rs"
    )
    sources = {"GPT-2": GPT2, **{name: str(assets / f"{name}_base.tiktoken") for name in ("cl100k", "o200k")}}
    for name, source in sources.items():
        tokenizer = GroupedTokenizer.from_pretrained(source, require_groups=False)
        tokenizer.save_pretrained(scratch / name)
        (scratch / name / "groups.json").unlink()
        simplify(scratch / name / "tokenizer.json")
        (scratch / name / "pattern").write_text(
            tokenizer.save_tiktoken(scratch / name / "ranks.tiktoken")["pattern"]
        )
    return [scratch / name for name in sources]


def in_new_process(threads: int, *arguments: object) -> Any:
    os.environ.update(RAYON_NUM_THREADS=str(threads), TOKENIZERS_PARALLELISM=str(threads > 1).lower())
    # NumPy's own threads would spin beside those that are timed.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return measure(sys.executable, __file__, "--child", *arguments)


def report(title: str, seconds: dict[str, list[float]]) -> None:
    best = {name: min(timing) for name, timing in seconds.items()}
    cells = [
        f"{name} {1000 * timing:.0f} ms ({timing / best['kintok']:.2f}x)" for name, timing in best.items()
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


def compare(folder: Path, flags: argparse.Namespace) -> None:
    names = ["kintok", *flags.peers]
    turns = [name for _ in range(flags.rounds) for name in names]
    starts = [(name, in_new_process(os.cpu_count() or 1, name, folder).seconds) for name in turns]
    report(
        f"{folder.name}, start",
        {name: [timing for other, timing in starts if other == name] for name in names},
    )

    for (title, files), threads in itertools.product(TEXTS.items(), (1, 2)):
        runs: dict[str, list[Times]] = {name: [] for name in names}
        for name in turns:
            printed = in_new_process(threads, name, folder, *(data_folder() / file for file in files)).output
            runs[name].append(Times(*json.loads(printed)))
        if len({times.ids_hash for timing in runs.values() for times in timing}) > 1:
            sys.exit(f"{folder.name}: the libraries' ids differ")
        for job in ("encoding", "decoding")[: 3 - threads]:
            seconds = {name: [getattr(times, job) for times in timing] for name, timing in runs.items()}
            report(f"{folder.name}, {title}, {job} on {threads}", seconds)


def run_child(name: str, folder: str, *paths: str) -> None:
    if paths:
        print(json.dumps(time_once(name, Path(folder), [Path(path) for path in paths])), flush=True)
    else:
        LIBRARIES[name](Path(folder)).encode(["The first ids, and ein Wort in another language."])
    # Freeing a vocabulary is no part of either time.
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_child(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="*", choices=LIBRARIES, default=list(LIBRARIES)[1:])
    arguments = parser.parse_args()
    use_peers("numpy", "tiktoken", "gigatoken", "fastokens", "tokenizers==1.0.*", str(ROOT))
    os.environ["TIKTOKEN_CACHE_DIR"] = ""
    with tempfile.TemporaryDirectory() as temporary:
        for vocabulary in save_vocabularies(Path(temporary)):
            compare(vocabulary, arguments)
