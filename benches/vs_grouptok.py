"""Whole training runs beside grouptok 0.5.0: time, peak memory, and agreement on the groups.

    python3 benches/vs_grouptok.py pairs.jsonl "--classic --backend candle" "--classic --precision int8"

Each further argument is one run of kintok, with those flags.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shlex
import tempfile
from collections import defaultdict
from pathlib import Path

from common import kintok, measure, use_peers


def grouped_pairs(folder: Path) -> set[tuple[str, str]]:
    token_group = json.loads((folder / "groups.json").read_bytes())["token_group"]
    groups = defaultdict(list)
    for token, index in json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"].items():
        groups[token_group[index]].append(token)
    return {pair for tokens in groups.values() for pair in itertools.combinations(sorted(tokens), 2)}


def score(folder: Path, dictionary: str | None) -> None:
    if dictionary:
        print(
            " ",
            measure(kintok(), "eval", "groups", folder, "--dictionary", dictionary).output,
            end="",
            flush=True,
        )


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
            measure(kintok(), *common, *flags, "--limit", 1, "--out", ours)
        peer = measure("grouptok", *common, "--aligner", arguments.model, "--out", theirs)
        print(f"grouptok: {peer.seconds:.1f} s, {peer.megabytes:.0f} MB", flush=True)
        score(theirs, arguments.dictionary)
        for name, flags in runs.items():
            run = measure(kintok(), *common, *flags, "--out", ours)
            a, b = grouped_pairs(ours), grouped_pairs(theirs)
            agreement = f"{len(a & b) / max(len(a | b), 1):.1%} of grouped token pairs agree"
            print(
                f"kintok {name}: {run.seconds:.1f} s ({peer.seconds / run.seconds:.1f}x), "
                f"{run.megabytes:.0f} MB, {agreement}",
                flush=True,
            )

            score(ours, arguments.dictionary)


if __name__ == "__main__":
    main()
