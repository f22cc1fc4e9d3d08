"""Training 32,000 tokens beside the peers, each in a fresh process: time, peak memory, and tokens on held-out text.

    python3 benches/vs_trainers.py FOLDER [--megabytes N] [--algorithms NAME...] [--peers NAME...]

FOLDER holds *.train.txt and *.test.txt. With --megabytes, large_text.py first makes that much text from them.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

from common import kintok, measure, use_peers

SIZE = 32_000
# Each is run with `files`, `size` and `out` set, and saves a tokenizer that kintok reads.
PROGRAMS = {
    ("byte-bpe", "gigabpe"): """
import gigabpe
gigabpe.train_tokenizer(files, size, out + "/tokenizer.json")
""",
    ("byte-bpe", "tokenizers"): """
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
alphabet = pre_tokenizers.ByteLevel.alphabet()
tokenizer.train(files, trainers.BpeTrainer(vocab_size=size, show_progress=False, initial_alphabet=alphabet))
tokenizer.save(out + "/tokenizer.json")
""",
    ("unigram", "tokenizers"): """
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
tokenizer = Tokenizer(models.Unigram())
tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
trainer = trainers.UnigramTrainer(vocab_size=size, show_progress=False, unk_token="<unk>", special_tokens=["<unk>"])
tokenizer.train(files, trainer)
tokenizer.save(out + "/tokenizer.json")
""",
}
# As lossless as kintok's, so that the counts compare.
SENTENCEPIECE = """
import os, sentencepiece
sentencepiece.SentencePieceTrainer.train(
    input=files, model_prefix=out + "/tokenizer", vocab_size=size, model_type=KIND, num_threads=os.cpu_count(),
    minloglevel=2, byte_fallback=True, normalization_rule_name="identity", remove_extra_whitespaces=False,
    max_sentence_length=1 << 24,
)
"""
PROGRAMS["byte-bpe", "sentencepiece"] = SENTENCEPIECE.replace("KIND", "'bpe'")
PROGRAMS["unigram", "sentencepiece"] = SENTENCEPIECE.replace("KIND", "'unigram'")


def command(algorithm: str, trainer: str, files: list[str], out: str) -> list[object]:
    if trainer == "kintok":
        return [
            kintok(),
            "train",
            "-q",
            "--algorithm",
            algorithm,
            "--vocab-size",
            SIZE,
            "--out",
            out,
            "--text",
            *files,
        ]
    return [sys.executable, "-c", f"files, size, out = {(files, SIZE, out)!r}{PROGRAMS[algorithm, trainer]}"]


def main(flags: argparse.Namespace, scratch: Path) -> None:
    files, held_out = sorted(flags.folder.glob("*.train.txt")), sorted(flags.folder.glob("*.test.txt"))
    if flags.megabytes:
        # In a process of its own, or its memory would count towards the trainers'.
        measure(
            sys.executable,
            Path(__file__).with_name("large_text.py"),
            scratch / "large.txt",
            flags.megabytes,
            *files,
        )
        files = [scratch / "large.txt"]
    for algorithm in flags.algorithms:
        for trainer in ["kintok", *(peer for peer in flags.peers if (algorithm, peer) in PROGRAMS)]:
            out = tempfile.mkdtemp(dir=scratch)
            run = measure(*command(algorithm, trainer, [str(file) for file in files], out))
            rows = json.loads(measure(kintok(), "stats", "-q", out, "--json", "--text", *held_out).output)
            tokens = sum(row["tokens"] for row in rows)
            print(
                f"{algorithm}, {trainer}: {run.seconds:.1f} s, {run.megabytes:.0f} MB, {tokens} tokens",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=int)
    parser.add_argument("--algorithms", nargs="+", default=["byte-bpe", "unigram"])
    parser.add_argument("--peers", nargs="*", default=["gigabpe", "tokenizers", "sentencepiece"])
    arguments = parser.parse_args()
    use_peers("gigabpe", "tokenizers<1", "sentencepiece")
    with tempfile.TemporaryDirectory() as name:
        main(arguments, Path(name))
