"""Encoding with GPT-2's vocabulary, on one thread, on text seen once, beside tiktoken and gigatoken.

    python3 benches/vs_encoders.py FILE...

Each time is the best of three, each with a fresh tokenizer.
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import ROOT, kintok, lines_of, measure, use_peers

GPT2 = "openai-community/gpt2"
PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def best(load: Callable[[], Any], encode: Callable[[Any], Any]) -> float:
    times = []
    for _ in range(3):
        tokenizer, started = load(), time.perf_counter()
        result = encode(tokenizer)
        times.append(time.perf_counter() - started)
        del result
    return min(times)


def best_command(*arguments: object) -> float:
    return min(measure(kintok(), "-q", *arguments, keep_output=False).seconds for _ in range(3))


def pack(paths: list[Path], threads: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        return measure(
            kintok(), "pack", "-q", GPT2, *paths, "--out", f"{out}/p", "--threads", threads
        ).seconds


def compare_pack(text: Path) -> None:
    """Takes the median of runs in turn. On a shared machine the best would favour one thread on its quieter core."""
    for copies in (1, 10):
        ratios = [pack([text] * copies, 1) / pack([text] * copies, 2) for _ in range(9)]
        spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
        print(
            f"pack, {copies} copies of the text: {statistics.median(ratios):.2f}x on two threads ({spread})"
        )


def main(paths: list[Path], scratch: Path) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"
    import gigatoken
    import grouptok
    import tiktoken
    from kintok import GroupedTokenizer

    lines, text = lines_of(*paths), scratch / "text.txt"
    text.write_bytes(("\n".join(lines) + "\n").encode())
    GroupedTokenizer.from_pretrained(GPT2, require_groups=False).save_pretrained(scratch)
    ranks = {token: index for index, token in gigatoken.Tokenizer(GPT2).vocab.items() if index < 50256}
    plain = tiktoken.Encoding("gpt2", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})
    printed = measure(kintok(), "encode", scratch, "--ids", "--ordinary", "--input", text).output.splitlines()
    if printed != [" ".join(map(str, plain.encode_ordinary(line))) for line in lines]:
        sys.exit("the ids differ from tiktoken's")
    del printed
    measure(
        kintok(),
        "train",
        "-q",
        "--algorithm",
        "cobpe",
        "--vocab-size",
        32768,
        "--text",
        text,
        "--out",
        scratch / "cobpe",
    )
    cargo = ["cargo", "bench", "-q", "--manifest-path", ROOT / "Cargo.toml", "--bench", "encode", "--"]
    library = [
        *([os.environ["KINTOK_ENCODE_BENCH"]] if "KINTOK_ENCODE_BENCH" in os.environ else cargo),
        GPT2,
        text,
    ]
    seconds = {
        "tiktoken": best(lambda: plain, lambda own: [own.encode_ordinary(line) for line in lines]),
        "gigatoken, to an array": best(
            lambda: gigatoken.Tokenizer(GPT2), lambda own: own.encode_batch(lines, parallel=False)
        ),
        "gigatoken, to lists": best(
            lambda: gigatoken.Tokenizer(GPT2), lambda own: own.encode_batch_list(lines, parallel=False)
        ),
        "grouptok encode_batch": best(
            lambda: grouptok.GroupedTokenizer.from_pretrained(scratch), lambda own: own.encode_batch(lines)
        ),
        "kintok encode_batch, Rust": float(measure(*library).output),
        "kintok encode_batch, Python": best(
            lambda: GroupedTokenizer.from_pretrained(scratch), lambda own: own.encode_batch(lines)
        ),
        "kintok encode --ids --input": best_command("encode", GPT2, "--ids", "--input", text, "--threads", 1),
        "the same with CoBPE": best_command(
            "encode", scratch / "cobpe", "--ids", "--input", text, "--threads", 1
        ),
    }
    for name, own in seconds.items():
        print(f"{name}: {own:.3f} s, {seconds['tiktoken'] / own:.2f}x tiktoken")
    compare_pack(text)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    use_peers("tiktoken", "gigatoken", "grouptok==0.5.0", str(ROOT))
    with tempfile.TemporaryDirectory() as folder:
        main([Path(name) for name in sys.argv[1:]], Path(folder))
