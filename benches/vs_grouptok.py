"""Whole training runs beside grouptok 0.5.0: time, peak memory, and the quality of the groups.

    python3 benches/vs_grouptok.py pairs.jsonl "--classic --backend candle" "--classic --precision int8"

Each further argument is one run of kintok, with those flags, and one row of the table that is printed. Runs
on libtorch use the binary that KINTOK_LIBTORCH names, if it is set, so that the others do not load it.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import shlex
import tempfile
from collections import defaultdict
from pathlib import Path

from common import Run, kintok, measure, use_peers


def grouped_pairs(folder: Path) -> set[tuple[str, str]]:
    token_group = json.loads((folder / "groups.json").read_bytes())["token_group"]
    groups = defaultdict(list)
    for token, index in json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"].items():
        groups[token_group[index]].append(token)
    return {pair for tokens in groups.values() for pair in itertools.combinations(sorted(tokens), 2)}


def binary(flags: list[str]) -> str:
    return os.environ.get("KINTOK_LIBTORCH", kintok()) if "libtorch" in flags else kintok()


def f1(folder: Path, dictionary: str | None) -> str:
    if not dictionary:
        return ""
    scores = measure(kintok(), "eval", "groups", folder, "--dictionary", dictionary, "--json").output
    return f"{json.loads(scores)['f1']:.1f}"


def print_row(name: str, run: Run, peer: Run, *scores: str) -> None:
    costs = [f"{run.seconds:.1f}", f"{peer.seconds / run.seconds:.1f}", f"{run.megabytes:.0f} MB"]
    print("|", " | ".join([name, *costs, *scores]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", help="a JSONL file of pairs")
    parser.add_argument("runs", nargs="*", default=["--classic --backend candle"])
    parser.add_argument("--columns", default="en,fr")
    parser.add_argument("--model", default="google-bert/bert-base-multilingual-cased")
    parser.add_argument("--vocab-size", default=4096)
    parser.add_argument("--dictionary", help="also score each run's groups against this")
    arguments = parser.parse_args()
    use_peers("grouptok[train]==0.5.0", "onnxruntime")
    common = [
        "train",
        "--quiet",
        "--pairs",
        arguments.corpus,
        "--columns",
        arguments.columns,
        "--vocab-size",
        arguments.vocab_size,
    ]
    common += [
        "--special-tokens",
        "<|endoftext|>,<|im_start|>,<|im_end|>",
        "--additional-tokens",
        "<think>,</think>",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        theirs, ours = Path(scratch, "grouptok"), Path(scratch, "kintok")
        runs = {
            flags: [*([] if "--aligner" in flags else ["--aligner", arguments.model]), *shlex.split(flags)]
            for flags in arguments.runs
        }
        # Downloads and the ONNX graph are made once and cached, so they stay out of the times.
        for flags in [["--aligner", arguments.model], *runs.values()]:
            measure(binary(flags), *common, *flags, "--limit", 1, "--out", ours)
        peer = measure("grouptok", *common, "--aligner", arguments.model, "--out", theirs)
        print("| Run | Seconds | Against grouptok | Memory | F1 | Pairs as in grouptok |")
        print("|---" * 6 + "|")
        print_row("grouptok", peer, peer, f1(theirs, arguments.dictionary), "")
        for name, flags in runs.items():
            run = measure(binary(flags), *common, *flags, "--out", ours)
            a, b = grouped_pairs(ours), grouped_pairs(theirs)
            agreement = f"{len(a & b) / max(len(a | b), 1):.1%}" if "--classic" in flags else ""
            print_row(name, run, peer, f1(ours, arguments.dictionary), agreement)


if __name__ == "__main__":
    main()
