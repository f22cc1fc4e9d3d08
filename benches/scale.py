"""Time and peak memory on large corpora, made by joining two random pairs of a small one on each line.

python3 benches/scale.py PREFIX en fr
"""

from __future__ import annotations

import gzip
import json
import random
import sys
import tempfile
from pathlib import Path

from common import kintok, lines_of, measure

# Added to the words of a line, so that there are enough of them to fill a large vocabulary.
ENDINGS = list("aeiouykz")


def main(prefix: str, first: str, second: str, scratch: Path) -> None:
    pairs = list(zip(lines_of(Path(f"{prefix}.{first}")), lines_of(Path(f"{prefix}.{second}")), strict=True))
    corpus = scratch / "pairs.jsonl"
    for rows, size, endings in [
        (100_000, 8192, [""]),
        (1_000_000, 8192, [""]),
        (1_000_000, 128_000, ENDINGS),
    ]:
        draw = random.Random(0)
        with corpus.open("w", encoding="utf-8") as file:
            for _ in range(rows):
                ending, sides = draw.choice(endings), zip(*draw.choices(pairs, k=2), strict=True)
                texts = [" ".join(side).replace(" ", f"{ending} ") for side in sides]
                print(json.dumps({first: texts[0], second: texts[1]}, ensure_ascii=False), file=file)
        flags = ["--pairs", corpus, "--vocab-size", size, "--out", scratch / "tokenizer"]
        run = measure(kintok(), "train", "-q", *flags)
        print(
            f"{rows} pairs: {run.seconds:.1f} s, {run.megabytes:.0f} MB, {run.output.splitlines()[0]}",
            flush=True,
        )

    with corpus.open("rb") as source:
        block = b"".join(source.readlines(1 << 20))
    packed = gzip.compress(block, 1)
    with (scratch / "big.jsonl.gz").open("wb") as archive:
        archive.writelines([packed] * 1024)
    run = measure(kintok(), "pairs", "-q", scratch / "big.jsonl.gz", keep_output=False)
    print(f"1 GiB of gzipped JSONL through `pairs`: {run.seconds:.1f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], sys.argv[3], Path(folder))
