"""WordPiece, Unigram, SentencePiece-style BPE and CoBPE from Python, beside the fastest peers for each.

    python3 benches/vs_subword_encoders.py [--rounds N] [--only NAME...]

Each library makes its fastest call on a text's lines, in a fresh process, so that no cache is warm. A time is the
best of the rounds. Each peer's cell also has the share of lines for which it gives kintok's ids.
"""

from __future__ import annotations

import argparse
import gc
import itertools
import json
import os
import pickle
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import ROOT, data_folder, kintok, lines_of, measure, use_peers
from vs_encoders import TEXTS, split

# A library's fastest call, and what turns its result into lists, which is not timed.
Library = tuple[Callable[[list[str]], Any], Callable[[Any], list[list[int]]]]
PUBLISHED = {
    "bert-uncased": ("google-bert/bert-base-uncased", ["nanotoken", "snaptokens"]),
    "bert-multilingual": ("google-bert/bert-base-multilingual-cased", ["nanotoken", "snaptokens"]),
    "xlm-r": ("FacebookAI/xlm-roberta-base", ["sentencepiece", "snaptokens", "gigatoken"]),
}
# These are trained on the web text, with 32,000 tokens. `llama-style` is sentencepiece's own BPE, with Llama's settings.
TRAINED = {
    "llama-style": ["sentencepiece", "snaptokens", "gigatoken"],
    "sp-bpe": ["sentencepiece", "snaptokens", "gigatoken"],
    "sp-unigram": ["sentencepiece"],
    "unigram": [],
    "wordpiece": [],
    "byte-bpe": [],
    "cobpe": [],
}


def load(name: str, folder: Path, threads: int) -> Library:
    file = str(folder / "for-peers.json")
    if name == "kintok":
        import kintok

        own = kintok.CoBPETokenizer if folder.name == "cobpe" else kintok.GroupedTokenizer
        tokenizer = own.from_pretrained(folder, require_groups=False)
        return lambda lines: tokenizer.encode_batch(lines, flat=True), lambda flat: split(flat[0], flat[-1])
    if name == "nanotoken":
        import nanotoken

        nano = nanotoken.Tokenizer(file)
        return lambda lines: nano.encode_batch(
            lines, add_special_tokens=False, parallel=threads > 1
        ), lambda rows: rows.to_list()
    if name == "snaptokens":
        import numpy as np
        import snaptokens

        return snaptokens.Tokenizer.from_file(file).encode_batch_flat, lambda flat: split(
            np.frombuffer(flat[0], np.uint32), np.frombuffer(flat[1], np.uint64)
        )
    if name == "gigatoken":
        import gigatoken

        giga = gigatoken.Tokenizer(file)
        return lambda lines: giga.encode_batch(lines, parallel=threads > 1), lambda array: array.to_list()
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(str(next(folder.glob("*.model"))))
    # XLM-R's ids are SentencePiece's plus one, apart from that of the unknown token.
    renumbered = (lambda id: id + 1 if id else 3) if folder.name == "xlm-r" else int
    return lambda lines: processor.encode(lines, num_threads=threads), lambda rows: [
        [*map(renumbered, row)] for row in rows
    ]


def run_child(name: str, folder: str, threads: str, result: str, *paths: str) -> None:
    lines = lines_of(*map(Path, paths))
    try:
        encode, rows = load(name, Path(folder), int(threads))
        encode(["a"])
    except Exception as error:
        Path(result).write_bytes(pickle.dumps((None, str(error))))
        return
    gc.disable()
    started = time.perf_counter()
    encoded = encode(lines)
    Path(result).write_bytes(pickle.dumps((time.perf_counter() - started, rows(encoded))))


def prepare(name: str, folder: Path) -> None:
    texts = sorted((data_folder() / "mono").glob("*.train.txt"))
    if name in PUBLISHED:
        from huggingface_hub import hf_hub_download

        folder.mkdir()
        for file in ["tokenizer.json", *["sentencepiece.bpe.model"] * (name == "xlm-r")]:
            shutil.copy(hf_hub_download(PUBLISHED[name][0], file), folder)
    elif name == "llama-style":
        import sentencepiece
        from kintok import GroupedTokenizer

        folder.mkdir()
        settings = {
            "byte_fallback": True,
            "normalization_rule_name": "identity",
            "remove_extra_whitespaces": False,
        }
        sentencepiece.SentencePieceTrainer.train(
            input=[*map(str, texts)],
            model_prefix=str(folder / "own"),
            model_type="bpe",
            vocab_size=32000,
            minloglevel=2,
            **settings,
        )
        GroupedTokenizer.from_pretrained(folder / "own.model", require_groups=False).save_pretrained(folder)
    else:
        measure(
            kintok(),
            "-q",
            "train",
            "--text",
            *texts,
            "--algorithm",
            name,
            "--vocab-size",
            32000,
            "--out",
            folder,
        )


def simplify(folder: Path) -> None:
    """Not every peer reads a decoder, a regex for one space, or a file that leaves its kind of model unsaid."""
    text = re.sub(
        r'"Regex":\s*"( |\\\\x20)"', '"String": " "', (folder / "tokenizer.json").read_text("utf-8")
    )
    saved: dict[str, Any] = {**json.loads(text), "decoder": None}
    saved["model"].setdefault("type", "Unigram" if "unk_id" in saved["model"] else "WordPiece")
    (folder / "for-peers.json").write_text(json.dumps(saved))


def compare(folder: Path, peers: list[str], rounds: int) -> None:
    result = folder / "result"
    simplify(folder)
    for (title, files), threads in itertools.product(TEXTS.items(), (1, 2)):
        os.environ.update(RAYON_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
        seconds: dict[str, float] = {}
        rows = {}
        for name in ["kintok", *peers] * rounds:
            measure(
                sys.executable,
                __file__,
                "--child",
                name,
                folder,
                threads,
                result,
                *(data_folder() / file for file in files),
            )
            taken, rows[name] = pickle.loads(result.read_bytes())
            if taken is not None:
                seconds[name] = min(taken, seconds.get(name, taken))
        cells = [f"kintok {1000 * seconds['kintok']:.0f} ms"]
        for name in peers:
            if name in seconds:
                same = sum(
                    ours == theirs for ours, theirs in zip(rows["kintok"], rows[name], strict=True)
                ) / len(rows[name])
                cells.append(f"{name} {seconds[name] / seconds['kintok']:.2f}x ({same:.2%})")
            else:
                cells.append(f"{name} refuses it")
        print(f"{folder.name}, {title}, on {threads}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_child(*sys.argv[2:])
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*PUBLISHED, *TRAINED], default=[*PUBLISHED, *TRAINED])
    parser.add_argument("--keep-in", type=Path, help="keep the vocabularies in this folder, for the next run")
    arguments = parser.parse_args()
    use_peers("numpy", "huggingface-hub", "nanotoken", "snaptokens", "gigatoken", "sentencepiece", str(ROOT))
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in arguments.only:
            vocabulary = Path(arguments.keep_in or temporary) / chosen
            if not vocabulary.exists():
                prepare(chosen, vocabulary)
            compare(
                vocabulary, PUBLISHED[chosen][1] if chosen in PUBLISHED else TRAINED[chosen], arguments.rounds
            )
