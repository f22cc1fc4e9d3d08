"""Training 32,000 tokens beside `tokenizers` and `sentencepiece`: time, and tokens on held-out text.

python3 benches/vs_trainers.py FOLDER    # with *.train.txt and *.test.txt in it
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from common import kintok, lines_of, measure, use_peers

SIZE = 32_000


def with_tokenizers(is_bpe: bool, files: list[str], test: list[str]) -> tuple[float, int]:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE() if is_bpe else models.Unigram())
    tokenizer.pre_tokenizer = (
        pre_tokenizers.ByteLevel(add_prefix_space=False) if is_bpe else pre_tokenizers.Metaspace()
    )
    own = (
        {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
        if is_bpe
        else {"unk_token": "<unk>", "special_tokens": ["<unk>"]}
    )
    started = time.perf_counter()
    tokenizer.train(
        files,
        (trainers.BpeTrainer if is_bpe else trainers.UnigramTrainer)(
            vocab_size=SIZE, show_progress=False, **own
        ),
    )
    return time.perf_counter() - started, sum(map(len, tokenizer.encode_batch(test)))


def with_sentencepiece(is_bpe: bool, files: list[str], test: list[str], scratch: str) -> tuple[float, int]:
    import sentencepiece

    # As lossless as kintok's, so that the counts compare.
    lossless = {
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "max_sentence_length": 1 << 24,
    }
    kind, started = "bpe" if is_bpe else "unigram", time.perf_counter()
    sentencepiece.SentencePieceTrainer.train(
        input=files,
        model_prefix=f"{scratch}/sp",
        vocab_size=SIZE,
        model_type=kind,
        num_threads=os.cpu_count(),
        minloglevel=2,
        **lossless,
    )
    return time.perf_counter() - started, sum(
        map(len, sentencepiece.SentencePieceProcessor(f"{scratch}/sp.model").encode(test))
    )


def main(folder: Path, scratch: str) -> None:
    files, held_out = sorted(map(str, folder.glob("*.train.txt"))), sorted(folder.glob("*.test.txt"))
    test = lines_of(*held_out)
    for algorithm in ("byte-bpe", "unigram"):
        run = measure(
            kintok(),
            "train",
            "-q",
            "--algorithm",
            algorithm,
            "--vocab-size",
            SIZE,
            "--text",
            *files,
            "--out",
            scratch,
        )
        rows = json.loads(measure(kintok(), "stats", scratch, "--json", "--text", *held_out).output)
        results = {
            "kintok": (run.seconds, sum(row["tokens"] for row in rows)),
            "tokenizers": with_tokenizers(algorithm == "byte-bpe", files, test),
            "sentencepiece": with_sentencepiece(algorithm == "byte-bpe", files, test, scratch),
        }
        for name, (seconds, tokens) in results.items():
            print(f"{algorithm}, {name}: {seconds:.1f} s, {tokens} tokens", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    use_peers("tokenizers", "sentencepiece")
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), name)
